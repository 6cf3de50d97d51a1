"""Draws another rank's synapses again, to learn without a message which of this rank's neurons it uses."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from snn.backends.device import Device
from snn.connectivity.layout import Layout
from snn.connectivity.pieces import Drawer, Frame
from snn.connectivity.place import count_rows
from snn.description.placement import Placement
from snn.description.projections import Projection
from snn.description.rules import Pattern


def replay_cost(offers: list[tuple[Projection, Any, Any]], placement: Placement) -> float:
    """How many synapses a rank would draw for the receivers in `Routes.offers_of`."""
    cost = 0.0
    for projection, receivers, _ in offers:
        spread = placement.spreads[projection.post]
        if projection.rule.pattern == Pattern.SOME_TARGETS:  # drawn whole, for each receiver
            cost += projection.expected * len(receivers)
        elif len(receivers) > 64:  # they are many, so their shares are about equal
            cost += projection.expected * len(receivers) / (len(receivers) + 1)
        else:
            cost += sum(projection.expected_within(spread.share(rank)) for rank in receivers.tolist())
    return cost


def used_sources(
    projection: Projection, sources: range, targets: range, device: Device, layout: Layout
) -> NDArray[np.int64]:
    """The positions in `sources` of the neurons that have a synapse onto any of `targets`."""
    delay_bits = projection.longest.bit_length()
    drawer = Drawer(device, layout.seed, layout.dt, 0, delay_bits, delay_bits)
    counts = device.zeros(len(sources), np.int64)
    for chunk in drawer.chunks([Frame(projection, cells=0)], targets, device.chunk):
        keys = drawer.keys(chunk, sources)
        device.launch(count_rows, len(keys), keys, delay_bits, counts, sources.start, work=0)
        del keys
    return np.flatnonzero(device.download(counts))
