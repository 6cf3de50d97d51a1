"""Streams recordings into an HDF5 file."""

import contextlib
import json
import os
import time
import uuid
import weakref
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import h5py
import numpy as np
from numpy.typing import NDArray

from snn.description.network import COUNTS, SPIKES, Network, Recording
from snn.description.nodes import Indices, Nodes
from snn.description.summary import summary
from snn.errors import InputError, SnnError
from snn.grid import milliseconds
from snn.recording import sonata
from snn.recording.journal import JournaledFile
from snn.recording.load import Results
from snn.recording.provenance import provenance
from snn.recording.results import SpikeCounts, Spikes, Trace
from snn.recording.stretch import Stretch, decode

# Stretches wait until either is reached, since a write costs the same for a population with few spikes.
PATIENCE = 3.0  # seconds
MOST_WAITING = 1 << 24  # bytes


class FileStore:
    """Each write takes the file from one whole state to the next; see `JournaledFile`."""

    def __init__(self, network: Network, path: Path, *, fresh: bool, begin: int, run: dict[str, Any]) -> None:
        """Starts a file at step `begin`, or continues one from there."""
        self._network, self._path, self._end = network, path, begin
        self._waiting: list[Stretch] = []
        self._read: Results | None = None  # the file as last committed
        self._waiting_bytes, self._written_at, self._changed = 0, time.monotonic(), False
        if fresh:
            self._create(begin)
        else:
            _check_continuation(Results(path), network, begin)
        with self._writing():
            self._journal = JournaledFile(path, "r+b")
            self._file = h5py.File(self._journal, "r+", rdcc_nbytes=0)
        # HDF5 must not be left to close the file after Python has gone.
        self._release = weakref.finalize(self, _release, self._file, self._journal)
        self._id = self._file.attrs["id"]
        self._groups = {r: self._file[sonata.place_of(r.population.name, r.variable)] for r in network._recordings}
        self._begin = min(begin, int(self._file["snn/steps"][0]))
        if not fresh:
            self._drop_after(begin)
        _append(self._file["snn/runs"], np.array([json.dumps(provenance(network, begin) | run)], object))
        self._commit()

    def add(self, stretch: Stretch) -> None:
        stretch.packets.sort()
        self._waiting.append(stretch)
        self._waiting_bytes += stretch.packets.nbytes + sum(table.nbytes for table in stretch.samples.values())
        self._end, self._changed = stretch.end, True
        if self._waiting_bytes > MOST_WAITING or time.monotonic() - self._written_at > PATIENCE:
            self.flush()

    def add_counts(self, recording: Recording, counts: NDArray[np.int64]) -> None:
        group, self._changed = self._groups[recording], True
        group["counts"][...] += counts
        group["until"][()] = max(recording.start, min(self._end, recording.stop))

    def flush(self) -> None:
        if not self._changed:
            return
        waiting, self._waiting, self._waiting_bytes, self._changed = self._waiting, [], 0, False
        for recording, group in self._groups.items() if waiting else ():
            if recording.variable == SPIKES:
                parts = [decode(stretch, recording) for stretch in waiting]
                steps, ids = map(np.concatenate, zip(*parts, strict=True))
                if len(ids):
                    _append(group["timestamps"], milliseconds(steps, self._network.dt))
                    _append(group["node_ids"], ids.view(np.uint64))
            elif tables := [stretch.samples[recording] for stretch in waiting if recording in stretch.samples]:
                _append(group["data"], np.concatenate(tables))
        self._commit()

    def close(self) -> None:
        try:
            self.flush()
        finally:
            self._release()

    def spikes(self, recording: Recording, indices: Indices) -> Spikes:
        return self._results().spikes(Nodes(recording.population, indices))

    def trace(self, recording: Recording, indices: Indices) -> Trace:
        return self._results().trace(Nodes(recording.population, indices), recording.variable)

    def spike_counts(self, recording: Recording, indices: Indices) -> SpikeCounts:
        return self._results().spike_counts(Nodes(recording.population, indices))

    def _results(self) -> Results:
        self.flush()
        if self._read is None:
            self._read = Results(self._path, self._id)
        return self._read

    def _create(self, begin: int) -> None:
        draft = self._path.with_name(f".snn-{uuid.uuid4().hex}.h5")
        try:
            with self._writing(), JournaledFile(draft, "x+b") as journal:
                with h5py.File(journal, "w") as file:
                    sonata.lay_out(file, self._network, begin)
                journal.commit()
                os.replace(draft, self._path)
        finally:
            draft.unlink(missing_ok=True)

    def _drop_after(self, step: int) -> None:
        for recording, group in self._groups.items():
            if recording.variable == SPIKES:
                kept = sonata.spikes_up_to(group["timestamps"], step, self._network.dt)
                for name in ("timestamps", "node_ids"):
                    group[name].resize(kept, axis=0)
            elif recording.variable == COUNTS:  # the checkpoint brings them back
                group["counts"][...], group["until"][()] = 0, recording.start
            else:
                group["data"].resize(len(self._sample_steps(recording)), axis=0)

    def _sample_steps(self, recording: Recording) -> range:
        start, stop = max(self._begin, recording.start), min(self._end, recording.stop)
        return sonata.sample_range(start, stop, recording.interval)

    def _commit(self) -> None:
        self._file["snn/steps"][:] = self._begin, self._end
        for recording, group in self._groups.items():
            if recording.is_trace:
                group["mapping/time"][:] = sonata.time_axis(self._sample_steps(recording), self._network.dt)
        with self._writing():
            self._file.flush()
            self._journal.commit()
        self._written_at = time.monotonic()
        self._read = None

    @contextlib.contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise SnnError(
                f"Cannot write to {self._path}: {error.strerror or error}. What it held before stays readable."
            ) from None


def _release(file: h5py.File, journal: JournaledFile) -> None:
    file.close()
    journal.close()


def _append(dataset: h5py.Dataset, values: NDArray[Any]) -> None:
    first = len(dataset)
    dataset.resize(first + len(values), axis=0)
    dataset[first:] = values


def _check_same_network(results: Results, network: Network) -> None:
    """Where the populations are placed does not matter."""

    def essence(description: dict[str, Any]) -> dict[str, Any]:
        return description | {"populations": [p | {"ranks": None, "group": None} for p in description["populations"]]}

    old, new = essence(results.description), essence(json.loads(json.dumps(summary(network))))
    if differing := [key for key in new if old.get(key) != new[key]]:
        raise InputError(
            f"{results.path} was recorded from another network (it differs in its {' and '.join(differing)}), "
            "so this run cannot continue it. Choose another output file."
        )


def _check_continuation(results: Results, network: Network, step: int) -> None:
    _check_same_network(results, network)
    needed = max((min(step, r.stop) for r in network._recordings if r.start < step), default=0)
    if results._end < needed:
        ends, resumes = milliseconds([results._end, step], network.dt)
        raise InputError(
            f"{results.path} ends at {ends:.12g} ms, but the run resumes at {resumes:.12g} ms, which would leave a "
            "gap. Choose another output file, or resume from an earlier checkpoint."
        )
