from snn.models.device import Course, Signal
from snn.models.model import parameter


class DcGenerator(Signal):
    """Injects amplitude x weight from start + delay to stop + delay."""

    name = "dc_generator"
    is_current, is_steady = True, True
    amplitude = parameter(0.0, "pA", "current")

    def course(self, dt: float) -> Course:
        return Course(self.amplitude)
