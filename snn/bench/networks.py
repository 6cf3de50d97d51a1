"""The networks that are measured: the reference models, and two that only the benchmarks need."""

from collections.abc import Callable

import snn
from snn.models.networks import balanced, microcircuit, multi_area

LONG_DELAY = 10.0  # ms


def adaptive(scale: float = 1.0) -> snn.Network:
    """10,000 x scale `aeif_cond_alpha` neurons with 500 inputs each, in an irregular state."""
    net = snn.Network()
    exc, inh = (
        net.create("aeif_cond_alpha", max(1, round(size * scale)), name=name, V_m=snn.uniform(-70.0, -50.0))
        for name, size in (("E", 8000), ("I", 2000))
    )
    drive = net.create("poisson_generator", rate=16_000.0)
    for post in (exc, inh):
        net.connect(drive, post, weight=2.0, delay=1.5)
        net.connect(exc, post, snn.fixed_indegree(400), weight=1.0, delay=1.5)
        net.connect(inh, post, snn.fixed_indegree(100), weight=-2.0, delay=1.5)
    return net


def star(neighbours: int, delay: float) -> snn.Network:
    """Rank 0 sends to and hears from each other rank, with this delay. Its own synapses have a delay of one step.

    A rank has 1,000 neurons that fire at about 60 Hz, so most exchanges carry spikes to and from every neighbour.
    """
    net = snn.Network()
    centre, *others = (
        net.create("iaf_psc_exp", 1000, ranks=[rank], I_e=snn.uniform(450.0, 550.0), V_m=snn.uniform(-70.0, -55.0))
        for rank in range(1 + neighbours)
    )
    net.connect(centre, centre, snn.fixed_indegree(10), weight=0.01, delay=net.dt)
    for other in others:
        for pre, post in ((centre, other), (other, centre)):
            net.connect(pre, post, snn.fixed_indegree(1), weight=0.01, delay=delay)
    return net


BUILDERS: dict[str, Callable[..., snn.Network]] = {
    builder.__name__: builder for builder in (adaptive, balanced, microcircuit, multi_area, star)
}
