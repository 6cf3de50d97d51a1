"""Reads a rank's synapses back."""

import itertools
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from snn.connectivity.images import Images
from snn.connectivity.rows import Rows
from snn.connectivity.synapses import CONSTANT, DERIVED, Event, Family, Synapses, cell_of, delay_of, derived_weight
from snn.description.nodes import Nodes, as_array
from snn.grid import milliseconds
from snn.packets import pack
from snn.portable.language import Array, Record, f32, i64, u32

SOURCES_AT_A_TIME = 1 << 18
SYNAPSES_AT_A_TIME = 1 << 22


@dataclass(frozen=True)
class Connections:
    """Synapses sorted by source, target, delay and weight. Ids count within the two populations."""

    source: NDArray[np.int64]
    target: NDArray[np.int64]
    weight: NDArray[np.float64]
    delay: NDArray[np.float64]  # ms

    def __len__(self) -> int:
        return len(self.source)


def sorted_connections(parts: list[Connections]) -> Connections:
    source, target, weight, delay = (
        np.concatenate([np.zeros(0, kind), *(getattr(part, name) for part in parts)])
        for name, kind in (("source", np.int64), ("target", np.int64), ("weight", float), ("delay", float))
    )
    order = np.lexsort((weight, delay, target, source))
    return Connections(source[order], target[order], weight[order], delay[order])


class Reading(Record):
    cell: u32
    delay: u32
    weight: f32


def read_row(
    index: i64, synapses: Synapses, families: Array[Family], storages: Array[i64], events: Array[Event],
    offsets: Array[i64], readings: Array[Reading],
) -> None:  # fmt: skip
    event = events[index]
    words = synapses.words + event.begin
    for place in range(event.length):
        family, reading = families[event.family], readings[offsets[index] + place]
        reading.cell, reading.delay = cell_of(synapses, words[place]), delay_of(synapses, words[place])
        if storages[event.family] == DERIVED:
            reading.weight = derived_weight(synapses, family, event.key, words, place)
        else:
            reading.weight = (
                family.weight if storages[event.family] == CONSTANT else synapses.weights[event.begin + place]
            )


def read_connections(rows: Rows, images: Images, pre: Nodes, post: Nodes) -> Iterator[Connections]:
    """The synapses between two selections that are on this rank, a bounded number at a time."""
    device, layout = rows.device, rows.layout
    if post.population not in layout.parts or pre.population not in layout.families_of:
        return
    part, sources = layout.parts[post.population], np.unique(as_array(pre.indices))
    families, storages = device.upload(rows.families), device.upload(np.array([f.storage for f in layout.families]))
    for first in range(0, len(sources), SOURCES_AT_A_TIME):
        some = sources[first : first + SOURCES_AT_A_TIME]
        events = device.zeros(len(some) * images.widest, Event)
        packets = pack(some + pre.population.first_id, np.zeros_like(some), np.ones_like(some))
        images.resolve(packets, 0, events, with_local=True)
        lengths = device.download(events, Event)["length"].astype(np.int64)
        offsets = np.concatenate([[0], np.cumsum(lengths)])
        cuts = np.unique([*np.searchsorted(offsets, np.arange(0, offsets[-1], SYNAPSES_AT_A_TIME)), len(lengths)])
        for low, high in itertools.pairwise(cuts.tolist()):
            readings = device.empty(int(offsets[high] - offsets[low]), Reading)
            device.launch(
                read_row, high - low, rows.record, families, storages, events[low:],
                device.upload(offsets[low:high] - offsets[low]), readings, widths=layout.widths, work=len(readings),
            )  # fmt: skip
            read = device.download(readings, Reading)
            source = np.repeat(some[np.arange(low, high) // images.widest], lengths[low:high])
            target = (read["cell"].astype(np.int64) - part.first_cell) // part.inlet.cells + part.share.start
            wanted = (target >= part.share.start) & (target < part.share.stop) & np.isin(target, as_array(post.indices))
            read = read[wanted]
            yield Connections(
                source[wanted], target[wanted], read["weight"].astype(float), milliseconds(read["delay"], layout.dt)
            )
