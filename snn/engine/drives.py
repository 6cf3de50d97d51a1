"""The Poisson and current generators that feed this rank, as tables for the step loop."""

from collections import defaultdict
from typing import Any

import numpy as np

from snn.backends.device import Buffer, Device
from snn.connectivity.layout import Layout, Part
from snn.connectivity.links import Column, columns_of
from snn.description.network import Network
from snn.description.nodes import Population, hull
from snn.description.streams import stream_key
from snn.description.tables import poisson_table
from snn.engine.records import Drive, Level, Link
from snn.grid import NEVER, nearest_steps
from snn.models.device import Signal
from snn.models.layout import NEGLIGIBLE

# A generator's parameters, each with the first step in whose output they show; the newest comes first.
History = list[tuple[int, dict[str, Any]]]


def _signal(population: Population) -> type[Signal]:
    assert issubclass(population.model, Signal)
    return population.model


def _float32(values: Any) -> Any:
    return np.where(np.abs(values) < NEGLIGIBLE, 0, values)


class Drives:
    def __init__(
        self, device: Device, host: Device, network: Network, layout: Layout, histories: dict[Population, History]
    ) -> None:
        self.device, self.dt, self.histories = device, network.dt, histories
        self.columns: dict[Part, list[Column]] = {part: [] for part in layout.parts.values()}
        for projection in network._projections:
            if projection.is_drive and (part := layout.parts.get(projection.post)):
                self.columns[part] += columns_of(projection, part.share, host, network.seed, network.dt)

        # Each generator in use has a place in the table of levels, for its newest parameters.
        ends: dict[Population, list[int]] = defaultdict(list)
        for column in (column for columns in self.columns.values() for column in columns):
            ends[column.projection.pre] += [column.source[column.source >= 0].min(), column.source.max()]
        self._used = {population: hull(np.array(ends[population])) for population in ends}
        firsts = np.cumsum([0, *map(len, self._used.values())]).tolist()
        self._first_level = dict(zip(self._used, firsts, strict=False))

        self._links: list[Buffer] = []
        self.spans: dict[Part, tuple[int, int, int]] = {}  # the first drive, the first current, the end
        drives: list[Any] = []
        for part, columns in self.columns.items():
            columns.sort(key=lambda column: _signal(column.projection.pre).is_current)
            trains = sum(not _signal(column.projection.pre).is_current for column in columns)
            self.spans[part] = len(drives), len(drives) + trains, len(drives) + len(columns)
            drives += [self._drive(part, column, network.seed) for column in columns]
        self.drives = device.upload(Drive.table(drives))
        self.refresh()

    def _drive(self, part: Part, column: Column, seed: int) -> Any:
        pre, links = column.projection.pre, np.zeros(len(column.source), Link.dtype())
        links["level"] = np.where(column.source < 0, -1, column.source - self._used[pre].start + self._first_level[pre])
        links["delay"] = column.delay + _signal(pre).latency
        links["weight"] = _float32(column.weight) if part.model.weighted else 1
        links["port"] = (
            len(part.model.having("port"))
            if _signal(pre).is_current
            else part.inlet.port(column.projection, column.weight < 0)
        )
        drive = Drive.new(
            key=stream_key(seed, "trains", column.projection.number, column.ordinal), link=links[:1],
            first=column.targets.start - part.share.start, stop=column.targets.stop - part.share.start,
        )  # fmt: skip
        if len(links) > 1:
            self._links.append(self.device.upload(links))
            drive["links"], drive["varied"] = self.device.address(self._links[-1]), 1
        return drive

    def refresh(self) -> None:
        """Makes the tables of levels and thresholds from the generators' histories."""
        newest: list[Any] = [np.zeros(0, Level.dtype())]
        older: list[Any] = []
        thresholds: dict[float, int] = {}  # where each mean's table begins
        tables, count = [np.zeros(0, np.uint32)], sum(map(len, self._used.values()))
        for population, used in self._used.items():
            history = self.histories[population]
            for age, (since, values) in enumerate(history):
                levels = self._levels(population, values, used, thresholds, tables)
                levels["since"], levels["previous"] = since, -1
                if age + 1 < len(history):
                    levels["previous"] = count + np.arange(len(used))
                    count += len(used)
                (older if age else newest).append(levels)
        self.levels = self.device.upload(np.concatenate(newest + older, dtype=Level.dtype()))
        self.thresholds = self.device.upload(np.concatenate(tables))

    def _levels(
        self, population: Population, values: dict[str, Any], used: range, known: dict[float, int], tables: list[Any]
    ) -> Any:
        model = _signal(population)(
            {name: v[used.start : used.stop] if np.ndim(v) else v for name, v in values.items()}
        )
        levels, shift = np.zeros(len(used), Level.dtype()), nearest_steps(model.origin, self.dt) + model.shift
        levels["start"] = shift + nearest_steps(model.start, self.dt)
        levels["stop"] = shift + np.minimum(nearest_steps(model.stop, self.dt), NEVER // 2)
        if model.is_current:
            levels["value"] = _float32(model.level(self.dt))
            return levels
        means, which = np.unique(model.level(self.dt), return_inverse=True)
        rows = []
        for mean in means.tolist():
            table = poisson_table(mean)
            if mean not in known:
                known[mean] = next(reversed(known.values()), 0) + len(tables[-1])
                tables.append(table.thresholds)
            rows.append((table.least, known[mean], len(table.thresholds)))
        levels["value"], levels["first_threshold"], levels["threshold_count"] = np.array(rows)[which.reshape(-1)].T
        return levels
