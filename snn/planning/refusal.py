"""Refuses a build that cannot fit, before it allocates anything, and says what would."""

from rich.filesize import decimal as readable

from snn.backends.cpu import Cpu
from snn.backends.device import Device
from snn.comm.launch import memory_limit
from snn.connectivity.images import LEVELS
from snn.engine.strategy import Gpu
from snn.errors import InputError, SnnError
from snn.planning.blueprint import Blueprint
from snn.planning.footprint import Footprint, Forecast
from snn.planning.sizing import Sizing


class Room:
    """The memory that is free now. The host's is shared by `local_ranks`."""

    def __init__(self, device: Device, host: Cpu, gpu: Gpu | None, local_ranks: list[int]) -> None:
        self._gpu, self._cores, self._local_ranks = gpu, host.threads, local_ranks
        self._on_host = min(host.free_bytes(), memory_limit() or host.free_bytes())
        self._on_gpu = device.free_bytes() if gpu else 0

    def _host_need(self, footprint: Footprint) -> int:
        return footprint.host_peak_bytes + (0 if self._gpu else footprint.device_peak_bytes)

    def _load(self, footprint: Footprint) -> float:
        on_host = self._host_need(footprint) * len(self._local_ranks) / max(1, self._on_host)
        return max(on_host, footprint.device_peak_bytes / max(1, self._on_gpu) if self._gpu else 0)

    def admit(self, plan: Blueprint, rank: int) -> Forecast:
        """Gives the forecast of a rank that fits."""
        dry_run, level = plan.options.dry_run, plan.options.memory_level
        hardware = self._gpu, self._cores, dry_run.rate if dry_run else 0.0
        try:
            forecast = Forecast(plan, rank, *hardware)
        except InputError as error:
            if plan.options.kernel != "auto":
                raise
            advice = self._advice(plan, Sizing(plan.network, plan.options, *hardware))
            raise InputError(f"{str(error).removesuffix(' Use more ranks.')} {advice}") from None
        mine = forecast.footprint(level)
        if self._load(mine) <= 1:
            return forecast
        if self._gpu and mine.device_peak_bytes > self._on_gpu:
            who, kind, need, free = f"Rank {rank} needs", "GPU memory", mine.device_peak_bytes, self._on_gpu
        else:
            others = [Forecast(plan, other, *hardware) for other in self._local_ranks if other != rank]
            need = sum(self._host_need(each.footprint(level)) for each in (forecast, *others))
            who = f"The {len(others) + 1} ranks on this node need" if others else f"Rank {rank} needs"
            kind, free = "memory", self._on_host
        if need <= free:
            return forecast
        raise SnnError(
            f"{who} {readable(need)} of {kind} to build at level {level}, but {readable(free)} are free. "
            + self._advice(plan, Sizing(plan.network, plan.options, *hardware))
        )

    def _advice(self, plan: Blueprint, sizing: Sizing) -> str:
        level, ranks = plan.options.memory_level, plan.placement.ranks
        fewest = {other: sizing.fewest_ranks(other, self._load) for other in LEVELS if other <= level}
        ways = [f"{fewest[level]:,} ranks with as much memory each"] if fewest[level] else []
        if lower := [(count, -other) for other, count in fewest.items() if count and count != fewest[level]]:
            count, other = min((max(count, ranks), other) for count, other in lower)
            if not fewest[level] or count < (fewest[level] or 0):
                ways.append(f"memory level {-other}" + (f" on {count:,} ranks" if count > ranks else ""))
        advice = f"Use {', or '.join(ways)}." if ways else "No number of such ranks holds it at any level."
        return f"{advice} See snn plan."
