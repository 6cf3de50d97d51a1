from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from snn.errors import InputError
from snn.grid import nearest_steps, off_grid, steps_on_grid
from snn.models.device import Schedule
from snn.models.model import parameter

MOST_MULTIPLICITY = 2**22

Lists = tuple[NDArray[np.float64], ...]


def _lists(given: Any, size: int, what: str) -> Lists:
    """One list for all the generators, or one for each."""
    try:
        nested = len(given) > 0 and np.ndim(given[0]) > 0
        lists = tuple(np.array(part, np.float64) for part in given) if nested else (np.array(given, np.float64),)
    except (TypeError, ValueError, KeyError):
        lists = ()
    if not lists or any(part.ndim != 1 for part in lists) or (nested and len(lists) != size):
        raise InputError(f"{what} must be a list of numbers, or {size} such lists, not {given!r:.80}.")
    for part in lists:
        if not np.isfinite(part).all():
            raise InputError(f"{what} must be finite, not {part[~np.isfinite(part)][0]}.")
    return lists if nested else lists * size


def _flags(given: Any, size: int, what: str) -> tuple[bool, ...]:
    if not isinstance(given, bool | np.bool_):
        raise InputError(f"{what} must be True or False, not {given!r:.80}.")
    return (bool(given),) * size


class SpikeGenerator(Schedule):
    """Sends spikes at origin + spike_times, for the times with start < t <= stop."""

    name = "spike_generator"
    spike_times = parameter((), "ms", "ascending times: one list, or one for each generator", parse=_lists)
    spike_multiplicities = parameter((), "", "spikes at each of those times; one if empty", parse=_lists)
    allow_offgrid_times = parameter(False, "", "round times up to the grid, rather than refuse them", parse=_flags)

    @classmethod
    def check(cls, values: Mapping[str, Any], dt: float, owner: str) -> None:
        names = ("spike_times", "spike_multiplicities", "allow_offgrid_times")
        for times, counts, rounds_up in zip(*(values[name] for name in names), strict=True):
            if not rounds_up:
                steps_on_grid(times, dt, f"{owner}: spike time")
            if (early := _steps(times, dt) < 1).any():
                raise InputError(f"{owner}: spike time {times[early][0]:g} ms must be at least dt = {dt:g} ms.")
            if (falling := np.diff(times) < 0).any():
                raise InputError(f"{owner}: spike_times fall after {times[:-1][falling][0]:g} ms. Sort them.")
            if len(counts) not in (0, len(times)):
                raise InputError(
                    f"{owner} has {len(counts)} spike_multiplicities for {len(times)} spike_times. Give one for each."
                )
            if (wrong := (counts % 1 != 0) | (counts < 0) | (counts > MOST_MULTIPLICITY)).any():
                raise InputError(
                    f"{owner}: spike_multiplicities must be whole numbers from 0 to {MOST_MULTIPLICITY:,}, "
                    f"not {counts[wrong][0]:g}."
                )

    def spikes(self, size: int, dt: float) -> tuple[NDArray[np.int64], NDArray[np.int64], NDArray[np.int64]]:
        nodes = np.repeat(np.arange(size), [len(times) for times in self.spike_times])
        steps = _steps(np.concatenate(self.spike_times), dt)
        pairs = zip(self.spike_times, self.spike_multiplicities, strict=True)
        counts = np.concatenate([given if len(given) else np.ones(len(times)) for times, given in pairs])
        origin, start, stop = (
            np.broadcast_to(nearest_steps(time, dt), size)[nodes] for time in (self.origin, self.start, self.stop)
        )
        sent = (start < steps) & (steps <= stop) & (counts > 0)
        return nodes[sent], (origin + steps)[sent], counts[sent].astype(np.int64)


def _steps(times: NDArray[np.float64], dt: float) -> NDArray[np.int64]:
    return nearest_steps(np.where(off_grid(times, dt), times + dt / 2, times), dt)
