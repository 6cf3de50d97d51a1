"""`snn validate`: compares a network's firing statistics with NEST's."""

import contextlib
import itertools
import json
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from snn.cli import networks
from snn.comm.world import world_of
from snn.errors import InputError

MISMATCH = 3  # the exit status; 1 is an error, and 2 a wrong command line


def validate(
    model: networks.Model,
    scale: networks.Scale = None,
    time: Annotated[float | None, typer.Option(metavar="MS", help="Model time compared; 1000 by default.")] = None,
    warmup: Annotated[float | None, typer.Option(metavar="MS", help="Model time before that; 500 by default.")] = None,
    seeds: Annotated[int, typer.Option(help="Runs of each simulator, with seeds from --seed up.")] = 5,
    seed: networks.Seed = None,
    plastic: Annotated[bool, typer.Option("--plastic", help="Let the balanced network learn by STDP.")] = False,
    drive: Annotated[str | None, typer.Option(help="The microcircuit's drive: poisson or dc.")] = None,
    state: networks.State = None,
    data: networks.Data = None,
    neuron_scale: networks.NeuronScale = None,
    indegree_scale: networks.IndegreeScale = None,
    chi: networks.Chi = None,
    chi_i: networks.ChiI = None,
    areas: networks.Areas = None,
    absent_rate: networks.AbsentRate = None,
    min_area_delay: networks.MinAreaDelay = None,
    population: Annotated[list[str] | None, typer.Option(metavar="NAME", help="Compare only this; repeatable.")] = None,
    reference: Annotated[
        list[Path] | None,
        typer.Option(help="In NEST's place: a saved reference, or a folder of spike files; repeatable."),
    ] = None,
    first_id: Annotated[
        list[str] | None, typer.Option(metavar="NAME=ID", help="A population's first id in those files; repeatable.")
    ] = None,
    save_reference: Annotated[Path | None, typer.Option(metavar="FILE", help="Keep NEST's side in this file.")] = None,
    nest_only: Annotated[bool, typer.Option("--nest-only", help="Stop once the reference is saved.")] = False,
    figure: Annotated[
        Path | None, typer.Option(metavar="FILE", help="By default validation.png, or the next free number.")
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing figure or reference.")] = False,
    tolerance: Annotated[float, typer.Option(help="Relative differences below this always pass.")] = 0.01,
    backend: Annotated[str, typer.Option(help="auto, cuda or cpu.")] = "auto",
    exchange: Annotated[str, typer.Option(help="auto, point-to-point or collective.")] = "auto",
    memory_level: Annotated[int, typer.Option(help="0 (least GPU memory) to 3 (fastest).")] = 2,
    threads: Annotated[int | None, typer.Option(help="CPU threads of NEST, and of each rank.")] = None,
    as_json: networks.Json = False,
) -> None:
    """Run a network in NEST and in snn, and compare their firing statistics. A mismatch exits with status 3."""
    from snn.validation import validate as validation

    if nest_only and not save_reference:
        raise InputError("--nest-only would keep nothing. Add --save-reference FILE.")
    shared: dict[str, Any] = {
        "seeds": seeds, "time": time, "warmup": warmup, "populations": population, "reference": reference or None,
        "first_ids": dict(map(_name_and_id, first_id or ())), "save_reference": save_reference,
        "overwrite": overwrite, "quiet": False, "threads": threads,
    }  # fmt: skip
    with contextlib.redirect_stdout(sys.stderr):  # what a user's script prints must not spoil the result
        network = networks.build(
            model, scale=scale, seed=seed, plastic=plastic or None, drive=drive, state=state, data=data,
            neuron_scale=neuron_scale, indegree_scale=indegree_scale, chi=chi, chi_i=chi_i, areas=areas,
            absent_rate=absent_rate, min_area_delay=min_area_delay,
        )  # fmt: skip
    world = world_of()
    if nest_only:
        runs = len(validation.nest_side(network, world=world, **shared).runs)
        saved = {"reference": str(save_reference), "nest_runs": runs}
        return print(json.dumps(saved) if as_json else f"Saved {runs} runs of NEST in {save_reference}.")
    names = (Path(f"validation-{number}.png" if number > 1 else "validation.png") for number in itertools.count(1))
    figure = figure or next(name for name in names if overwrite or not name.exists())
    with contextlib.redirect_stdout(sys.stderr if as_json else sys.stdout):
        result = validation.validate(
            network, figure=figure, tolerance=tolerance, backend=backend, exchange=exchange,
            memory_level=memory_level, **shared,
        )  # fmt: skip
    if world.rank == 0:
        print(json.dumps(result.to_dict() | {"figure": str(figure)}) if as_json else f"The figure is in {figure}.")
        raise typer.Exit(0 if result else MISMATCH)


def _name_and_id(text: str) -> tuple[str, int]:
    name, _, number = text.rpartition("=")
    if not name or not number.strip().isdecimal():
        raise InputError(f"--first-id {text!r} must be a name and a whole number, as in E=1.")
    return name, int(number)
