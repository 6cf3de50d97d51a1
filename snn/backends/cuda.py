"""A GPU as a device: CuPy arrays, and kernels that NVRTC compiles at run time."""

import functools
from typing import Any

import numpy as np
from numpy.typing import NDArray

from snn.backends.cuda_code import OPTIONS, kernel_text
from snn.backends.device import NARROW, Buffer, Device, Kernel
from snn.portable.language import Pointer, Scalar, Type, Widths
from snn.portable.translate import Program


@functools.cache
def _translated(kernel: Kernel, widths: Widths) -> tuple[str, tuple[Type, ...]]:
    return kernel_text(kernel, widths), Program(widths).add(kernel).takes[1:]


def by_value(record: NDArray[Any]) -> NDArray[Any]:
    """CuPy passes an array of one element by value. As plain bytes, it does not spell out every field each time."""
    return record.view(f"V{record.itemsize}")


class Cuda(Device):
    backend = "cuda"
    chunk = 1 << 27  # 1 GiB of keys; sorting them takes as much again
    window = 1 << 27

    def __init__(self, number: int) -> None:
        import cupy

        super().__init__()
        self.xp, self.number = cupy, number
        gpu = cupy.cuda.Device(number)
        gpu.use()
        self.name = cupy.cuda.runtime.getDeviceProperties(number)["name"].decode()
        self.bus = gpu.pci_bus_id
        self.multiprocessors = gpu.attributes["MultiProcessorCount"]
        self.block = gpu.attributes["MaxThreadsPerBlock"]
        self.shared_bytes = gpu.attributes["MaxSharedMemoryPerBlockOptin"]
        self.cache_bytes = gpu.attributes["L2CacheSize"]
        self._largest = 0  # the longest scratch array since the pool was trimmed
        self._kernels: dict[tuple[Kernel, Widths], Any] = {}

    def compile(self, text: str, name: str, *, cooperative: bool = False) -> Any:
        """CuPy keeps the result on disk."""
        kernel = self.xp.RawKernel(text, name, options=OPTIONS, enable_cooperative_groups=cooperative)
        kernel.compile()
        return kernel

    def _write(self, buffer: Buffer, values: NDArray[Any]) -> None:
        buffer.set(values)

    def _read(self, buffer: Buffer) -> NDArray[Any]:
        return np.asarray(buffer.get())

    def scratch(self, length: int) -> Buffer:
        # CuPy's pool keeps each block that has become too small, so growing chunks would pile them up.
        if length > self._largest:
            self.trim()
            self._largest = length
        return super().scratch(length)

    def staging(self, length: int) -> NDArray[np.uint64]:
        import cupyx

        return np.asarray(cupyx.empty_pinned(length, np.uint64))

    def address(self, buffer: Buffer) -> int:
        return int(buffer.data.ptr)

    def prepare(self, kernel: Kernel, widths: Widths = NARROW) -> Any:
        if (kernel, widths) not in self._kernels:
            self._kernels[kernel, widths] = self.compile(_translated(kernel, widths)[0], "each")
        return self._kernels[kernel, widths]

    def launch(
        self, kernel: Kernel, count: int, *arguments: Any, widths: Widths = NARROW, work: int | None = None
    ) -> None:
        if not count:
            return
        values: list[Any] = [np.int64(count)]
        for argument, kind in zip(arguments, _translated(kernel, widths)[1], strict=True):
            if isinstance(kind, Pointer):
                values.append(np.int64(self.address(argument)))
            else:
                values.append(kind.dtype.type(argument) if isinstance(kind, Scalar) else by_value(argument))
        block = min(256, self.block)
        blocks = min(-(-count // block), self.multiprocessors * (self.block // 32))
        self.prepare(kernel, widths)((blocks,), (block,), tuple(values))

    def lanes(self, items: int, work: int) -> int:
        return max(1, min(work, max(32 * items, 1 << 20)) // max(1, items))

    def sort(self, keys: Buffer) -> Buffer:
        keys.sort()
        return keys

    def free_bytes(self) -> int:
        return int(self.xp.cuda.runtime.memGetInfo()[0] + self.xp.get_default_memory_pool().free_bytes())

    def trim(self) -> None:
        self.xp.cuda.Device(self.number).synchronize()
        self.xp.get_default_memory_pool().free_all_blocks()
        self._largest = 0

    def close(self) -> None:
        self.trim()
