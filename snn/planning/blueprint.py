"""What all ranks of a job decide alike, from the description and the options."""

from snn.comm.routes import Routes
from snn.connectivity.inlets import Inlet, plan_inlets
from snn.connectivity.layout import Layout
from snn.description.network import Network
from snn.description.nodes import Population
from snn.description.placement import Placement
from snn.engine.strategy import Gpu, Strategy, for_cpu, for_gpu
from snn.planning.options import Options
from snn.recording.recorder import longest_stretch

LONGEST_STRETCH = 4096  # steps between two meetings of all ranks; a packet can count twice as far
HEAVY_TRAFFIC = 10**6  # neurons with images, beyond which an exchange takes longer than a launch costs
WORTH_HALVING = 8  # steps between exchanges; with fewer, twice the launches cost more than overlap gains
SMALLEST_CPU_TILE = 512  # neurons that are worth a thread


class Blueprint:
    """Who holds which neurons, how input is summed, and where and how often spikes travel."""

    def __init__(
        self, network: Network, ranks: int, options: Options, inlets: dict[Population, Inlet] | None = None
    ) -> None:
        self.network, self.options = network, options
        self.placement = Placement(network, ranks)
        self.inlets = inlets or plan_inlets(network)  # the same on any number of ranks
        self.routes = Routes(network, self.placement, options.exchange)
        self.longest_stretch = min(LONGEST_STRETCH, longest_stretch(network._recordings))

        # To overlap, spikes travel while the next steps are computed, so exchanges come twice as often.
        shortest = self.routes.shortest
        heavy = sum(len(self.routes.named_sources(population)) for population in self.routes.crossings) > HEAVY_TRAFFIC
        heavy = heavy and (shortest or 0) >= WORTH_HALVING
        self.overlaps = (shortest or 0) >= 2 and (heavy if options.overlap is None else options.overlap)
        # The steps between two exchanges, or None if no spike leaves its rank.
        self.interval = shortest and min(shortest // (1 + self.overlaps), self.longest_stretch)

    def layout(self, rank: int) -> Layout:
        return Layout(self.network, self.inlets, self.placement.shares(rank), self.options.weights)

    def strategy(self, layout: Layout, gpu: Gpu | None, cores: int = 1) -> Strategy:
        if gpu:
            return for_gpu(layout, gpu, self.options.kernel, self.interval or LONGEST_STRETCH)
        threads = self.options.threads or min(cores, layout.neurons // SMALLEST_CPU_TILE)
        return for_cpu(layout, threads, self.options.kernel)
