"""`snn.validate`: the same network in NEST and in snn, over several seeds."""

import contextlib
import dataclasses
import sys
import zipfile
from collections.abc import Iterator, Mapping, Sequence
from os import PathLike
from pathlib import Path
from time import perf_counter
from typing import Any

from matplotlib.backend_bases import FigureCanvasBase

from snn.backends.choice import choose_device
from snn.comm.world import World, world_of
from snn.description.network import Network
from snn.errors import InputError, one_of, real, whole
from snn.grid import duration
from snn.models.model import Neuron
from snn.planning.options import Options
from snn.recording.stores import checked_path
from snn.validation.compare import FEWEST_NEURONS, compare
from snn.validation.figure import figure_of
from snn.validation.nest_network import import_nest
from snn.validation.outcome import Validation
from snn.validation.profile import STATISTICS, profile_of
from snn.validation.reference import Reference, identity, read_reference
from snn.validation.runs import reseeded, run_nest, run_snn
from snn.validation.spike_files import read_run, runs_in

WARMUP, TIME, SEEDS = 500.0, 1000.0, 5
MOST_SEEDS = 1000

File = str | PathLike[str]


def validate(
    network: Network,
    *,
    seeds: int = SEEDS,
    time: float | None = None,
    warmup: float | None = None,
    populations: Sequence[str] | None = None,
    reference: File | Sequence[File] | None = None,
    first_ids: Mapping[str, int] | None = None,
    save_reference: File | None = None,
    figure: File | None = None,
    overwrite: bool = False,
    tolerance: float = 0.01,
    quiet: bool = False,
    **options: Any,
) -> Validation:
    """Compares each population's rates, CVs and correlations with NEST's, and prints a table unless `quiet`.

    Each simulator runs `seeds` times, for `warmup` and then `time` ms: 500 and 1000, or those of a saved
    `reference`. With a reference, which may also be NEST's spike files, NEST is not needed; without one, its
    kernel is reset. `options` go to `Simulation`. docs/validation.md has the method.
    """
    sizes, world = _sizes(network, populations), world_of(options.get("comm"))
    seeds, tolerance = whole(seeds, "seeds", least=1, most=MOST_SEEDS), real(tolerance, "tolerance", least=0)
    options = _checked_options(options, world)
    picture = figure and world.rank == 0 and _checked_figure(figure, overwrite)
    if reference is None:
        _check_enough(seeds, seeds)
    theirs = nest_side(
        network, seeds=seeds, time=time, warmup=warmup, populations=populations, reference=reference,
        first_ids=first_ids, save_reference=save_reference, overwrite=overwrite, quiet=quiet,
        threads=options.get("threads"), world=world,
    )  # fmt: skip
    _check_enough(len(theirs.runs), seeds)
    ours: list[Any] = []
    for number in range(seeds):
        with _announced(f"snn run {number + 1} of {seeds}", quiet or world.rank > 0):
            run = run_snn(reseeded(network, number), list(sizes), theirs.warmup, theirs.time, **options)
        ours.append(world.check_in("share a run's statistics", run)[0])
    comparisons = compare(theirs.runs, ours, sizes, theirs.time, tolerance)
    validation = Validation(comparisons, theirs.source, len(theirs.runs), seeds, theirs.warmup, theirs.time, [])
    validation.notes.extend(_notes(validation, theirs, network))
    if world.rank == 0 and not quiet:
        print(validation)
    if picture:
        figure_of(validation).savefig(picture)
    return validation


def nest_side(
    network: Network,
    *,
    seeds: int,
    time: float | None,
    warmup: float | None,
    populations: Sequence[str] | None,
    reference: File | Sequence[File] | None,
    first_ids: Mapping[str, int] | None,
    save_reference: File | None,
    overwrite: bool,
    quiet: bool,
    threads: int | None,
    world: World,
) -> Reference:
    """Runs NEST or reads what it gave, and saves that if asked to."""
    sizes, start, span = (
        _sizes(network, populations),
        WARMUP if warmup is None else warmup,
        TIME if time is None else time,
    )
    duration(start, network.dt, "warmup"), duration(span, network.dt, "time", least=1)
    start, span = float(start), float(span)
    keeps = save_reference is not None and world.rank == 0
    saved = checked_path(save_reference, may_exist=overwrite, what="reference") if keeps else None
    if reference is not None:
        paths = [Path(path) for path in ([reference] if isinstance(reference, str | PathLike) else reference)]
        parts = []
        for path in paths:
            if path.suffix == ".npz" or zipfile.is_zipfile(path):
                parts.append(read_reference(path, sizes, start, time))
                continue
            spikes = (read_run(files, network, list(sizes), first_ids, start, start + span) for files in runs_in(path))
            parts.append(Reference("NEST's spike files", sizes, start, span, None, [*map(profile_of, spikes)]))
        result = _joined(parts, warmup, time)
    elif world.size > 1:
        raise InputError(
            "On several ranks, validation needs a saved reference. Make it in a single process, with "
            "`snn validate --nest-only --save-reference FILE`, and pass --reference FILE here."
        )
    else:
        nest, runs = import_nest(), []
        for number in range(whole(seeds, "seeds", least=1, most=MOST_SEEDS)):
            with _announced(f"NEST run {number + 1} of {seeds}", quiet):
                runs.append(run_nest(nest, reseeded(network, number), list(sizes), start, span, threads or world.cores))
        result = Reference(f"NEST {nest.__version__}", sizes, start, span, identity(network), runs)
    if saved:
        result.save(saved)
    return result


