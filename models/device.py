"""What device models are made of."""

import math
from typing import Any, ClassVar

import numpy as np
from numpy.typing import NDArray

from snn.models.model import Model, parameter


class Device(Model):
    """A source of input. Every rank that needs a device runs it, so its output is never sent."""

    origin = parameter(0.0, "ms", "time from which start and stop count", least=0, on_grid=True)
    start = parameter(0.0, "ms", "beginning of the activity", least=0, on_grid=True)
    stop = parameter(math.inf, "ms", "end of the activity", least=0, on_grid=True)
    orderings = (("start", "<=", "stop"),)


class Signal(Device):
    """A device whose output each target computes for itself: a current, or the rate of its own spikes."""

    is_current: ClassVar[bool]
    # What is sent in step s arrives in step s + delay + latency. The device is active in the steps with
    # start <= s - shift < stop.
    latency: ClassVar[int]
    shift: ClassVar[int]

    def level(self, dt: float) -> Any:
        """The current in pA, or the mean number of spikes in a step."""
        raise NotImplementedError


class Schedule(Device):
    """A device whose spikes are known in advance."""

    bursts = True

    def spikes(self, size: int, dt: float) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        """The node, the step and the multiplicity of every spike."""
        raise NotImplementedError
