"""One rank's share of a network, built in its device's memory."""

import time
from collections.abc import Mapping
from typing import Any

import numpy as np
from numpy.typing import NDArray

from snn.backends.cpu import Cpu
from snn.backends.cuda import Cuda
from snn.backends.device import Device
from snn.connectivity.images import Images, resolve
from snn.connectivity.layout import Layout
from snn.connectivity.reading import FOUND, find_synapses, in_order
from snn.connectivity.rows import Rows
from snn.description.network import SPIKES, Network, Recording
from snn.description.nodes import Nodes, Population, among, as_array, within
from snn.engine.drives import Drives, has_shapes
from snn.engine.generators import Generators
from snn.engine.launchers import CpuLauncher, CudaLauncher, Launcher
from snn.engine.neurons import Neurons
from snn.engine.probes import Probes
from snn.engine.stepper import Stepper
from snn.engine.strategy import Strategy
from snn.kernels.records import Cohort, Tables


class Share:
    """`is_sent` marks the neurons whose spikes other ranks need. Samples are read every `stretch` steps at least."""

    def __init__(
        self, network: Network, layout: Layout, strategy: Strategy, level: int, device: Device, host: Device,
        generators: Generators, is_sent: NDArray[np.bool_], stretch: int,
    ) -> None:  # fmt: skip
        self.device, self.layout, keeper = device, layout, device if level >= 2 else host
        self.host, self._stale, self._stale_drives = host, False, False
        self.edited: set[int] = set()  # the numbers of the families whose weights have been set
        self.loads: dict[str, list[float]] = {}  # what that has made of `Inlet.loads`, under "<pre> <post>"
        began = time.perf_counter()
        if layout.rows > layout.local_rows:
            keeper.prepare(resolve)
        self._launcher: Launcher
        if isinstance(device, Cuda):
            self._launcher = CudaLauncher(device, layout, strategy, has_shapes(network))
        else:
            assert isinstance(device, Cpu)
            self._launcher = CpuLauncher(device, layout, strategy)
        self.compile_seconds = time.perf_counter() - began

        self.neurons = {p: Neurons(device, part, network.seed, network.dt) for p, part in layout.parts.items()}
        self.drives = Drives(device, host, network, layout, generators.histories)
        self.rows = Rows(device, keeper, layout)
        if strategy.kernel == "queue":
            self.rows.sort_by_delay()
        device.trim()
        self.images = Images(
            self.rows, level, strategy.cell_edges if strategy.kernel == "tile" else None, strategy.long_rows
        )
        self._families = device.upload(self.rows.families)
        self.stepper = Stepper(self.rows, self.images, strategy, self._launcher)
        # Neurons with a history are logged too, since the log then bounds how much that grows in a launch.
        self._is_logged = is_sent.astype(np.uint8)
        for remembered in layout.remembered:
            self._is_logged[remembered.first_neuron :][: len(remembered.share)] = 1
        self.watch(network._recordings, stretch)
        device.trim()

    def watch(self, recordings: list[Recording], stretch: int) -> None:
        """Samples for these recordings alone from now on, and logs their spikes too."""
        self.probes = Probes(self.device, recordings, self.neurons, stretch)
        self.stepper.machine["probes"] = self.device.address(self.probes.records)
        for recording in recordings:
            if recording.variable == SPIKES and (part := self.layout.parts.get(recording.population)):
                self._is_logged[part.first_neuron + within(recording.indices, part.share)[1]] = 1
        self.device.write(self.stepper.buffers["is_logged"], self._is_logged)
        self.refresh()

    def refresh(self) -> None:
        """Points the step loop at the current parameters."""
        cohorts, device = list[Any](), self.device
        if self._stale_drives:
            self.drives.refresh()
        self._stale = self._stale_drives = False
        for population, neurons in self.neurons.items():
            cohort, families = neurons.cohort(), self.layout.families_of.get(population, range(0))
            cohort["first_drive"], cohort["first_current"], cohort["stop_drive"] = self.drives.spans[neurons.part]
            cohort["first_probe"], cohort["stop_probe"] = self.probes.spans[population]
            cohort["first_family"], cohort["stop_family"] = families.start, families.stop
            if cohort["first_probe"] == cohort["stop_probe"]:
                cohort["routine"] = self.drives.routine(neurons.part)
            cohort["number"], cohort["remembered"] = len(cohorts), neurons.part in self.layout.remembered
            self._launcher.describe(neurons.part.model, cohort)
            cohorts.append(cohort)
        if self.stepper.plasticity:
            self.stepper.plasticity.refresh(self.neurons)
        self._cohorts = device.upload(Cohort.table(cohorts))
        tables = self._cohorts, self.drives.drives, self.drives.levels, self.drives.thresholds, self._families
        self.stepper.machine["tables"] = np.array(
            [(*map(device.address, tables), device.address(self.drives.normal), *map(len, tables))], Tables.dtype()
        )

    def update(self, population: Population, values: Mapping[str, Any]) -> None:
        """Takes new values for its neurons, or notes that a generator has new ones. Call `ready` before a launch."""
        if population in self.neurons:
            self.neurons[population].update(values)
        else:
            self._stale_drives = True
        self._stale = True

    def ready(self) -> Stepper:
        """The stepper, with all updates in force."""
        if self._stale:
            self.refresh()
        return self.stepper

    def find(self, pre: Nodes, post: Nodes) -> NDArray[np.void]:
        """The connections that end on this rank, as `FOUND`. Those of drives have the family -1."""
        if not (part := self.layout.parts.get(post.population)):
            return in_order([])
        parts = list(find_synapses(self.rows, self.images, pre, post))
        for column in self.drives.columns[part]:
            if column.projection.pre is pre.population:
                found = np.zeros(len(column.targets), FOUND)
                found["source"], found["target"] = column.source, as_array(column.targets)
                found["weight"], found["delay"], found["family"] = column.weight, column.delay, -1
                found["port"] = -1 if column.projection.port is None else column.projection.port
                parts.append(found[among(found["source"], pre.indices) & among(found["target"], post.indices)])
        return in_order(parts)
