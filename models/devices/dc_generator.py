from typing import Any

from snn.models.device import Signal
from snn.models.model import parameter


class DcGenerator(Signal):
    """Injects amplitude x weight from start + delay to stop + delay."""

    name = "dc_generator"
    is_current, latency, shift = True, 1, 0
    amplitude = parameter(0.0, "pA", "current")

    def level(self, dt: float) -> Any:
        return self.amplitude
