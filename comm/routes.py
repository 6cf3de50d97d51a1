"""Which ranks need which spikes. Every rank works its own routes out from the description."""

from collections import defaultdict
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from snn.description.network import Network
from snn.description.nodes import Indices, Nodes, Population, as_array, hull, positions_within
from snn.description.placement import Placement, Spread
from snn.description.projections import Projection
from snn.description.rules import Pattern
from snn.models.model import Neuron

POINT_TO_POINT, COLLECTIVE = "point-to-point", "collective"
EXCHANGES = ("auto", POINT_TO_POINT, COLLECTIVE)
DENSE = 0.5  # "auto" gathers a population's spikes where at least this share of its ranks' pairs would talk
MOST_COMPARED = 10**7  # pairs of a one-to-one projection that are looked at one by one

Ranks = NDArray[np.int64]


def owners(spread: Spread, indices: Indices) -> Ranks:
    return spread.ranks[np.searchsorted(spread.bounds, as_array(indices), "right") - 1]


def ranks_of(spread: Spread, indices: Indices) -> Ranks:
    """The ranks that hold any of some neurons, in order."""
    if isinstance(indices, range) and indices.step == 1:
        return spread.holders(indices)
    return np.unique(owners(spread, indices))


@dataclass(frozen=True)
class Crossing:
    """A projection with synapses whose source is on another rank."""

    projection: Projection
    senders: Ranks
    receivers: Ranks
    pairs: int  # of ranks that talk


@dataclass
class Group:
    """Ranks that all gather all of each other's spikes of some populations."""

    members: Ranks
    populations: list[Population] = field(default_factory=list)


class Routes:
    """Each population's spikes travel in one way, so that no rank can get a spike twice."""

    def __init__(self, network: Network, placement: Placement, exchange: str) -> None:
        self.placement = placement
        self.crossings: dict[Population, list[Crossing]] = defaultdict(list)
        for projection in network._projections if placement.ranks > 1 else ():
            if (
                issubclass(projection.pre.model, Neuron)
                and projection.expected
                and (crossing := self._crossing(projection))
            ):
                self.crossings[projection.pre].append(crossing)
        self.direct: list[Crossing] = []
        self.groups: list[Group] = []
        gathered = []
        for population, crossings in self.crossings.items():
            members = np.unique(np.concatenate([ranks for c in crossings for ranks in (c.senders, c.receivers)]))
            dense = max(c.pairs for c in crossings) >= DENSE * len(members) * (len(members) - 1) + 1
            if exchange == COLLECTIVE or (exchange == "auto" and dense):
                gathered.append((population, members))
            else:
                self.direct += crossings
        for population, members in sorted(gathered, key=lambda entry: -len(entry[1])):
            group = next((group for group in self.groups if np.isin(members, group.members).all()), None)
            if group is None:
                self.groups.append(group := Group(members))
            group.populations.append(population)
        self.name = (
            exchange
            if exchange != "auto"
            else POINT_TO_POINT
            if not self.groups
            else "both"
            if self.direct
            else COLLECTIVE
        )

    def _crossing(self, projection: Projection) -> Crossing | None:
        pre, post, ends = (
            self.placement.spreads[projection.pre],
            self.placement.spreads[projection.post],
            projection.ends,
        )
        senders, receivers = ranks_of(pre, ends.sources), ranks_of(post, ends.targets)
        pairs = len(senders) * len(receivers) - len(np.intersect1d(senders, receivers, assume_unique=True))
        if projection.rule.pattern == Pattern.PAIRED:
            if len(ends.targets) <= MOST_COMPARED:
                source, target = owners(pre, ends.sources), owners(post, ends.targets)
                pairs = len(np.unique((source * self.placement.ranks + target)[source != target]))
            elif isinstance(ends.sources, range):
                pairs = min(pairs, len(senders) + len(receivers))
        return Crossing(projection, senders, receivers, pairs) if pairs else None

    @property
    def shortest(self) -> int | None:
        """For how many steps ranks can go on without each other's spikes; None if they need none."""
        projections = [crossing.projection for crossings in self.crossings.values() for crossing in crossings]
        return min(
            (p.shortest + p.post.model.lag for p in projections if issubclass(p.post.model, Neuron)), default=None
        )

    def senders_to(self, rank: int) -> list[int]:
        """The ranks from which one gets spikes point to point."""
        found = [np.zeros(0, np.int64)]
        for crossing in self.direct:
            projection = crossing.projection
            mine = positions_within(projection.ends.targets, self.placement.spreads[projection.post].share(rank))
            if mine and projection.rule.pattern == Pattern.PAIRED:
                found.append(
                    ranks_of(self.placement.spreads[projection.pre], projection.ends.sources[mine.start : mine.stop])
                )
            elif mine:
                found.append(crossing.senders)
        return [other for other in np.unique(np.concatenate(found)).tolist() if other != rank]

    def offers_of(self, rank: int) -> list[tuple[Projection, Ranks, NDArray[np.int64]]]:
        """What a rank sends point to point: for each projection, some receivers and the sources that they may need."""
        offers = []
        for crossing in self.direct:
            projection, ends = crossing.projection, crossing.projection.ends
            share = self.placement.spreads[projection.pre].share(rank)
            positions, places = Nodes(projection.pre, ends.sources).within(share)
            if len(places) and projection.rule.pattern == Pattern.PAIRED:
                targets = owners(
                    self.placement.spreads[projection.post], Nodes(projection.post, ends.targets)[positions].indices
                )
                offers += [
                    (projection, np.array([other]), places[targets == other] + share.start)
                    for other in np.unique(targets[targets != rank])
                ]
            elif len(places) and len(others := crossing.receivers[crossing.receivers != rank]):
                offers.append((projection, others, places + share.start))
        return offers

    def named_sources(self, population: Population) -> range:
        """The span of a population's neurons that have images anywhere."""
        spans = [crossing.projection.source_hull for crossing in self.crossings[population]]
        return hull(np.array([end for span in spans for end in (span.start, span.stop - 1)]))
