"""`snn run`: builds a network, runs it and reports its speed and rates."""

import contextlib
import json
import sys
from pathlib import Path
from time import perf_counter
from typing import Annotated, Any

import typer

from snn.cli import networks
from snn.cli.progress import progress
from snn.description.network import COUNTS, SPIKES, Network
from snn.errors import InputError, one_of
from snn.grid import duration
from snn.models.model import Neuron
from snn.simulation.simulation import Simulation


def run(
    model: networks.Model,
    scale: networks.Scale = None,
    time: Annotated[float, typer.Option(metavar="MS", help="Model time that is measured.")] = 1000.0,
    warmup: Annotated[float, typer.Option(metavar="MS", help="Model time before that.")] = 500.0,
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
    backend: Annotated[str, typer.Option(help="auto, cuda or cpu.")] = "auto",
    exchange: Annotated[str, typer.Option(help="auto, point-to-point or collective.")] = "auto",
    memory_level: Annotated[int, typer.Option(help="0 (least GPU memory) to 3 (fastest).")] = 2,
    kernel: Annotated[str, typer.Option(help="auto, tile, ring or queue.")] = "auto",
    threads: Annotated[int | None, typer.Option(help="CPU threads of each rank.")] = None,
    dry_run: Annotated[int | None, typer.Option(metavar="RANKS", help="Build and run one rank of this many.")] = None,
    output: Annotated[Path | None, typer.Option(metavar="FILE", help="Record into this HDF5 file.")] = None,
    record: Annotated[
        str, typer.Option(help="What --output holds if the network records nothing: spikes or spike_count.")
    ] = "spikes",
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace an existing output or checkpoint.")] = False,
    checkpoint: Annotated[
        Path | None, typer.Option(metavar="PATH", help="Save here at the end, and on SIGUSR1 or SIGTERM.")
    ] = None,
    checkpoint_every: Annotated[float | None, typer.Option(metavar="MS", help="Save this often too.")] = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on from the checkpoint, if there is one yet.")] = False,
    as_json: networks.Json = False,
) -> None:
    """Build a network, run it, and report its speed and firing rates."""
    with contextlib.redirect_stdout(sys.stderr):  # what a user's script prints must not spoil the result
        network = networks.build(
            model, scale=scale, seed=seed, plastic=plastic or None, drive=drive, state=state, data=data,
            neuron_scale=neuron_scale, indegree_scale=indegree_scale, chi=chi, chi_i=chi_i, areas=areas,
            absent_rate=absent_rate, min_area_delay=min_area_delay,
        )  # fmt: skip
    duration(time, network.dt, "--time", least=1)
    duration(warmup, network.dt, "--warmup")
    if resume and not checkpoint:
        raise InputError("--resume needs --checkpoint PATH.")
    one_of(record, (SPIKES, COUNTS), "kind of recording")
    if output and not network._recordings:
        for population in network.populations:
            if issubclass(population.model, Neuron):
                network.record(population, record, start=warmup)
    with Simulation(
        network,
        backend=backend,
        exchange=exchange,
        memory_level=memory_level,
        kernel=kernel,
        threads=threads,
        dry_run=dry_run,
        output=output,
        overwrite=overwrite,
        checkpoint=checkpoint,
        checkpoint_every=checkpoint_every,
        resume=checkpoint if resume and checkpoint and checkpoint.exists() else None,
    ) as sim:
        result = {"model": model} | measure(network, sim, warmup, time)
        if checkpoint:
            sim.save(checkpoint)
    if sim.rank == 0:
        print(json.dumps(result) if as_json else _text(result))


def measure(network: Network, sim: Simulation, warmup: float, time: float) -> dict[str, Any]:
    """Runs a simulation that was just built, and gives the object that `--json` prints.

    After a resume, the speed and the rates are those of what was left to run.
    """
    end = warmup + time
    with progress("warm-up", min(sim.time, warmup), warmup, sim.rank == 0) as show:
        sim.run(max(0.0, warmup - sim.time), show)
    before, began, time = sim.spike_totals, perf_counter(), max(0.0, round(end - sim.time, 9))
    with progress("run", end - time, end, sim.rank == 0) as show:
        sim.run(time, show)
    per_second = 1000 / time if time else 0.0
    wall, info = perf_counter() - began, sim.info
    spikes = {name: total - before[name] for name, total in sim.spike_totals.items()}
    sizes = {name: len(sim.local_ids(network[name]) if info["dry_run"] else network[name]) for name in spikes}
    return info | {
        "seed": network.seed,
        "warmup_ms": warmup,
        "time_ms": time,
        "compile_s": sim.timers["compile"]["max"],
        "build_s": sim.timers["build"]["max"],
        "real_time_factor": wall * per_second,
        "rate_hz": sum(spikes.values()) / max(1, sum(sizes.values())) * per_second,
        "rates_hz": {name: spikes[name] / size * per_second for name, size in sizes.items() if size},
        "digest": sim.digest,
        "timers_s": sim.timers,
    }


def _text(result: dict[str, Any]) -> str:
    rates, ranks = result["rates_hz"], result["ranks"]
    exchange = (
        f", {result['exchange']} exchange every {result['exchange_interval_ms']} ms"
        if result["exchange_interval_ms"]
        else ""
    )
    by_population = (
        f" ({', '.join(f'{name} {rate:.2f}' for name, rate in rates.items())})" if 1 < len(rates) <= 16 else ""
    )
    rows = {
        "network": f"{result['model']}: {result['neurons']:,} neurons, {result['synapses']:,} synapses"
        + " on this rank of a dry run; its activity is not a result" * result["dry_run"],
        "hardware": f"{ranks} rank{'s' * (ranks > 1)} on {result['device']} "
        f"({result['backend']}, {result['kernel']} kernel){exchange}",
        "memory": f"{result['device_bytes'] / 1e6:,.0f} MB on the device and {result['host_bytes'] / 1e6:,.0f} MB on "
        f"the host, {result['images']:,} images (fullest rank, level {result['memory_level']})",
        "build": f"{result['build_s']:.2f} s, after {result['compile_s']:.2f} s to compile or load kernels",
        "real-time factor": f"{result['real_time_factor']:.3g}",
        "rate": f"{result['rate_hz']:.2f} Hz{by_population}",
        "digest": result["digest"],
    }
    return "\n".join(f"{label:<18}{value}" for label, value in rows.items())
