"""Recordings in memory. Spikes stay packed until they are asked for, so that recording costs a run little."""

import numpy as np
from numpy.typing import NDArray

from snn.description.network import Recording
from snn.description.nodes import Indices, as_array
from snn.grid import milliseconds
from snn.recording.recorder import Stretch, among, decode
from snn.recording.results import SpikeCounts, Spikes, Trace


class MemoryStore:
    def __init__(self, dt: float) -> None:
        self._dt = dt
        self._stretches: list[Stretch] = []
        self._counts: dict[Recording, NDArray[np.int64]] = {}

    def add(self, stretch: Stretch) -> None:
        if len(stretch.packets) or stretch.samples:
            self._stretches.append(stretch)

    def add_counts(self, recording: Recording, counts: NDArray[np.int64]) -> None:
        self._counts[recording] = counts + self._counts.get(recording, 0)

    def flush(self) -> None:
        pass

    def close(self) -> None:
        pass

    def spike_counts(self, recording: Recording, indices: Indices) -> SpikeCounts:
        ids = as_array(recording.indices)
        wanted = among(ids, indices)
        return SpikeCounts(ids[wanted], self._counts.get(recording, np.zeros_like(ids))[wanted])

    def spikes(self, recording: Recording, indices: Indices) -> Spikes:
        parts = [(np.zeros(0, np.int64),) * 2, *(decode(stretch, recording) for stretch in self._stretches)]
        steps, ids = map(np.concatenate, zip(*parts, strict=True))
        wanted = among(ids, indices)
        return Spikes(milliseconds(steps[wanted], self._dt), ids[wanted])

    def trace(self, recording: Recording, indices: Indices) -> Trace:
        ids = as_array(recording.indices)
        wanted, filled = among(ids, indices), [s for s in self._stretches if recording in s.samples]
        steps = np.concatenate([np.zeros(0, np.int64), *(recording.sample_steps(s.begin, s.end) for s in filled)])
        values = [np.zeros((0, wanted.sum()), np.float32), *(s.samples[recording][:, wanted] for s in filled)]
        return Trace(milliseconds(steps, self._dt), ids[wanted], np.concatenate(values))
