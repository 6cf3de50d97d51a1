"""`snn info`: what each rank has to work with."""

import json
import platform
from importlib import metadata
from typing import Any

from snn.backends.choice import choose_device, count_gpus
from snn.backends.cpu import Cpu
from snn.backends.cuda import Cuda
from snn.cli.options import Backend, Json
from snn.comm.world import World, mpi_library, world_of
from snn.errors import SnnError
from snn.version import __version__


def software() -> dict[str, str]:
    libraries = {name: metadata.version(name) for name in ("numpy", "scipy", "numba")}
    return {"snn": __version__, "python": platform.python_version()} | libraries


def hardware(world: World, backend: str) -> dict[str, Any]:
    """This rank's."""
    device = choose_device(backend, world.local_rank, 1)
    try:
        mpi = mpi_library()
    except SnnError:
        mpi = None
    is_gpu = isinstance(device, Cuda)
    return {
        "rank": world.rank,
        "host": world.host,
        "backend": device.backend,
        "gpu": f"{device.name} at {device.bus}, CuPy {device.xp.__version__}" if isinstance(device, Cuda) else None,
        "no_gpu_because": None if is_gpu else count_gpus()[1] if backend == "auto" else "not asked for",
        "cpu": Cpu().name,
        "threads": world.cores,
        "free_bytes": device.free_bytes(),
        "mpi": mpi,
    }


def describe(versions: dict[str, str], ranks: list[dict[str, Any]]) -> str:
    lines = [", ".join(f"{name} {version}" for name, version in versions.items())]
    for rank in ranks:
        lines += [
            f"rank {rank['rank']} of {len(ranks)} on {rank['host']}",
            f"  backend  {rank['backend']}, {rank['free_bytes'] / 1e9:.1f} GB free",
            f"  GPU      {rank['gpu'] or 'none (' + rank['no_gpu_because'] + ')'}",
            f"  CPU      {rank['cpu']}, threads: {rank['threads']}",
            f"  MPI      {rank['mpi'] or 'none, so only a single process can run (pip install mpich)'}",
        ]
    return "\n".join(lines)


def info(backend: Backend = "auto", as_json: Json = False) -> None:
    """Show the backend, the GPU and the MPI library of each rank."""
    world = world_of()
    ranks = world.check_in("show what it has", hardware(world, backend))
    if world.rank == 0:
        print(json.dumps({"software": software(), "ranks": ranks}) if as_json else describe(software(), ranks))
