"""Recordings in memory. Spikes stay packed until they are asked for, so that recording costs a run little."""

import numpy as np

from snn.description.network import Recording
from snn.description.nodes import Indices, as_array
from snn.grid import milliseconds
from snn.recording.recorder import Stretch, among, decode
from snn.recording.results import Spikes, Trace


class MemoryStore:
    def __init__(self, dt: float) -> None:
        self._dt = dt
        self._stretches: list[Stretch] = []

    def add(self, stretch: Stretch) -> None:
        if len(stretch.packets) or stretch.samples:
            self._stretches.append(stretch)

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
