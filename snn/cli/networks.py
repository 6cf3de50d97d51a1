"""The networks that commands work on: a reference model by name, or a function in a user's script."""

import functools
import importlib.util
import inspect
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from snn.description.network import Network
from snn.errors import InputError, one_of, suggest
from snn.models import networks

BUILDERS: dict[str, Callable[..., Network]] = {
    "balanced": networks.balanced,
    "microcircuit": networks.microcircuit,
    "multi-area": networks.multi_area,
}

Model = Annotated[
    str, typer.Argument(help=f"{', '.join(BUILDERS)}, or script.py:function for a function that gives a Network.")
]
Scale = Annotated[float | None, typer.Option(help="Size of the whole network; 1 by default.")]
Seed = Annotated[int | None, typer.Option(help="Seed of the network; 1 by default.")]
_multi_area = functools.partial(typer.Option, rich_help_panel="Multi-area model")
State = Annotated[str | None, _multi_area(help="ground (the default) or metastable.")]
Data = Annotated[Path | None, _multi_area(metavar="DIR", help="A checkout of its data, in place of a download.")]
NeuronScale = Annotated[float | None, _multi_area(help="Scales population sizes alone, in place of --scale.")]
IndegreeScale = Annotated[float | None, _multi_area(help="Scales in-degrees alone, in place of --scale.")]
Chi = Annotated[float | None, _multi_area(help="Factor on weights between areas, in place of the state's.")]
ChiI = Annotated[float | None, _multi_area(help="Further factor on those onto inhibitory neurons.")]
Areas = Annotated[str | None, _multi_area(metavar="V1,V2", help="Build only these; Poisson input replaces the rest.")]
AbsentRate = Annotated[float | None, _multi_area(metavar="HZ", help="Rate of the neurons that --areas leaves out.")]
MinAreaDelay = Annotated[
    float | None, _multi_area(metavar="MS", help="Least delay between areas. Above 0.1, it changes the model.")
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object on standard output.")]


def builder_of(model: str) -> Callable[..., Network]:
    file, colon, name = model.rpartition(":")
    if not colon:
        if model.endswith(".py"):
            raise InputError(f"Name the function in {model} that gives the network, as in {model}:build.")
        return BUILDERS[one_of(model, BUILDERS, "model")]
    path = Path(file)
    specification = importlib.util.spec_from_file_location("snn_user_script", path) if path.is_file() else None
    if not specification or not specification.loader:
        raise InputError(f"{file!r} is not a Python script. Give its path, as in examples/brunel.py:build.")
    module = sys.modules[specification.name] = importlib.util.module_from_spec(specification)
    sys.path.insert(0, str(path.resolve().parent))  # as when Python runs the script
    specification.loader.exec_module(module)
    functions: dict[str, Callable[..., Network]] = dict(inspect.getmembers(module, inspect.isfunction))
    if name not in functions:
        raise InputError(f"{file} has no function {name!r}. {suggest(name, functions)}")
    return functions[name]


def build(model: str, **options: Any) -> Network:
    """Calls the builder with the options that were given, which are those that are not None."""
    builder, given = builder_of(model), {name: value for name, value in options.items() if value is not None}
    signature = inspect.signature(builder)
    try:
        signature.bind(**given)
    except TypeError as error:
        flags = ", ".join(f"--{name.replace('_', '-')}" for name in given) or "no options"
        raise InputError(
            f"{model} cannot be built with {flags}: {error}. It takes {', '.join(signature.parameters) or 'nothing'}."
        ) from None
    network = builder(**given)
    if not isinstance(network, Network):
        raise InputError(f"{model} gave {network!r:.80}. It must return an snn.Network.")
    return network
