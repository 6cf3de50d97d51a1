"""Starts the step loop on each backend."""

from typing import Any, Protocol

import numpy as np

from snn.backends.cpu import Cpu
from snn.backends.cuda import Cuda
from snn.backends.numba_code import compiled
from snn.connectivity.layout import Layout
from snn.engine.run import model_loop, run, scratch_floats
from snn.engine.run_source import run_source
from snn.engine.strategy import Strategy
from snn.models.layout import layout_of
from snn.models.model import Neuron
from snn.portable.language import Widths


class Launcher(Protocol):
    def describe(self, model: type[Neuron], cohort: Any) -> None:
        """Tells a cohort's record where its model's code is."""

    def start(self, machine: Any, launch: Any) -> None:
        """May return before the work is done; a download waits for it."""


def _models(layout: Layout) -> tuple[type[Neuron], ...]:
    return tuple(sorted(dict.fromkeys(part.model for part in layout.parts.values()), key=lambda model: model.name))


class CpuLauncher:
    def __init__(self, device: Cpu, layout: Layout, strategy: Strategy) -> None:
        self._device, self._tiles = device, strategy.tiles
        self._run = device.prepare(run, layout.widths)
        self._loops = {model: compiled(model_loop(layout_of(model)), Widths()) for model in _models(layout)}
        self._stride = scratch_floats(max(len(model.having("port")) for model in self._loops))
        self._scratch = np.zeros(self._tiles * self._stride, np.float32)
        self._arrived = np.zeros(1, np.int64)
        self._addresses = device.address(self._scratch), device.address(self._arrived)

    def describe(self, model: type[Neuron], cohort: Any) -> None:
        cohort["advance"] = self._loops[model].address

    def start(self, machine: Any, launch: Any) -> None:
        (machine["scratch"], machine["arrived"]), machine["scratch_stride"] = self._addresses, self._stride
        self._arrived[0] = 0
        addresses = machine.ctypes.data, launch.ctypes.data
        self._device.together(self._run, [(tile, tile + 1, *addresses) for tile in range(self._tiles)])


class CudaLauncher:
    def __init__(self, device: Cuda, layout: Layout, strategy: Strategy) -> None:
        self._models, self._shape = _models(layout), ((strategy.tiles,), (device.block,))
        resident = bool(np.diff(strategy.neuron_edges).max() <= device.block)
        storages = frozenset(family.storage for family in layout.families)
        source = run_source(self._models, layout.widths, strategy.kernel, device.block, resident, storages)
        self._kernel = device.compile(source, "run", cooperative=True)
        cells = strategy.slots * strategy.tile_cells if strategy.kernel == "tile" else 0
        self._shared = cells * layout.widths.cell.dtype.itemsize

    def describe(self, model: type[Neuron], cohort: Any) -> None:
        cohort["model"] = self._models.index(model)

    def start(self, machine: Any, launch: Any) -> None:
        # Simulations of other sizes share the compiled kernel, and with it this limit.
        if self._kernel.max_dynamic_shared_size_bytes < self._shared:
            self._kernel.max_dynamic_shared_size_bytes = self._shared
        self._kernel(*self._shape, (machine, launch), shared_mem=self._shared)
