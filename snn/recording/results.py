"""Recordings as users get them."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Spikes:
    """Sorted by time and then id. A neuron that sends several spikes in one step is listed as often."""

    times: NDArray[np.float64]  # ms
    ids: NDArray[np.int64]  # within the population

    def __len__(self) -> int:
        return len(self.times)


@dataclass(frozen=True)
class Trace:
    """A state variable at the ends of some steps."""

    times: NDArray[np.float64]  # ms
    ids: NDArray[np.int64]  # within the population, ascending
    values: NDArray[np.float32]  # [time, neuron]


@dataclass(frozen=True)
class SpikeCounts:
    """How often each neuron fired while it was recorded."""

    ids: NDArray[np.int64]  # within the population, ascending
    counts: NDArray[np.int64]
