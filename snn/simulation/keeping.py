"""A simulation's side of checkpoints: where they may go, and what it has summed up that they must carry."""

import os
from os import PathLike
from pathlib import Path
from typing import Any

from snn.checkpoint.archive import Arrays, reading
from snn.checkpoint.resume import checked_header
from snn.description.network import COUNTS, Network, Recording
from snn.description.summary import fingerprint, plain
from snn.errors import InputError
from snn.recording.recorder import Store

Place = str | PathLike[str]


def as_path(place: Any, what: str) -> Path:
    if not isinstance(place, str | PathLike) or not os.fspath(place):
        raise InputError(f"{what} must be the path of a file, not {place!r:.80}.")
    return Path(place)


def check_target(path: Path, network: Network, *, replaces_own: bool, overwrite: bool) -> None:
    """Raises unless a checkpoint can be saved there. With `replaces_own`, it may replace one of this network."""
    if path.is_dir() or not os.access(path.absolute().parent, os.W_OK | os.X_OK):
        raise InputError(f"A checkpoint cannot be written to {path}. Give a file in a folder that you can write to.")
    if overwrite or not path.exists():
        return
    cure = "Choose another path, or ask to overwrite it."
    if not replaces_own:
        raise InputError(f"The checkpoint {path} exists. Resume from it, choose another path, or ask to overwrite it.")
    try:
        checked_header(path, network)
    except InputError as error:
        raise InputError(f"{path} exists, and is not a checkpoint of this network. {cure}") from error


def _counted(network: Network) -> dict[str, Recording]:
    return {
        fingerprint(plain([r.population.name, r.indices, r.start, r.stop])): r
        for r in network._recordings
        if r.variable == COUNTS
    }


def counts_so_far(network: Network, store: Store) -> Arrays:
    return {name: store.spike_counts(r, r.indices).counts for name, r in _counted(network).items()}


def restore_counts(path: Path, network: Network, store: Store) -> None:
    with reading(path) as reader:
        for name, recording in _counted(network).items():
            if f"counts/{name}" in reader:
                store.add_counts(recording, reader[f"counts/{name}"])
