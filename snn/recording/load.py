"""Reads a recording file."""

import contextlib
import json
import math
import os
from collections.abc import Iterator
from os import PathLike
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from snn.description.network import COUNTS, SPIKES
from snn.description.nodes import Indices, Nodes, among, as_array
from snn.errors import InputError, SnnError, one_of, real, suggest
from snn.grid import milliseconds
from snn.recording import sonata
from snn.recording.journal import JournaledFile
from snn.recording.results import SpikeCounts, Spikes, Trace, common, optional

BLOCK = 1 << 22  # entries that are read at a time


def load(path: str | PathLike[str]) -> "Results":
    """Opens the file that `Simulation(output=)` wrote. Recordings are read only when they are asked for."""
    if not isinstance(path, str | PathLike):
        raise InputError(f"snn.load needs the path of a file, not {path!r:.80}.")
    return Results(Path(os.path.abspath(os.path.expanduser(path))))


class Results:
    """The recordings in a file, which is not held open.

    A population is given by its name, or as the network's own object or a part of it. `ids`, `start` and
    `stop` (ms) narrow down what is read, to the times with start < t <= stop.
    """

    def __init__(self, path: Path, file_id: str | None = None) -> None:
        self.path, self._id = path, file_id
        with self._open() as file:
            self._id = file.attrs["id"]
            self._begin, self._end = map(int, file["snn/steps"])
            self.description: dict[str, Any] = json.loads(file["snn/description"][()])
            self.runs: list[dict[str, Any]] = [json.loads(run) for run in file["snn/runs"]]  # one for each (re)start
        self.dt: float = self.description["dt"]
        self.seed: int = self.description["seed"]
        self.sizes: dict[str, int] = {p["name"]: p["size"] for p in self.description["populations"]}
        self._recordings = {(r["population"], r["variable"]): r for r in self.description["recordings"]}

    def __repr__(self) -> str:
        return f"<Results in {self.path}: {len(self._recordings)} recordings up to {self._end * self.dt:.12g} ms>"

    @property
    def recorded(self) -> dict[str, list[str]]:
        """The variables of each population that has any."""
        variables: dict[str, list[str]] = {name: [] for name in self.sizes}
        for name, variable in self._recordings:
            variables[name].append(variable)
        return {name: its for name, its in variables.items() if its}

    def spikes(self, population: str | Nodes, *, ids: Any = None, start: float = 0.0, stop: float = math.inf) -> Spikes:
        recording, wanted = self._find(population, SPIKES, ids)
        begin, end = self._window(recording, start, stop)
        with self._group(recording) as group:
            recorded = group["recorded_ids"][()] if "recorded_ids" in group else range(*group["recorded_range"][()])
            neurons = common(recorded, wanted)
            stamps, senders = group["timestamps"], group["node_ids"]
            first, last = (sonata.spikes_up_to(stamps, step, self.dt) for step in (begin, end))
            if len(neurons) == len(recorded):
                times, found = stamps[first:last], senders[first:last].view(np.int64)
            else:
                parts = [(np.zeros(0), np.zeros(0, np.int64))]
                for block in _blocks(first, last, BLOCK):
                    kept = among(its := senders[block].view(np.int64), neurons)
                    parts.append((stamps[block][kept], its[kept]))
                times, found = map(np.concatenate, zip(*parts, strict=True))
        return Spikes(times, found, neurons, *milliseconds([begin, end], self.dt).tolist())

    def trace(
        self, population: str | Nodes, variable: str = "V_m", *,
        ids: Any = None, start: float = 0.0, stop: float = math.inf,
    ) -> Trace:  # fmt: skip
        if variable in (SPIKES, COUNTS):
            raise InputError(f"{variable!r} is not a trace. Use spikes or spike_counts.")
        recording, wanted = self._find(population, variable, ids)
        interval = recording["interval"]
        steps = sonata.sample_range(*self._window(recording, start, stop), interval)
        skipped = steps.start // interval - max(self._begin, recording["start"]) // interval - 1
        with self._group(recording) as group:
            recorded, data = group["mapping/node_ids"][()].view(np.int64), group["data"]
            columns = np.flatnonzero(among(recorded, wanted))
            values = np.empty((len(steps), len(columns)), np.float32)
            for rows in _blocks(0, len(steps), BLOCK // len(recorded) + 1) if len(columns) else ():
                table = data[skipped + rows.start : skipped + rows.stop, columns[0] : columns[-1] + 1]
                values[rows] = table[:, columns - columns[0]]
            unit = data.attrs["units"]
        spacing = float(milliseconds(interval, self.dt))
        return Trace(milliseconds(as_array(steps), self.dt), recorded[columns], values, variable, unit, spacing)

    def spike_counts(self, population: str | Nodes, *, ids: Any = None) -> SpikeCounts:
        recording, wanted = self._find(population, COUNTS, ids)
        with self._group(recording) as group:
            kept = among(recorded := group["node_ids"][()].view(np.int64), wanted)
            window = milliseconds([recording["start"], group["until"][()]], self.dt).tolist()
            return SpikeCounts(recorded[kept], group["counts"][()][kept], *window)

    def to_pandas(self) -> Any:
        """All spikes, as a table with the columns `population`, `time` and `id`."""
        pandas, names = optional("pandas"), [name for name, variable in self._recordings if variable == SPIKES]
        tables = [self.spikes(name).to_pandas() for name in names]
        table = pandas.concat(tables, ignore_index=True) if tables else pandas.DataFrame(columns=["time", "id"])
        codes = np.repeat(np.arange(len(names)), np.array([len(part) for part in tables], int))
        table.insert(0, "population", pandas.Categorical.from_codes(codes, names))
        return table

    def to_neo(self) -> Any:
        """All spikes and traces, as a `neo.Block` of one segment. Each is annotated with its `population`."""
        neo = optional("neo")
        block, segment = neo.Block(file_origin=str(self.path), seed=self.seed, dt=self.dt), neo.Segment()
        for name, variable in self._recordings:
            if variable == SPIKES:
                segment.spiketrains.extend(self.spikes(name).to_neo(population=name))
            elif variable != COUNTS:
                segment.analogsignals.append(self.trace(name, variable).to_neo(population=name))
        block.segments.append(segment)
        return block

    def _find(self, population: str | Nodes, variable: str, ids: Any) -> tuple[dict[str, Any], Indices]:
        name = population.population.name if isinstance(population, Nodes) else population
        size = self.sizes[one_of(name, self.sizes, "population")]
        if not isinstance(variable, str) or (name, variable) not in self._recordings:
            known = self.recorded.get(name, [])
            raise InputError(f"{self.path} holds no {variable!r} of population {name!r}. {suggest(variable, known)}")
        wanted = population.indices if isinstance(population, Nodes) else range(size)
        if ids is not None:
            listed: NDArray[Any] = np.atleast_1d(ids)
            if listed.size and (listed.dtype.kind not in "iu" or listed.min() < 0 or listed.max() >= size):
                raise InputError(f"ids of population {name!r} are whole numbers from 0 to {size - 1}, not {ids!r:.80}.")
            wanted = common(np.unique(listed).astype(np.int64), wanted)
        return self._recordings[name, variable], wanted

    def _window(self, recording: dict[str, Any], start: float, stop: float) -> tuple[int, int]:
        """The part of a span in ms that was recorded, in steps."""
        start = real(start, "start")
        stop = stop if stop == math.inf else real(stop, "stop", least=start)
        first, last = (math.floor(min(max(time / self.dt, 0) + 1e-6, self._end)) for time in (start, stop))
        first = min(max(first, self._begin, recording["start"]), recording["stop"])
        return first, max(first, min(last, recording["stop"]))

    @contextlib.contextmanager
    def _group(self, recording: dict[str, Any]) -> Iterator[h5py.Group]:
        with self._open() as file:
            yield file[sonata.place_of(recording["population"], recording["variable"])]

    @contextlib.contextmanager
    def _open(self) -> Iterator[h5py.File]:
        try:
            with JournaledFile(self.path, "rb") as journal, h5py.File(journal, "r") as file:
                if str(file.attrs.get("format")) != sonata.FORMAT:
                    raise InputError(f"{self.path} is no recording of snn. Name a file that output= wrote.")
                if (version := file.attrs["format_version"]) > sonata.VERSION:
                    raise InputError(
                        f"{self.path} has format version {version}, and this snn reads up to {sonata.VERSION}. "
                        "Upgrade snn."
                    )
                if self._id not in (None, file.attrs["id"]):
                    raise SnnError(f"{self.path} was replaced by another run's recording. Read that with snn.load.")
                yield file
        except (OSError, KeyError) as error:
            reason = getattr(error, "strerror", None) or f"it is damaged, or is no recording of snn ({error})"
            raise InputError(f"Cannot read {self.path}: {reason}.") from None


def _blocks(first: int, last: int, length: int) -> Iterator[slice]:
    return (slice(at, min(last, at + length)) for at in range(first, last, length))
