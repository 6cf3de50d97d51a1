"""The step loop on the CPU, in portable code. Its twin is `run.cu`.

A thread owns a tile of neurons. It reads its own part of every spiking row, so it needs no atomics,
and it meets the other threads once an epoch.
"""

import functools
from collections.abc import Callable

from snn.connectivity.synapses import CONSTANT, STORED, Event, cell_of, delay_of, derived_weight, in_units
from snn.engine.common import (
    emit,
    level_at,
    link_of,
    poisson_bits,
    poisson_count,
    sample_row,
    sent_by,
    tile_part,
    wrapped,
)
from snn.engine.learn import Lesson
from snn.engine.learning import remember
from snn.engine.records import LANES, LONGEST_EPOCH, STEADY, Cohort, Drive, Launch, Level, Machine, Tables
from snn.engine.shapes import shaped_output
from snn.models.layout import UNFINISHED, Layout
from snn.portable.language import (
    Array,
    Cell,
    Record,
    atomic_add,
    call,
    clock,
    f32,
    give_way,
    i32,
    i64,
    load_acquire,
    local,
    prefetch,
    u32,
    view,
)

RECEIVE, STEP = 1, 2
WORDS_AHEAD, CELLS_AHEAD = 512, 24  # how far delivery prefetches synapses, and the cells that they add to
SPINS = 200  # at a barrier, before the core is offered to others
SCANNED_THRESHOLDS = 64  # up to this many, comparing a whole block with each beats searching for each neuron


class Block(Record):
    """Lanes `low` to `high` of one block of neurons, and what a model's loop is to do with them."""

    state: Array[f32]
    constants: Array[f32]
    inputs: Array[f32]  # [port, lane], with the current after the last port
    spikes: Array[i32]
    low: i64
    high: i64
    phases: i32
    any_spike: i32


BLOCK_FLOATS = 16  # room for a Block or a Lesson at the start of a thread's scratch memory


def scratch_floats(ports: int) -> int:
    return BLOCK_FLOATS + LANES * (1 + LONGEST_EPOCH * (ports + 1))


@functools.cache
def model_loop(layout: Layout) -> Callable[[Block], None]:
    """The only code that is compiled for each model."""
    states, constants, inputs = len(layout.states), len(layout.constants), len(layout.ports) + 1
    receive_input, take_step, lag = layout.receive, layout.attempt, layout.model.lag

    def each_lane(block: Block, receives: bool, steps: bool) -> None:
        state, given, arrived, spikes = block.state, block.constants, block.inputs, block.spikes
        values, any_spike = local(f32, states + constants + inputs), i32(0)
        for lane in range(block.low, block.high):
            for k in range(states):
                values[k] = state[k * LANES + lane]
            for k in range(constants):
                values[states + k] = given[k * LANES + lane]
            for k in range(inputs):
                values[states + constants + k] = arrived[k * LANES + lane]
            if receives:
                receive_input(values)
            if steps:
                count = take_step(values)
                spikes[lane] = count
                any_spike |= count
            for k in range(states):
                state[k * LANES + lane] = values[k]
        block.any_spike = any_spike

    def advance(block: Block) -> None:
        if lag and layout.has_substeps:  # its step is long, and is compiled only once
            if block.phases & RECEIVE:
                each_lane(block, True, False)
            if block.phases == RECEIVE:
                return None
        elif lag:
            if block.phases == RECEIVE:
                return each_lane(block, True, False)
            if block.phases == RECEIVE | STEP:
                return each_lane(block, True, True)
        return each_lane(block, False, True)

    return advance


def gather(m: Machine, cohort: Cohort, block: Block, first: u32, slot: u32, inputs: Array[f32]) -> None:
    """Empties one slot of the block's cells into its ports."""
    low, high, unit, stride = block.low, block.high, cohort.unit, i64(cohort.cells)
    for port in range(cohort.ports + 1):
        to = inputs + port * LANES
        if 0 <= port - cohort.first_port < stride:
            cells = m.ring + (slot * m.ring_stride + cohort.first_cell + first * stride + port - cohort.first_port)
            for lane in range(low, high):
                to[lane] = f32(cells[lane * stride]) * unit
                cells[lane * stride] = 0
        else:
            for lane in range(low, high):
                to[lane] = 0.0


