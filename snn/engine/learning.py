"""Portable code for plastic synapses, which both step loops call.

A row's events are listed in the order of their steps, and one owner applies them in that order.
"""

from collections.abc import Callable, Iterator
from typing import Any

from snn.connectivity.synapses import Event, Family, cell_of, delay_of, in_units
from snn.engine.records import Cohort, Machine, RowState, Rule
from snn.memo import memo
from snn.models.plastic import Plastic
from snn.models.synapse import SYNAPSES
from snn.portable.language import Array, Cell, Slot, atomic_add, f32, i32, i64, local, named, u32
from snn.portable.maths import exp

MODELS = tuple(SYNAPSES.values())
ROW_STATES = 2
FORGOTTEN = 24.0  # time constants after which a presynaptic trace counts as 0; it is then under 4e-11 of its peak
SMALLEST = 2.0**-60  # as for neurons, anything smaller is 0


class RuleNames:
    """A rule's values are the row's state, then the parameters and the constants derived from them."""

    def __init__(self, model: type[Plastic]) -> None:
        defaults = model({name: quantity.default for name, quantity in model.quantities.items()})
        defaults.prepare(0.1)
        states = model.having("state")
        self.model = model
        self.names = (*states, *[""] * (ROW_STATES - len(states)), *(n for n in vars(defaults) if n not in states))

    def __iter__(self) -> Iterator[str]:
        return iter(self.names)

    def find(self, name: str, writing: bool, after: type | None) -> Any:
        return Slot(self.names.index(name)) if name in self.names else getattr(self.model, name)


@memo
def names_of(model: type[Plastic]) -> RuleNames:
    return RuleNames(model)


VALUES = max(len(names_of(model).names) for model in MODELS)
PASS, POTENTIATE, DEPRESS = range(3)


def _dispatch(number: int) -> Callable[[int, int, Array[f32], float, float], float]:
    """A function that calls a method of the model with a given number, among those from `number` on."""
    names, is_last = names_of(MODELS[number]), number + 1 == len(MODELS)
    others: Any = None if is_last else _dispatch(number + 1)

    def apply(model: i32, method: i32, values: Array[f32], first: f32, second: f32) -> f32:
        if not is_last:
            if model != number:
                return f32(others(model, method, values, first, second))
        synapse = named(values, names)
        if method == PASS:
            return f32(synapse.pass_spike(first, second != 0))
        return f32(synapse.potentiate(first, second) if method == POTENTIATE else synapse.depress(first, second))

    return apply


apply = _dispatch(0)


def flushed(value: f32) -> f32:
    return 0.0 if abs(value) < SMALLEST else value


def step_of(event: Event, now: i64) -> i64:
    return now + i32(event.step - u32(now))


def pass_row(rule: Rule, row: RowState, step: i64, multiplicity: u32) -> tuple[i64, f32, f32]:
    """Takes a spike through its row's state. Gives the last one's step and trace, and a factor on the weights."""
    values = local(f32, VALUES)
    for k in range(VALUES):
        values[k] = rule.values[k]
    if row.last:
        values[0], values[1] = row.first, row.second
    previous, trace, factor = row.last, values[0], 0.0
    for _ in range(multiplicity):
        factor += flushed(apply(rule.model, PASS, values, f32(step - row.last), f32(row.last == 0)))
        values[0], values[1] = flushed(values[0]), flushed(values[1])
        row.last = step
    row.first, row.second = values[0], values[1]
    return previous, trace, factor


def potentiated(
    m: Machine, rule: Rule, cell: u32, weight: f32, since: i64, arrival: i64, trace: f32
) -> tuple[f32, i32]:
    """Pairs the last presynaptic spike with the target's spikes after `since` up to `arrival`.

    Also gives the target's last spike before `arrival`, or -1.
    """
    history, oldest, before = m.history, i32(-1), i32(-1)
    at, floor = m.latest[cell], min(since, arrival - 1) if trace > 0 else arrival - 1
    while at >= 0 and history[at].step > floor:
        before = at if before < 0 and history[at].step < arrival else before
        oldest, at = at, history[at].previous
    while trace > 0 and oldest >= 0 and history[oldest].step <= min(arrival, since + rule.memory):
        left = trace * exp(-f32(history[oldest].step - since) * rule.fading)
        for _ in range(history[oldest].count if history[oldest].step > since else 0):
            weight = flushed(apply(rule.model, POTENTIATE, rule.values, weight, flushed(left)))
        oldest = history[oldest].next
    return weight, before if before >= 0 else at


def transmit(
    m: Machine,
    family: Family,
    rule: Rule,
    index: i64,
    step: i64,
    multiplicity: u32,
    previous: i64,
    trace: f32,
    factor: f32,
) -> Cell:
    """Updates one synapse for a spike, as NEST does, and gives what it adds to its cell."""
    weight, total = m.synapses.weights[index], Cell(0)
    if not rule.learns:
        total = in_units(weight * factor, family.scale)
    else:
        word = m.synapses.words[index]
        cell, delay, post_trace = cell_of(m.synapses, word), i64(delay_of(m.synapses, word)), 0.0
        weight, before = potentiated(m, rule, cell, weight, previous - delay, step - delay, trace)
        if before >= 0:
            spike = m.history[before]
            post_trace = flushed(spike.trace * exp(-f32(step - delay - spike.step) * m.fadings[cell]))
        for _ in range(multiplicity):
            weight = flushed(apply(rule.model, DEPRESS, rule.values, weight, post_trace))
            total += in_units(weight, family.scale)
        m.synapses.weights[index] = weight
        if not abs(weight) <= rule.limit:
            m.report[0].runaway = family.first_source + 1
    return total if family.scale else Cell(family.amount) * Cell(multiplicity)


def remember(m: Machine, cohort: Cohort, index: u32, step: i64, spikes: u32) -> None:
    """Adds a neuron's spike to the history that the plastic synapses onto it read."""
    cell, place = cohort.first_cell + index * u32(cohort.cells), i32(atomic_add(m.history_count, 0, 1))
    spike, last = m.history[place], m.latest[cell]
    spike.step, spike.count, spike.trace, spike.cell, spike.previous, spike.next = step, spikes, spikes, cell, last, -1
    if last >= 0:
        spike.trace += m.history[last].trace * exp(-f32(step - m.history[last].step) * m.fadings[cell])
        m.history[last].next = place
    for port in range(cohort.cells):
        m.latest[cell + port] = place
