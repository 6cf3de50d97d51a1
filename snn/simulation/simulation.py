"""The `Simulation` that users hold."""

import signal
import sys
import warnings
from collections.abc import Callable
from os import PathLike
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from snn.comm.failure import abort_for
from snn.comm.stand_in import DryRun
from snn.comm.world import world_of
from snn.connectivity.reading import Connections, sorted_connections
from snn.description.network import COUNTS, SPIKES, Network, Recording
from snn.description.nodes import Nodes, Population
from snn.description.summary import fingerprint, summary
from snn.engine.neurons import ports_are_merged
from snn.engine.settings import changed_values, owner_of
from snn.errors import InputError, SnnError, suggest
from snn.grid import duration, milliseconds
from snn.models.model import Neuron
from snn.recording.memory import MemoryStore
from snn.recording.recorder import Recorder, Store
from snn.recording.results import SpikeCounts, Spikes, Trace
from snn.recording.stores import check_output, open_store
from snn.simulation import signals
from snn.simulation.figures import figures_of, sizes, spread_of_timers
from snn.simulation.loop import Loop
from snn.simulation.options import Options
from snn.simulation.rank import Rank


class Simulation:
    """Builds this rank's share of a network, and runs it.

    Every rank makes the simulation, and calls `run`, alike. Nothing else communicates. No option changes
    a spike; docs/interface.md describes each.
    """

    def __init__(
        self,
        network: Network,
        *,
        backend: str = "auto",
        exchange: str = "auto",
        memory_level: int = 2,
        output: str | PathLike[str] | None = None,
        overwrite: bool = False,
        dry_run: int | DryRun | None = None,
        kernel: str = "auto",
        weights: str = "auto",
        overlap: bool | None = None,
        threads: int | None = None,
        comm: Any = None,
    ) -> None:
        if not isinstance(network, Network):
            raise InputError(f"Simulation needs a Network, not {network!r:.80}.")
        dry_run = dry_run if dry_run is None or isinstance(dry_run, DryRun) else DryRun(dry_run)
        self._options = Options(backend, exchange, memory_level, kernel, weights, overlap, threads, dry_run)
        self._network, self._world = network._snapshot(), world_of(comm)
        if dry_run and self._world.size > 1:
            raise InputError(
                f"A dry run is one process, but this job has {self._world.size}. Start it without a launcher."
            )
        self._on_rank_zero("check the output", lambda: check_output(output, overwrite=overwrite, resuming=False))
        self._rank = self._build()
        self._store: Store = self._on_rank_zero(
            "open the output",
            lambda: open_store(self._network, output, overwrite=overwrite, resume_at=None, run=self.info),
        ) or MemoryStore(network.dt)
        self._loop = Loop(self._rank, Recorder(self._network._recordings, self._world, self._store))
        self._closed = False
        if backend == "auto" and self._world.rank == 0:
            print(f"snn: using the {self.backend} backend on {self._rank.device.name}", file=sys.stderr)
        if dry_run:
            print(
                f"snn: dry run of rank {dry_run.rank} of {dry_run.ranks}. Poisson spikes at {dry_run.rate:g} Hz "
                "stand in for the other ranks, so its activity is not a result.",
                file=sys.stderr,
            )

    def _on_rank_zero(self, intent: str, action: Callable[[], Any]) -> Any:
        """If the action raises an SnnError, so does every rank."""
        result = error = None
        try:
            result = action() if self._world.rank == 0 else None
        except SnnError as raised:
            error = raised
        if failure := self._world.check_in(intent, error)[0]:
            raise error or failure
        return result

    def _build(self) -> Rank:
        world, options = self._world, self._options
        if world.size > 1:
            shared = [summary(self._network._shared()), options.exchange, options.overlap]
            world.check_in(f"build the network with fingerprint {fingerprint(shared)}")
        try:
            rank = Rank(self._network, options, world)
        except BaseException as error:
            if world.size > 1 and not isinstance(error, SnnError):
                abort_for(error)
            world.check_in("finish building", (str(error), None, None))
            raise
        errors, places, self._figures = zip(
            *world.check_in("finish building", (None, rank.gpu_place, figures_of(rank))), strict=True
        )
        for number, message in enumerate(errors):
            if message is not None:
                raise SnnError(f"Rank {number} could not build its share: {message}")
        rank.join(list(places))
        return rank

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def close(self) -> None:
        """Frees the network's memory. Recordings, the digest and the figures stay readable."""
        if not self._closed:
            self._closed = True
            self._rank.close()
            self._store.close()

    # ---- Running ----

    def run(self, time: float, progress: Callable[[float], None] | None = None) -> None:
        """Advances by `time` ms, calling `progress` with the model time a few times a second.

        Ctrl-C stops all ranks at one step, keeps what was recorded, and raises KeyboardInterrupt.
        """
        self._check_open()
        end = self._loop.now + duration(time, self._network.dt, "Simulation.run: time")
        self._world.check_in(f"run up to {milliseconds(end, self._network.dt):.12g} ms")
        with signals.deferred([signal.SIGINT]) as caught:
            try:
                interrupted = self._loop.run(end, caught, lambda: progress(self.time) if progress else None)
                self._store.flush()
            except BaseException as error:
                if self._world.size > 1:  # the others are in the middle of an exchange
                    abort_for(error)
                self._figures = (figures_of(self._rank, self._loop.recording_seconds),)
                if self._rank.share and self._rank.share.stepper.now != self._loop.now:
                    self.close()
                raise
            self._figures = tuple(self._world.allgather(figures_of(self._rank, self._loop.recording_seconds)))
        if interrupted or (self._world.size == 1 and caught()):
            raise KeyboardInterrupt

    def set(self, nodes: Nodes, /, **values: Any) -> None:
        """Changes parameters or state. An array has one value for each of `nodes`, on whatever rank."""
        population, share = self._population(nodes), self._rank.share
        held, old = self._held(population)
        for name in values:
            self._check_parted(population, name)
        new = changed_values(old, held, nodes, values, self._network.seed, self._loop.now, self._network.dt)
        if population in self._rank.generators.histories:
            self._rank.generators.update(population, new, self._loop.now)
        if share and held:
            share.update(population, new)

    # ---- This rank's share ----

    def local_ids(self, nodes: Nodes) -> NDArray[np.int64]:
        """The ids, within their population, of those of `nodes` that are on this rank. Devices are on all."""
        share = self._share_of(self._network._own(nodes).population)
        return nodes.within(share)[1] + share.start

    def get(self, nodes: Nodes, name: str) -> Any:
        """A parameter or state variable, as an array with one value for each of `local_ids(nodes)`."""
        population = self._population(nodes)
        if name not in population.model.public:
            raise InputError(
                f"{owner_of(population)} has no parameter {name!r}. {suggest(name, population.model.public)}"
            )
        self._check_parted(population, name)
        held, values = self._held(population)
        places = nodes.within(held)[1]
        if isinstance(values[name], tuple):
            return [np.copy(values[name][place]) for place in places]
        return np.broadcast_to(values[name], len(held))[places]

    def connections(self, pre: Nodes, post: Nodes) -> Connections:
        """The synapses from `pre` to `post` whose target is on this rank."""
        self._population(pre), self._population(post)
        return self._rank.share.connections(pre, post) if self._rank.share else sorted_connections([])

    def _share_of(self, population: Population) -> range:
        if not issubclass(population.model, Neuron):
            return range(population.size)
        return self._rank.blueprint.placement.spreads[population].share(self.rank)

    def _held(self, population: Population) -> tuple[range, dict[str, Any]]:
        """This rank's nodes of a population, and their values."""
        held, share = self._share_of(population), self._rank.share
        if not issubclass(population.model, Neuron):
            return held, self._rank.generators.values(population)
        if share and held:
            return held, share.neurons[population].values()
        return held, {name: np.zeros(0) for name in population.model.public}

    def _check_parted(self, population: Population, name: str) -> None:
        model = population.model
        if issubclass(model, Neuron) and name in model.twin_states and self._rank.blueprint.inlets[population].merged:
            raise ports_are_merged(population, f"it has no {name} of its own")

    def _population(self, nodes: Nodes) -> Population:
        self._check_open()
        return self._network._own(nodes).population

    def _check_open(self) -> None:
        if self._closed:
            raise SnnError("This simulation is closed. Use it inside its with block, or make a new one.")

    # ---- Recordings, which are whole on rank 0 ----

    def spikes(self, nodes: Nodes) -> Spikes:
        """The recorded spikes of `nodes` so far."""
        return self._store.spikes(self._recording(nodes, SPIKES), nodes.indices)

    def trace(self, nodes: Nodes, variable: str = "V_m") -> Trace:
        """The recorded samples of a state variable so far."""
        if variable in (SPIKES, COUNTS):
            raise InputError(f"{variable!r} is not a trace. Use Simulation.spikes or Simulation.spike_counts.")
        return self._store.trace(self._recording(nodes, variable), nodes.indices)

    def spike_counts(self, nodes: Nodes) -> SpikeCounts:
        """How often each of `nodes` has fired, where "spike_count" is recorded."""
        return self._store.spike_counts(self._recording(nodes, COUNTS), nodes.indices)

    def _recording(self, nodes: Nodes, variable: str) -> Recording:
        population = self._network._own(nodes).population
        known = {r.variable: r for r in self._network._recordings if r.population is population}
        if variable not in known:
            raise InputError(
                f"{variable!r} of {population!r} was not recorded. Call Network.record before making the Simulation."
                + (f" {suggest(variable, known)}" if known.keys() - {SPIKES} else "")
            )
        if self._world.rank:
            warnings.warn("Recordings are on rank 0, so this is empty. Test sim.rank == 0 first.", stacklevel=3)
        return known[variable]

    # ---- Figures, which are the same on all ranks ----

    @property
    def rank(self) -> int:
        return self._rank.number

    @property
    def ranks(self) -> int:
        return self._rank.blueprint.placement.ranks

    @property
    def backend(self) -> str:
        return self._rank.device.backend

    @property
    def time(self) -> float:
        """The model time in ms."""
        return float(milliseconds(self._loop.now, self._network.dt))

    @property
    def digest(self) -> str:
        """A hash of every spike so far, recorded or not. It depends on the description and the seed alone."""
        total = int(self._rank.generators.digest[0]) + sum(figures.digest for figures in self._figures)
        return f"{total % 2**64:016x}"

    @property
    def spike_totals(self) -> dict[str, int]:
        """How many spikes each population of neurons has sent so far, recorded or not."""
        totals = dict.fromkeys((population.number for population in self._rank.blueprint.inlets), 0)
        for figures in self._figures:
            for number, count in figures.spikes.items():
                totals[number] += count
        populations = self._network.populations
        return {populations[number].name: count for number, count in totals.items()}

    @property
    def timers(self) -> dict[str, dict[str, float]]:
        """The "min", "mean" and "max" over ranks of the seconds spent so far in each phase."""
        return spread_of_timers(list(self._figures))

    @property
    def info(self) -> dict[str, Any]:
        """Sizes, memory and the choices that were made, under the keys of `snn run --json`."""
        rank, plan = self._rank, self._rank.blueprint
        dry_run = self._options.dry_run is not None
        return {
            "neurons": rank.layout.neurons if dry_run else sum(population.size for population in plan.inlets),
            **sizes(list(self._figures)),
            "ranks": self.ranks,
            "dry_run": dry_run,
            "backend": self.backend,
            "device": rank.device.name,
            "kernel": rank.strategy.kernel,
            "exchange": plan.routes.name,
            "exchange_interval_ms": plan.interval and float(milliseconds(plan.interval, self._network.dt)),
            "overlap": bool(plan.overlaps),
            "memory_level": self._options.memory_level,
        }