def add_counts(
    tables: Tables, level: Level, weight: f32, bits: Array[u32], low: i64, high: i64, to: Array[f32]
) -> None:
    """What `poisson_count` gives for each lane, in loops that vectorise."""
    counts, greatest, least = local(i32, LANES), u32(0), level.value
    for lane in range(low, high):
        counts[lane] = 0
        greatest = max(greatest, bits[lane])
    for number in range(level.threshold_count):
        threshold = tables.thresholds[level.first_threshold + number]
        if threshold > greatest:
            break
        for lane in range(low, high):
            counts[lane] += i32(bits[lane] >= threshold)
    for lane in range(low, high):
        to[lane] += weight * (least + f32(counts[lane]))


def add_drive(
    tables: Tables, cohort: Cohort, drive: Drive, is_current: bool, block: Block, first: u32, now: i64, steps: i64,
    inputs: Array[f32],
) -> None:  # fmt: skip
    """Adds what a drive brings in each step of the epoch after `now`."""
    low, high = max(block.low, i64(drive.first) - first), min(block.high, i64(drive.stop) - first)
    bits, first_id, drawn = local(u32, 4 * LANES), cohort.first_id + first, -1
    for k in range(steps if low < high else 0):
        step, ports = now + 1 + k - (0 if is_current else cohort.lag), inputs + k * (cohort.ports + 1) * LANES
        number = level_at(tables, drive.link, step)
        if number < 0 and not drive.varied:
            continue
        if not is_current and drawn != (now + k) >> 2:
            drawn = (now + k) >> 2
            for lane in range(low, high):
                a, b, c, d = poisson_bits(drive, first_id + lane, now + k)
                bits[lane], bits[LANES + lane], bits[2 * LANES + lane], bits[3 * LANES + lane] = a, b, c, d
        mine = bits + ((now + k) & 3) * LANES
        level = tables.levels[max(number, 0)]
        if not drive.varied and level.shape == STEADY and level.threshold_count <= SCANNED_THRESHOLDS:
            add_counts(tables, level, drive.link.weight, mine, low, high, ports + drive.link.port * LANES)
            continue
        for lane in range(low, high):
            link = link_of(drive, first + lane)
            number = level_at(tables, link, step)
            if number < 0:
                continue
            level = tables.levels[number]
            if level.shape == STEADY:
                output = poisson_count(tables, level, mine[lane])
            else:
                output = shaped_output(tables, drive, level, is_current, first_id + lane, step - link.delay, mine[lane])
            ports[link.port * LANES + lane] += link.weight * output


def sample(m: Machine, cohort: Cohort, block: Block, first: u32, step: i64) -> None:
    for number in range(cohort.first_probe, cohort.stop_probe):
        probe = m.probes[number]
        row = sample_row(probe, step)
        for lane in range(block.low, block.high if row >= 0 else 0):
            if probe.columns[first + lane] >= 0:
                probe.samples[row + probe.columns[first + lane]] = block.state[probe.variable * LANES + lane]


def finish_step(cohort: Cohort, block: Block, lane: i64) -> None:
    """All lanes try one substep together. The few that need more then take them alone."""
    low, high = block.low, block.high
    block.low, block.high, block.phases = lane, lane + 1, STEP
    while block.spikes[lane] == UNFINISHED:
        call(cohort.advance, block)
    block.low, block.high = low, high


