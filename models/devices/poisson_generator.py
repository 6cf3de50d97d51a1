from typing import Any

from snn.models.device import Signal
from snn.models.model import parameter


class PoissonGenerator(Signal):
    """Gives each of its connections a Poisson train of its own, with any number of spikes in a step."""

    name = "poisson_generator"
    is_current, latency, shift = False, 0, 2
    rate = parameter(0.0, "Hz", "mean rate", least=0, most=1e13)

    def level(self, dt: float) -> Any:
        return self.rate * dt / 1000
