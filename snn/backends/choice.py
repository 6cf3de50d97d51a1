"""Chooses the backend, and the GPU of this rank."""

import warnings
from pathlib import Path

from snn.backends.cpu import Cpu
from snn.backends.cuda import Cuda
from snn.backends.device import Device
from snn.errors import SnnError, one_of

BACKENDS = ("auto", "cuda", "cpu")
DRIVER_SIGNS = (Path("/proc/driver/nvidia/version"), Path("/dev/nvidiactl"), Path("/usr/lib/wsl/lib/libcuda.so.1"))
INSTALL = 'Install CuPy with pip install ".[cuda12]" or ".[cuda13]", whichever nvidia-smi shows'


def count_gpus() -> tuple[int, str]:
    """How many GPUs CuPy can use, and why not if there are none."""
    try:
        import cupy

        return cupy.cuda.runtime.getDeviceCount(), "CuPy sees no GPU"
    except (ImportError, RuntimeError) as error:  # CUDA's errors are RuntimeErrors
        return 0, f"{type(error).__name__}: {str(error).strip()}"


def choose_device(backend: str, local_rank: int, threads: int) -> Device:
    """Ranks on a node take its GPUs in turn. If the launcher shows each rank just one, that is its own."""
    if one_of(backend, BACKENDS, "backend") != "cpu":
        gpus, reason = count_gpus()
        if gpus:
            return Cuda(local_rank % gpus)
        if backend == "cuda":
            raise SnnError(f"The cuda backend cannot start ({reason}). {INSTALL}, or use the cpu backend.")
        if any(sign.exists() for sign in DRIVER_SIGNS):
            warnings.warn(
                f"This machine has an NVIDIA driver, but snn cannot use it ({reason}) and runs on the CPU. {INSTALL}.",
                RuntimeWarning,
                stacklevel=3,
            )
    return Cpu(threads)