def update_block(
    m: Machine, launch: Launch, cohort: Cohort, block: Block, first: u32, now: i64, steps: i64, turn: u32, logged: i64
) -> None:
    """Takes a block through an epoch. With no steps, it settles the block."""
    inputs, rounds, stride = block.inputs, max(steps, 1), (cohort.ports + 1) * LANES
    slot = u32((now + 1 - cohort.lag) % m.slots)
    for k in range(rounds):
        gather(m, cohort, block, first, slot, inputs + k * stride)
        slot = wrapped(slot + 1, m.slots)
    for number in range(cohort.first_drive, cohort.stop_drive):
        add_drive(
            m.tables, cohort, m.tables.drives[number], number >= cohort.first_current, block, first, now, rounds, inputs
        )

    watched = cohort.first_probe < cohort.stop_probe
    for k in range(rounds):
        receives = cohort.lag and not (launch.settled and now + k == launch.begin)
        block.inputs = inputs + k * stride
        if receives and (watched or steps == 0):
            block.phases = RECEIVE
            call(cohort.advance, block)
            sample(m, cohort, block, first, now + k)
            receives = False
        if steps:
            block.phases = RECEIVE | STEP if receives else STEP
            call(cohort.advance, block)
            for lane in range(block.low, block.high if block.any_spike else 0):
                if block.spikes[lane] == UNFINISHED:
                    finish_step(cohort, block, lane)
                if block.spikes[lane]:
                    neuron = cohort.first_neuron + first + lane
                    emit(m, launch, m.tables, neuron, now + k + 1, block.spikes[lane], turn, logged)
                    if cohort.remembered and block.spikes[lane] > 0 and not launch.mute:
                        remember(m, cohort, first + lane, now + k + 1, block.spikes[lane])
            if watched and not cohort.lag:
                sample(m, cohort, block, first, now + k + 1)


def update(m: Machine, launch: Launch, tile: i64, now: i64, steps: i64, turn: u32, logged: i64) -> None:
    scratch = m.scratch + tile * m.scratch_stride
    block, neuron = view(Block, scratch)[0], m.neuron_edges[tile]
    block.spikes = view(i32, scratch + BLOCK_FLOATS)
    while neuron < m.neuron_edges[tile + 1]:
        cohort = m.tables.cohorts[m.cohort_of[neuron]]
        index = neuron - cohort.first_neuron
        first = index - index % LANES
        count = min(min(first + LANES, cohort.count) - index, m.neuron_edges[tile + 1] - neuron)
        block.state = cohort.state + i64(first) * cohort.states
        block.constants = cohort.constants + first // LANES * cohort.constants_stride
        block.inputs, block.low, block.high = scratch + (BLOCK_FLOATS + LANES), index - first, index - first + count
        if steps or cohort.lag:
            update_block(m, launch, cohort, block, first, now, steps, turn, logged)
        neuron += count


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


def meet(m: Machine, meetings: i64) -> None:
    """Waits until every thread has come here this many times."""
    atomic_add(m.arrived, 0, 1)
    spins = 0
    while load_acquire(m.arrived) < meetings * m.tiles:
        spins += 1
        if spins > SPINS:
            give_way()


def run(tile: i64, m: Machine, launch: Launch) -> None:
    now, turn, logged, taken, meetings = launch.begin, u32(launch.turn), 0, 0, 0
    update_ticks, delivery_ticks = 0, 0
    while True:
        began, counted = clock(), m.counters[turn % 3]
        logged += u32(counted >> 32)
        if tile == 0:
            m.counters[(turn + 2) % 3] = 0
        due = sent_by(launch, taken, now)
        deliver(m, tile, m.events + turn % 2 * m.event_capacity, u32(counted), now)
        deliver(m, tile, launch.inbox + taken, due - taken, now)
        taken, turn, delivered = due, (turn + 1) % 6, clock()
        delivery_ticks += delivered - began

        steps = min(m.epoch, launch.end - now) if logged <= m.log_limit else 0
        if steps or (launch.settle and now == launch.end):
            update(m, launch, tile, now, steps, turn, logged)
        update_ticks += clock() - delivered
        if not steps:
            break
        now, meetings = now + steps, meetings + 1
        meet(m, meetings)
    if tile == 0:
        report = m.report[0]
        report.now, report.turn, report.logged = now, turn, logged
        report.update_ticks, report.delivery_ticks = update_ticks, delivery_ticks
