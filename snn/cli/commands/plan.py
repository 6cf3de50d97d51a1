"""`snn plan`: the memory and the traffic of a job, before it is submitted."""

import contextlib
import json
import sys
from typing import Annotated

import typer

from snn.cli import networks
from snn.comm.stand_in import DryRun
from snn.planning import plan as planning


def plan(
    model: networks.Model,
    ranks: Annotated[int, typer.Option(help="Ranks of the job, each with a GPU.")] = 1,
    gpu_memory: Annotated[str | None, typer.Option(metavar="64GB", help="Also find the fewest ranks that fit.")] = None,
    scale: networks.Scale = None,
    seed: networks.Seed = None,
    drive: Annotated[str | None, typer.Option(help="The microcircuit's drive: poisson or dc.")] = None,
    plastic: Annotated[bool, typer.Option("--plastic", help="The balanced network with plastic synapses.")] = False,
    backend: Annotated[str, typer.Option(help="cuda, which needs no GPU here, or cpu.")] = "cuda",
    exchange: Annotated[str, typer.Option(help="auto, point-to-point or collective.")] = "auto",
    rate: Annotated[float, typer.Option(metavar="HZ", help="Mean firing rate, for the traffic.")] = DryRun.rate,
    threads: Annotated[int | None, typer.Option(help="Threads of each rank, on the cpu backend.")] = None,
    state: networks.State = None,
    data: networks.Data = None,
    neuron_scale: networks.NeuronScale = None,
    indegree_scale: networks.IndegreeScale = None,
    chi: networks.Chi = None,
    chi_i: networks.ChiI = None,
    areas: networks.Areas = None,
    absent_rate: networks.AbsentRate = None,
    min_area_delay: networks.MinAreaDelay = None,
    as_json: networks.Json = False,
) -> None:
    """Show each rank's memory and traffic at every memory level, with nothing allocated."""
    with contextlib.redirect_stdout(sys.stderr):  # what a user's script prints must not spoil the result
        network = networks.build(
            model, scale=scale, seed=seed, drive=drive, plastic=plastic or None, state=state, data=data,
            neuron_scale=neuron_scale, indegree_scale=indegree_scale, chi=chi, chi_i=chi_i, areas=areas,
            absent_rate=absent_rate, min_area_delay=min_area_delay,
        )  # fmt: skip
    result = planning.plan(
        network, ranks, gpu_memory=gpu_memory, backend=backend, exchange=exchange, rate=rate, threads=threads
    )
    print(json.dumps(result.as_dict()) if as_json else result)
