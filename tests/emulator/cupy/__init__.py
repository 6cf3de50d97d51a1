"""A stand-in for the part of CuPy that snn uses, which runs kernels through cuda_on_cpu.h.

With this folder's parent on the import path, the cuda backend runs unchanged without a GPU. It is as
strict as CuPy: its arrays do not mix with NumPy's, and launches are checked against the device's limits.
"""

import ctypes
import functools
import hashlib
import os
import subprocess
import tempfile
from pathlib import Path
from types import SimpleNamespace

import numpy as np

from snn.backends.numba_code import cache_folder

__version__ = "emulator"
HEADER = Path(__file__).parent.parent / "cuda_on_cpu.h"
FLAGS = ["-std=c++20", "-O1", "-ffp-contract=off", "-fwrapv", "-fno-strict-aliasing", "-shared", "-fPIC", "-pthread"]
FLAGS += ["-fno-gnu-unique"]  # or kernels of one name would share their static variables
# A misaligned load, which a CPU would forgive, stops the emulator as it would a GPU.
FLAGS += ["-fsanitize=alignment,bounds,shift-exponent", "-fsanitize-undefined-trap-on-error"]
LIMITS = {
    "MultiProcessorCount": 3,
    "MaxThreadsPerBlock": 32,
    "MaxSharedMemoryPerBlockOptin": 227 * 1024,
    "L2CacheSize": 50 << 20,
}
MEMORY = 8 << 30


def _inner(value):
    if isinstance(value, np.ndarray):
        raise TypeError("A NumPy array cannot be used with a device array.")
    return value._values if isinstance(value, ndarray) else value


class ndarray:
    __array_ufunc__ = None

    def __init__(self, values, owner=None):
        self._values, self._owner = np.asarray(values), owner

    def __array__(self, *arguments, **options):
        raise TypeError("Implicit conversion to a NumPy array is not allowed.")

    def _view(self, values):
        return ndarray(values, self if np.may_share_memory(values, self._values) else None)

    dtype = property(lambda self: self._values.dtype)
    shape = property(lambda self: self._values.shape)
    nbytes = property(lambda self: self._values.nbytes)
    data = property(lambda self: SimpleNamespace(ptr=self._values.ctypes.data if self._values.size else 0))

    def __len__(self):
        return len(self._values)

    def __int__(self):
        return int(self._values)

    def __getitem__(self, key):
        return self._view(self._values[_inner(key)])

    def __setitem__(self, key, value):
        self._values[_inner(key)] = _inner(value)

    def __ne__(self, other):
        return ndarray(self._values != _inner(other))

    def __sub__(self, other):
        return ndarray(self._values - _inner(other))

    def __iadd__(self, other):
        self._values += _inner(other)
        return self

    def reshape(self, *shape):
        return self._view(self._values.reshape(*shape))

    def max(self):
        return ndarray(self._values.max())

    def sort(self):
        self._values.sort()

    def get(self):
        return self._values.copy()

    def set(self, values):
        if not isinstance(values, np.ndarray) or (values.dtype, values.shape) != (self.dtype, self.shape):
            raise TypeError("set needs a NumPy array of the same type and shape.")
        assert self._values.flags.c_contiguous
        self._values[...] = values


def empty(shape, dtype):
    """Full of garbage, and aligned as CUDA's allocations are."""
    dtype = np.dtype(dtype)
    assert dtype.kind in "iuf"
    size = int(np.prod(shape)) * dtype.itemsize
    memory = np.full(size + 256, 0x7B, np.uint8)
    start = -memory.ctypes.data % 256
    return ndarray(memory[start : start + size].view(dtype).reshape(shape))


def zeros(shape, dtype):
    array = empty(shape, dtype)
    array[...] = 0
    return array


def cumsum(array):
    return ndarray(np.cumsum(_inner(array)))


def argsort(array, kind=None):
    assert kind in (None, "stable")
    return ndarray(np.argsort(_inner(array), kind="stable"))


@functools.cache
def _library(code, name):
    text = f"{HEADER.read_text()}\n{code}\nEXPORT({name})\n"
    path = cache_folder() / f"emulated_{hashlib.sha256((text + str(FLAGS)).encode()).hexdigest()[:24]}.so"
    if not path.exists():
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=path.parent) as folder:
            draft = Path(folder, "kernel.so")
            subprocess.run(["g++", *FLAGS, "-x", "c++", "-", "-o", draft], input=text, text=True, check=True)
            os.replace(draft, path)
    launch = ctypes.CDLL(str(path)).launch
    launch.restype = ctypes.c_bool
    return launch


class RawKernel:
    def __init__(self, code, name, options=(), *, enable_cooperative_groups=False):
        assert "--fmad=false" in options
        self._code, self._name, self._cooperative = code, name, enable_cooperative_groups
        self.max_dynamic_shared_size_bytes = 16 * 1024

    def compile(self):
        self._launch = _library(self._code, self._name)

    def __call__(self, grid, block, args, *, shared_mem=0):
        (blocks,), (threads,) = grid, block
        assert blocks > 0 and 0 < threads <= LIMITS["MaxThreadsPerBlock"]
        assert shared_mem <= self.max_dynamic_shared_size_bytes <= LIMITS["MaxSharedMemoryPerBlockOptin"]
        assert not self._cooperative or blocks <= LIMITS["MultiProcessorCount"]
        assert all(isinstance(value, np.generic | np.ndarray) and value.size == 1 for value in args)
        values = [np.array(value) for value in args]
        addresses = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        sizes = (ctypes.c_size_t * len(values))(*(value.nbytes for value in values))
        accepted = self._launch(blocks, threads, shared_mem, self._cooperative, len(values), addresses, sizes)
        assert accepted, "The arguments do not match the kernel's parameters."


class _Device:
    attributes = LIMITS

    def __init__(self, number):
        visible = _visible()
        self.pci_bus_id = f"0000:{visible[number]}:00.0"

    def use(self):
        pass

    def synchronize(self):
        pass


def _visible():
    """One GPU for each of eight ranks, unless the launcher says otherwise."""
    return [number for number in os.environ.get("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7").split(",") if number]


cuda = SimpleNamespace(
    Device=_Device,
    runtime=SimpleNamespace(
        getDeviceCount=lambda: len(_visible()),
        getDeviceProperties=lambda number: {"name": b"emulated GPU"},
        memGetInfo=lambda: (MEMORY, MEMORY),
    ),
)


def get_default_memory_pool():
    return SimpleNamespace(free_bytes=lambda: 0, free_all_blocks=lambda: None)
