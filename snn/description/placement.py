"""Which rank holds which neurons. Every rank works this out alike, from the description."""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from snn.description.network import Network
from snn.description.nodes import Population
from snn.errors import InputError
from snn.models.model import Neuron

NEURON_LOAD = 500.0  # a neuron weighs as much as this many synapses
TOLERATED_IMBALANCE = 1.35  # groups are cut only if the fullest rank would exceed the mean by more


class Spread(NamedTuple):
    """Rank `ranks[i]` holds the neurons from `bounds[i]` up to `bounds[i + 1]`, of which there is at least one."""

    ranks: NDArray[np.int64]
    bounds: NDArray[np.int64]

    def share(self, rank: int) -> range:
        place = int(np.searchsorted(self.ranks, rank))
        if place == len(self.ranks) or self.ranks[place] != rank:
            return range(0)
        return range(int(self.bounds[place]), int(self.bounds[place + 1]))

    def holders(self, indices: range) -> NDArray[np.int64]:
        """The ranks that hold part of a contiguous range."""
        if not indices:
            return self.ranks[:0]
        first, last = np.searchsorted(self.bounds, [indices.start, indices.stop - 1], "right") - 1
        return self.ranks[first : last + 1]


class Placement:
    """The spread of each population of neurons. Devices are nowhere: each rank runs those that it needs."""

    def __init__(self, network: Network, ranks: int) -> None:
        self.ranks = ranks
        self.spreads: dict[Population, Spread] = {}
        groups = _place_groups(_group_loads(network), ranks)
        for population in network.populations:
            if population.ranks and population.ranks[-1] >= ranks:
                raise InputError(
                    f"Population {population.name!r} is placed on rank {population.ranks[-1]}, but the job has "
                    f"only {ranks}. Start it with mpiexec -n {population.ranks[-1] + 1}, or change ranks=."
                )
            if not issubclass(population.model, Neuron):
                continue
            if population.group is not None:
                holders, portions = groups[population.group]
            else:
                holders = np.array(population.ranks) if population.ranks else np.arange(ranks)
                portions = np.ones(len(holders))
            ends = np.cumsum(portions)
            bounds = np.ceil(np.concatenate([[0], ends]) * population.size / ends[-1]).astype(np.int64)
            bounds = np.minimum(bounds, population.size)
            bounds[-1] = population.size
            self.spreads[population] = Spread(holders[np.diff(bounds) > 0], np.unique(bounds))

    def shares(self, rank: int) -> dict[Population, range]:
        """The populations that have neurons on a rank, in order, and which those are."""
        return {population: share for population, spread in self.spreads.items() if (share := spread.share(rank))}


def _group_loads(network: Network) -> dict[str, float]:
    """Incoming synapses decide both a rank's memory and most of its work."""
    loads: dict[str, float] = defaultdict(float)
    for population in network.populations:
        if population.group is not None and issubclass(population.model, Neuron):
            loads[population.group] += NEURON_LOAD * population.size
    for projection in network._projections:
        if projection.post.group is not None and not projection.is_drive:
            loads[projection.post.group] += projection.expected
    return loads


def _place_groups(loads: dict[str, float], ranks: int) -> dict[str, tuple[NDArray[np.int64], NDArray[np.float64]]]:
    """For each group, its ranks and the portion that each takes."""
    mean = sum(loads.values()) / ranks
    bins, whole = [(0.0, rank) for rank in range(min(ranks, len(loads)))], {}
    for group in sorted(loads, key=lambda group: -loads[group]):  # the heaviest goes to the emptiest rank
        load, rank = bins[0]
        heapq.heapreplace(bins, (load + loads[group], rank))
        whole[group] = np.array([rank]), np.ones(1)
    if not loads or (len(loads) >= ranks and max(bins)[0] <= TOLERATED_IMBALANCE * mean):
        return whole
    # Otherwise the groups are laid end to end and cut into equal lengths: at most ranks - 1 cuts.
    cut, start = {}, 0.0
    for group, load in loads.items():
        stop = start + load / mean
        holders = np.arange(min(int(start + 1e-9), ranks - 1), ranks)
        holders = holders[: max(1, int(np.ceil(stop - 1e-9)) - holders[0])]
        cut[group] = holders, np.maximum(np.minimum(holders + 1, stop) - np.maximum(holders, start), 1e-12)
        start = stop
    return cut
