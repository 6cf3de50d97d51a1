"""Populations of neurons or devices, and selections from them."""

import bisect
import operator
from collections.abc import Iterator
from numbers import Integral
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from snn.errors import InputError
from snn.models.model import Model

Indices = range | NDArray[np.int64]


def as_array(indices: Indices) -> NDArray[np.int64]:
    return np.arange(indices.start, indices.stop, indices.step) if isinstance(indices, range) else indices


def hull(indices: Indices) -> range:
    """The shortest contiguous range that holds all the indices."""
    if not len(indices):
        return range(0)
    if isinstance(indices, range):
        return range(min(indices[0], indices[-1]), max(indices[0], indices[-1]) + 1)
    return range(int(indices.min()), int(indices.max()) + 1)


def overlap(a: range, b: range) -> range:
    start = max(a.start, b.start)
    return range(start, max(start, min(a.stop, b.stop)))


def among(ids: NDArray[np.int64], indices: Indices) -> NDArray[np.bool_]:
    """Which of the ids are among the indices."""
    if isinstance(indices, range):
        inside = (ids >= indices.start) & (ids < indices.stop)
        return inside if indices.step == 1 else inside & ((ids - indices.start) % indices.step == 0)
    return np.isin(ids, indices)


def positions_within(ascending: Indices, window: range) -> range:
    """Which of the ascending indices lie in a contiguous window."""
    return range(bisect.bisect_left(ascending, window.start), bisect.bisect_left(ascending, window.stop))


def within(indices: Indices, share: range) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Which of the indices are in a contiguous share: their positions among the indices, and in the share."""
    if isinstance(indices, range):
        positions = positions_within(indices, share)
        return as_array(positions), as_array(indices[positions.start : positions.stop]) - share.start
    listed = np.flatnonzero((indices >= share.start) & (indices < share.stop))
    return listed, indices[listed] - share.start


class Nodes:
    """Some nodes of one population. Index it with a number, a slice, a list of numbers or a mask."""

    population: "Population"
    indices: Indices  # within the population

    def __init__(self, population: "Population", indices: Indices) -> None:
        vars(self).update(population=population, indices=indices)

    def __setattr__(self, name: str, value: Any) -> NoReturn:
        raise AttributeError(f"{name} of {self!r} cannot be assigned to. Give it to Network.create or Simulation.set.")

    def __add__(self, other: object) -> NoReturn:
        raise TypeError("Nodes cannot be added. Make one call for each population, and select from one with a list.")

    def __len__(self) -> int:
        return len(self.indices)

    def __iter__(self) -> Iterator["Nodes"]:
        return (self[position] for position in range(len(self)))

    def __repr__(self) -> str:
        return f"{len(self)} of {self.population!r}"

    def __getitem__(self, key: Any) -> "Nodes":
        if isinstance(key, slice) and all(isinstance(x, Integral | None) for x in (key.start, key.stop, key.step)):
            chosen = self.indices[key]
            descending = isinstance(chosen, range) and chosen.step < 0
            return Nodes(self.population, as_array(chosen) if descending else chosen)
        if isinstance(key, int | np.integer) and not isinstance(key, bool):
            self._check_positions(np.array([key]))
            index = operator.index(self.indices[operator.index(key)])
            return Nodes(self.population, range(index, index + 1))
        positions = np.asarray(key)
        if positions.dtype == bool and positions.shape == (len(self),):
            positions = np.flatnonzero(positions)
        if positions.ndim != 1 or (positions.size and positions.dtype.kind not in "iu"):
            raise InputError(
                f"{self!r} cannot be indexed with {key!r:.80}. Use a whole number, a slice, "
                f"a list of whole numbers or a mask of length {len(self)}."
            )
        self._check_positions(positions)
        positions = positions.astype(np.int64) % max(len(self), 1)
        if isinstance(self.indices, range):
            return Nodes(self.population, self.indices.start + positions * self.indices.step)
        return Nodes(self.population, self.indices[positions])

    def _check_positions(self, positions: NDArray[Any]) -> None:
        if (outside := (positions < -len(self)) | (positions >= len(self))).any():
            raise InputError(f"{self!r} has no index {positions[outside][0]}. Its last is {len(self) - 1}.")


class Population(Nodes):
    """The nodes that one call of `Network.create` made. They are numbered from 0."""

    name: str
    model: type[Model]
    size: int
    ranks: tuple[int, ...] | None
    group: str | None
    separate_ports: bool
    _values: dict[str, Any]  # every parameter and initial state, with the model's defaults filled in
    _number: int  # its place among the network's populations
    _first_id: int  # the global id of its first node

    def __init__(self, **attributes: Any) -> None:
        vars(self).update(attributes)
        super().__init__(self, range(self.size))

    def __repr__(self) -> str:
        return f"population {self.name!r}"