def _joined(parts: list[Reference], warmup: float | None, time: float | None) -> Reference:
    if not parts:
        raise InputError("The list of references is empty. Name a file or a folder, or leave it out to run NEST.")
    wanted = parts[0].warmup if warmup is None else warmup, parts[0].time if time is None else time
    for part in parts:
        if (part.warmup, part.time) != wanted:
            raise InputError(
                f"A reference has warmup {part.warmup:g} and time {part.time:g} ms, not {wanted[0]:g} and "
                f"{wanted[1]:g}. The statistics depend on both, so use the same."
            )
    seen = [{run.quantiles.tobytes() for run in part.runs} for part in parts]
    if len(set().union(*seen)) < sum(map(len, seen)):
        raise InputError("Two references hold the same run, which would understate NEST's spread. Use other seeds.")
    return dataclasses.replace(parts[0], runs=[run for part in parts for run in part.runs])


def _sizes(network: Network, populations: Sequence[str] | None) -> dict[str, int]:
    if not isinstance(network, Network):
        raise InputError(f"Validation needs a Network, not {network!r:.80}.")
    sizes = {p.name: p.size for p in network.populations if issubclass(p.model, Neuron)}
    if not sizes:
        raise InputError("The network has no neurons, so there is nothing to validate.")
    names = [populations] if isinstance(populations, str) else populations or sizes
    return {name: sizes[one_of(name, sizes, "population of neurons")] for name in names}


def _checked_options(options: dict[str, Any], world: World) -> dict[str, Any]:
    """NEST may run for hours before the first `Simulation` would refuse them."""
    known = [field.name for field in dataclasses.fields(Options) if field.name != "dry_run"]
    for name in options:
        one_of(name, [*known, "comm"], "option of validate")
    checked = Options(**{name: value for name, value in options.items() if name != "comm"})
    device = choose_device(checked.backend, world.local_rank, 1)
    device.close()
    return options | {"backend": device.backend}


def _checked_figure(figure: File, overwrite: bool) -> Path:
    path = checked_path(figure, may_exist=overwrite, what="figure")
    one_of(path.suffix.lower(), [f".{kind}" for kind in FigureCanvasBase.get_supported_filetypes()], "kind of figure")
    return path


def _check_enough(nest_runs: int, snn_runs: int) -> None:
    if nest_runs + snn_runs < 4:
        raise InputError(
            f"{nest_runs} + {snn_runs} runs of NEST and snn are too few to tell how much seeds matter. "
            f"Raise seeds (--seeds) for at least 4 in all; {SEEDS} of each are advised."
        )


def _notes(validation: Validation, reference: Reference, network: Network) -> Iterator[str]:
    if reference.network not in (None, identity(network)):
        yield "The reference was made from a network with other parameters or projections."
    if validation.nest_runs == 1:
        yield "NEST ran only once, so the limits come from the spread of snn's runs."
    if validation.nest_runs + validation.snn_runs < 8:
        yield f"With so few runs the limits are wide, and only a large fault shows. {SEEDS} of each are advised."
    if not any(rate for pair in validation.rates.values() for rate in pair):
        yield "No neuron fired in either simulator, so this says little."
    elif missing := len(STATISTICS) * len(validation.rates) - sum(bool(c.population) for c in validation.comparisons):
        yield f"{missing} distributions were left out, since fewer than {FEWEST_NEURONS} neurons fired often enough."


@contextlib.contextmanager
def _announced(what: str, quiet: bool) -> Iterator[None]:
    began = perf_counter()
    yield
    if not quiet:
        print(f"{what} took {perf_counter() - began:.1f} s", file=sys.stderr)
