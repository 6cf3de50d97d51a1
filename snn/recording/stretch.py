"""What was recorded between two steps, as it is handed to a store."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from snn.description.network import Recording
from snn.packets import ID_SHIFT, Packets, unpack


@dataclass(frozen=True)
class Stretch:
    """All that was recorded after step `begin` up to `end`."""

    begin: int
    end: int
    packets: Packets  # of recorded neurons, in no order, with steps that count from `begin`
    samples: dict[Recording, NDArray[np.float32]]  # [time, neuron], at `recording.sample_steps(begin, end)`


def decode(stretch: Stretch, recording: Recording) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """The steps and the ids of a recording's spikes, in order, with a repeat for each multiplicity.

    The stretch's packets must have been sorted.
    """
    population = recording.population
    bounds = [population._first_id << ID_SHIFT, (population._first_id + population.size << ID_SHIFT) - 1]
    ids, steps, counts = unpack(stretch.packets[slice(*stretch.packets.searchsorted(np.array(bounds, np.uint64)))])
    counts = counts * ((steps > recording.start - stretch.begin) & (steps <= recording.stop - stretch.begin))
    order = np.argsort(steps.astype(np.uint16), kind="stable")  # NumPy sorts such short keys in linear time
    order = np.repeat(order, counts[order])
    return steps[order] + stretch.begin, ids[order] - population._first_id
