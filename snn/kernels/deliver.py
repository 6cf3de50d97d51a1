"""Adds a tile's part of each spiking row to the ring, on the CPU."""

from snn.connectivity.synapses import CONSTANT, STORED, Event, cell_of, delay_of, derived_weight, in_units
from snn.kernels.common import (
    tile_part,
    wrapped,
)
from snn.kernels.learn import Lesson
from snn.kernels.records import Machine
from snn.portable.language import (
    Array,
    Cell,
    call,
    i64,
    prefetch,
    u32,
    view,
)

WORDS_AHEAD, CELLS_AHEAD = 512, 24  # how far delivery prefetches synapses, and the cells that they add to


def deliver_event(m: Machine, event: Event, first: u32, stop: u32, slot: u32) -> None:
    """Adds some of an event's synapses to the ring. `slot` is that of the step in which it was sent."""
    s = m.synapses
    family, words, weights = m.tables.families[event.family], s.words + event.begin, s.weights + event.begin
    ring, stride, slots = m.ring, m.ring_stride, m.slots
    storage, scale, key, times = family.storage, family.scale, event.key, Cell(event.multiplicity)
    amount = Cell(family.amount) * times
    if storage == CONSTANT and family.delay:
        cells, shift = ring + wrapped(slot + u32(family.delay), slots) * stride, s.cell_shift
        whole = stop - (stop - first) % 8
        for index in range(first, whole, 8):
            prefetch(words + (index + WORDS_AHEAD))
            for k in range(8):
                cells[words[index + k] >> shift] += amount
        for index in range(whole, stop):
            cells[words[index] >> shift] += amount
        return
    for index in range(first, stop):
        later = words[min(index + CELLS_AHEAD, stop - 1)]
        prefetch(ring + (wrapped(slot + delay_of(s, later), slots) * stride + cell_of(s, later)))
        if storage == STORED:
            amount = in_units(weights[index], scale) * times
        elif storage != CONSTANT:
            amount = in_units(derived_weight(s, family, key, words, index), scale) * times
        ring[wrapped(slot + delay_of(s, words[index]), slots) * stride + cell_of(s, words[index])] += amount


def deliver(m: Machine, tile: i64, events: Array[Event], count: i64, now: i64) -> None:
    slot = u32(now % m.slots)
    next_first, next_stop = u32(0), u32(0)
    if count:
        next_first, next_stop = tile_part(m, events[0], tile)
    for number in range(count):
        event, first, stop = events[number], next_first, next_stop
        if number + 1 < count:
            next_first, next_stop = tile_part(m, events[number + 1], tile)
            for index in range(next_first, min(next_stop, next_first + WORDS_AHEAD), 16):
                prefetch(m.synapses.words + (events[number + 1].begin + index))
        if first < stop and m.tables.families[event.family].rule < 0:
            deliver_event(m, event, first, stop, slot + event.step - u32(now))
    if m.learn:
        lesson = view(Lesson, m.scratch + tile * m.scratch_stride)[0]
        lesson.machine, lesson.events, lesson.count, lesson.tile, lesson.now = (
            view(Machine, m.itself),
            events,
            count,
            tile,
            now,
        )
        call(m.learn, lesson)
