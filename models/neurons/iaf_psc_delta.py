import math

from snn.models.model import parameter, port
from snn.models.neurons.leaky import Leaky


class IafPscDelta(Leaky):
    """Leaky integrate-and-fire neuron whose potential jumps by the weight. Refractory input is lost."""

    name = "iaf_psc_delta"
    V_min = parameter(-math.inf, "mV", "lower bound of the potential")
    jump = port("mV", "weights of both signs")

    def prepare(self, dt: float) -> None:
        super().prepare(dt)
        self.floor = self.V_min - self.E_L

    def step(self) -> int:
        return self.move_to(max(self.V_m + (self.drift() + self.jump), self.floor))
