"""Delivers plastic rows on the CPU. It is compiled apart, so that static networks never pay for it.

Its twin is `learn.cu`. Each thread keeps a copy of the rows' state, and applies its tile's part of each row.
"""

from snn.connectivity.synapses import Event, cell_of, delay_of
from snn.engine.common import tile_part, wrapped
from snn.engine.learning import pass_row, step_of, transmit
from snn.engine.records import Machine
from snn.portable.language import Array, Record, i64, u32


class Lesson(Record):
    machine: Array[Machine]
    events: Array[Event]
    count: i64
    tile: i64
    now: i64


def learn(lesson: Lesson) -> None:
    m = lesson.machine[0]
    for number in range(lesson.count):
        event = lesson.events[number]
        if event.length == 0 or m.tables.families[event.family].rule < 0:
            continue
        family, step = m.tables.families[event.family], step_of(event, lesson.now)
        rule, slot = m.rules[family.rule], u32(lesson.now % m.slots) + event.step - u32(lesson.now)
        row = m.row_states[lesson.tile * m.plastic_rows + rule.first_row + event.key]
        previous, trace, factor = pass_row(rule, row, step, event.multiplicity)
        first, stop = tile_part(m, event, lesson.tile)
        for index in range(event.begin + first, event.begin + stop):
            word = m.synapses.words[index]
            place = wrapped(slot + delay_of(m.synapses, word), m.slots) * m.ring_stride + cell_of(m.synapses, word)
            m.ring[place] += transmit(m, family, rule, index, step, event.multiplicity, previous, trace, factor)
