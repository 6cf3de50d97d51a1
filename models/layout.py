"""Where a neuron model's values lie in the array that its compiled functions work on."""

import ast
import inspect
from typing import Any

from snn.memo import memo
from snn.models.model import Neuron
from snn.portable.language import Array, f32, i32, named
from snn.portable.translate import syntax_of

# Anything smaller is taken as zero after each step. No product then becomes denormal, which GPUs
# would flush and CPUs would be slow on.
NEGLIGIBLE = 2.0**-60


class Layout:
    """The array holds the state, then the constants, then the ports, then the generators' current."""

    def __init__(self, model: type[Neuron]) -> None:
        self.model, self.states, self.ports = model, model.having("state"), model.having("port")
        inputs = (*self.ports, "I_stim")
        defaults = model({name: quantity.default for name, quantity in model.quantities.items()})
        defaults.prepare(0.1)
        used = dict.fromkeys(self._attributes("receive") + self._attributes("step"))
        self.constants = tuple(n for n in used if n in vars(defaults) and n not in (*self.states, *inputs))
        self.names = (*self.states, *self.constants, *inputs)
        self.receive, self.step = _entries(self)

    def slot(self, name: str) -> int | None:
        return self.names.index(name) if name in self.names else None

    def method(self, name: str) -> Any:
        function = getattr(self.model, name, None)
        return function if inspect.isfunction(function) else None

    def _attributes(self, method: str) -> list[str]:
        """The attributes that a method and those that it calls use."""
        names = [node.attr for node in ast.walk(syntax_of(self.method(method))) if isinstance(node, ast.Attribute)]
        return names + [
            inner for name in names if name != method and self.method(name) for inner in self._attributes(name)
        ]


def _entries(layout: Layout) -> tuple[Any, Any]:
    states = len(layout.states)

    def flush(values: Array[f32]) -> None:
        for index in range(states):
            values[index] = 0.0 if abs(values[index]) < NEGLIGIBLE else values[index]

    def receive_input(values: Array[f32]) -> None:
        named(values, layout).receive()

    def take_step(values: Array[f32]) -> i32:
        spikes = i32(named(values, layout).step())
        flush(values)
        return spikes

    return receive_input, take_step


@memo
def layout_of(model: type[Neuron]) -> Layout:
    return Layout(model)
