"""What one rank will hold, worked out from the description with nothing allocated."""

import functools
from dataclasses import dataclass, field

import numpy as np
from numpy.typing import NDArray

from snn.connectivity.inlets import Inlet
from snn.connectivity.synapses import CONSTANT, CONTINUOUS, DERIVED, DISCRETE, GIVEN, STORED
from snn.description.distributions import Distribution
from snn.description.network import Network
from snn.description.nodes import Population, overlap
from snn.description.projections import Projection
from snn.description.rules import Pattern
from snn.description.synapses import Plasticity
from snn.errors import InputError
from snn.models.model import Neuron
from snn.portable.language import I32, I64, U16, U32, U64, Widths

WEIGHT_MODES = ("auto", "stored", "derived")
MOST_STORED = 1 << 29  # "auto" derives random weights where a rank has more than this: 2 GiB of them
WORTH_SHORT_WORDS = 1 << 24  # synapses; fewer gain too little to pay for compiling further kernels
MOST_CELLS = 2**31 - 1


@dataclass(eq=False)
class Part:
    """A population's neurons on this rank."""

    population: Population
    model: type[Neuron]
    share: range
    inlet: Inlet
    first_neuron: int  # among the rank's
    first_cell: int


@dataclass(eq=False)
class FamilyPlan:
    """A family has a row for each source in `sources`, whether that is on this rank or not."""

    pre: Population
    weight: float | Distribution | None  # None for given arrays
    exponent: int
    weighted: bool
    silent: bool
    plastic: Plasticity | None
    by_source: bool  # drawn source by source, and so alone in its family
    number: int  # of its first projection in the whole network, which names its random stream
    projections: list[Projection] = field(default_factory=list)  # those that reach this rank
    sources: range = range(0)
    local: range = range(0)  # the sources that are on this rank
    synapses: float = 0.0  # expected
    storage: int = CONSTANT
    first_row: int = 0

    @property
    def law(self) -> int:
        if isinstance(self.weight, Distribution):
            return DISCRETE if self.weight.discrete else CONTINUOUS
        return GIVEN if self.weight is None else CONSTANT

    @property
    def strongest(self) -> float:
        """The greatest magnitude of a plastic weight that the sums have room for."""
        return max(map(abs, self.projections[0].weight_reach))

    @property
    def mixed(self) -> bool:
        if isinstance(self.weight, Distribution):
            return self.weight.reach[0] < 0 <= self.weight.reach[1]
        return self.weight is None


