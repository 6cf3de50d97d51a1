"""Chooses where a simulation's recordings go."""

from os import PathLike
from typing import Any

from snn.description.network import Network
from snn.errors import InputError
from snn.recording.memory import MemoryStore
from snn.recording.recorder import Store


def check_output(output: str | PathLike[str] | None, *, overwrite: bool, resuming: bool) -> None:
    """Rank 0 calls this before the build, so that a path that cannot be used fails early. It changes nothing."""
    if output is not None:
        raise InputError("Recording to a file is not supported. Leave output out.")


def open_store(
    network: Network, output: str | PathLike[str] | None, *, overwrite: bool, resume_at: int | None, run: dict[str, Any]
) -> Store:
    """Rank 0 calls this after the build. `run` is `Simulation.info`, and `resume_at` a checkpoint's step."""
    return MemoryStore(network.dt)
