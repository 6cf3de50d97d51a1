"""Recordings in memory. Spikes stay packed until they are asked for, so that recording costs a run little."""

import numpy as np
from numpy.typing import NDArray

from snn.description.network import Recording
from snn.description.nodes import Indices, among, as_array
from snn.grid import milliseconds
from snn.recording.results import SpikeCounts, Spikes, Trace, common
from snn.recording.stretch import Stretch, decode


class MemoryStore:
    def __init__(self, dt: float, begin: int = 0) -> None:
        self._dt, self._begin, self._end = dt, begin, begin
        self._stretches: list[Stretch] = []
        self._sorted = 0  # how many of them have had their packets sorted
        self._counts: dict[Recording, NDArray[np.int64]] = {}

    def add(self, stretch: Stretch) -> None:
        self._end = stretch.end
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
        counts = self._counts.get(recording, np.zeros_like(ids))
        return SpikeCounts(ids[wanted], counts[wanted], *self._window(recording, 0))

    def spikes(self, recording: Recording, indices: Indices) -> Spikes:
        for stretch in self._stretches[self._sorted :]:
            stretch.packets.sort()
        self._sorted = len(self._stretches)
        parts = [(np.zeros(0, np.int64),) * 2, *(decode(stretch, recording) for stretch in self._stretches)]
        steps, ids = map(np.concatenate, zip(*parts, strict=True))
        wanted = among(ids, indices)
        times, neurons = milliseconds(steps[wanted], self._dt), common(recording.indices, indices)
        return Spikes(times, ids[wanted], neurons, *self._window(recording, self._begin))

    def trace(self, recording: Recording, indices: Indices) -> Trace:
        ids = as_array(recording.indices)
        wanted, filled = among(ids, indices), [s for s in self._stretches if recording in s.samples]
        steps = np.concatenate([np.zeros(0, np.int64), *(recording.sample_steps(s.begin, s.end) for s in filled)])
        values = [np.zeros((0, wanted.sum()), np.float32), *(s.samples[recording][:, wanted] for s in filled)]
        times, interval = milliseconds(steps, self._dt), float(milliseconds(recording.interval, self._dt))
        unit = recording.population.model.quantities[recording.variable].unit
        return Trace(times, ids[wanted], np.concatenate(values), recording.variable, unit, interval)

    def _window(self, recording: Recording, begin: int) -> tuple[float, float]:
        first = min(max(begin, recording.start), recording.stop)
        start, stop = milliseconds([first, max(first, min(self._end, recording.stop))], self._dt).tolist()
        return start, stop