class Layout:
    def __init__(
        self, network: Network, inlets: dict[Population, Inlet], shares: dict[Population, range], weights: str = "auto"
    ) -> None:
        self.seed, self.dt = network.seed, network.dt
        self.has_plasticity = any(projection.plastic for projection in network._projections)  # on any rank
        self.parts: dict[Population, Part] = {}
        self.neurons = self.cells = 0
        for population, share in shares.items():
            assert issubclass(population.model, Neuron)
            inlet = inlets[population]
            self.parts[population] = Part(population, population.model, share, inlet, self.neurons, self.cells)
            self.neurons += len(share)
            self.cells += len(share) * inlet.cells
        self.families = self._gather_families(network, inlets)
        self._choose_storage(weights)
        self.rows = 0
        for family in sorted(self.families, key=lambda family: family.storage != STORED):
            family.first_row = self.rows
            self.rows += len(family.sources)

        self.projections = [projection for family in self.families for projection in family.projections]
        self.least_delay = min((projection.shortest for projection in self.projections), default=1)
        self.longest_delay = max((projection.longest for projection in self.projections), default=1)
        self.cell_bits = max(0, self.cells - 1).bit_length()
        self.delay_bits = (self.longest_delay - self.least_delay).bit_length()
        self.word_bits = self.cell_bits + self.delay_bits
        if self.cells > MOST_CELLS or self.word_bits + self.rows.bit_length() > 63:
            raise InputError(
                f"One rank cannot hold {self.neurons:,} neurons with {self.rows:,} rows of sources and delays of up "
                f"to {self.longest_delay} steps. Use more ranks."
            )
        wide = any(part.inlet.wide for part in self.parts.values())
        # By the size of the whole network, so that more ranks never make the words longer.
        short = self.word_bits <= 16 and sum(p.expected for p in network._projections) >= WORTH_SHORT_WORDS
        self.widths = Widths(I64 if wide else I32, U16 if short else U64 if self.word_bits > 32 else U32)

    def _gather_families(self, network: Network, inlets: dict[Population, Inlet]) -> list[FamilyPlan]:
        """The families that reach this rank, in the order of their source populations."""
        families: dict[tuple[object, ...], FamilyPlan] = {}
        for projection in network._projections:
            if projection.is_drive:
                continue
            assert issubclass(projection.post.model, Neuron)
            weight = None if isinstance(projection.weight, np.ndarray) else projection.weight
            by_source = projection.rule.pattern == Pattern.SOME_TARGETS
            kind = (
                projection.pre,
                weight,
                inlets[projection.post].exponent,
                projection.post.model.weighted,
                projection.is_silent,
                projection.plastic,
            )
            key = (*kind, projection.number if by_source else None, projection.plastic and projection.weight_reach)
            if key not in families:
                families[key] = FamilyPlan(*kind, by_source, projection.number)
            family, part = families[key], self.parts.get(projection.post)
            if part and (named := projection.named_sources(part.share)):
                known = family.sources or named
                family.sources = range(min(known.start, named.start), max(known.stop, named.stop))
                family.projections.append(projection)
                family.synapses += projection.expected_within(part.share)
        for family in families.values():
            if family.pre in self.parts:
                family.local = overlap(family.sources, self.parts[family.pre].share)
        return sorted((family for family in families.values() if family.sources), key=lambda f: f.pre._number)

    def _choose_storage(self, weights: str) -> None:
        # A weight of either sign moves its word to another port, after which it cannot be drawn again.
        derivable = [f for f in self.families if f.law == CONTINUOUS and f.weighted and not f.mixed and not f.plastic]
        derive = weights == "derived" or (weights == "auto" and sum(f.synapses for f in derivable) > MOST_STORED)
        for family in self.families:
            family.storage = STORED if family.law != CONSTANT or family.plastic or weights == "stored" else CONSTANT
        for family in derivable if derive else ():
            family.storage = DERIVED

    @functools.cached_property
    def families_of(self) -> dict[Population, range]:
        """Where each source population's families are in `families`."""
        places: dict[Population, range] = {}
        for index, family in enumerate(self.families):
            places[family.pre] = range(places.get(family.pre, range(index, index + 1)).start, index + 1)
        return places

    @functools.cached_property
    def is_plastic(self) -> bool:
        return any(family.plastic for family in self.families)

    @functools.cached_property
    def remembered(self) -> list[Part]:
        """The neurons whose spikes plastic synapses pair with."""
        targets = {p.post for p in self.projections if p.plastic and p.plastic.model.learns}
        return [part for population, part in self.parts.items() if population in targets]

    @property
    def synapses(self) -> float:
        return sum(family.synapses for family in self.families)

    @property
    def local_rows(self) -> int:
        return sum(len(family.local) for family in self.families)

    def first_cells(self, neurons: NDArray[np.int64]) -> NDArray[np.int64]:
        """The first cell of each of some of the rank's neurons; past the last, the number of cells."""
        ends = [(part.first_neuron, part.first_cell, part.inlet.cells) for part in self.parts.values()]
        first_neuron, first_cell, cells = np.array([*ends, (self.neurons, self.cells, 0)]).T
        part = np.searchsorted(first_neuron, neurons, "right") - 1
        return np.asarray(first_cell[part] + (neurons - first_neuron[part]) * cells[part])
