"""What the ranks tell each other about their shares and their progress, and the sums of it."""

from typing import Any, NamedTuple

import numpy as np

from snn.running.rank import Rank

TIMERS = ("compile", "build", "update", "delivery", "exchange", "waiting", "recording")


class Figures(NamedTuple):
    """One rank's."""

    synapses: int
    images: int
    device_bytes: int
    host_bytes: int
    exchanges: int
    bytes_sent: int
    bytes_received: int
    digest: int
    spikes: dict[int, int]  # by the number of the population
    seconds: dict[str, float]


def figures_of(rank: Rank, recording_seconds: float = 0.0) -> Figures:
    share, exchange = rank.share, rank.exchange
    digest, *counts = share.stepper.read("totals").tolist() if share else [0]
    seconds = dict.fromkeys(TIMERS, 0.0) | exchange.seconds | (share.stepper.seconds if share else {})
    seconds["waiting"] += rank.waited_seconds
    return Figures(
        share.rows.count if share else 0,
        share.images.count if share else 0,
        rank.device.allocated,
        rank.host.allocated,
        exchange.count,
        exchange.bytes_sent,
        exchange.bytes_received,
        digest,
        dict(zip((population._number for population in rank.layout.parts), counts, strict=True)),
        seconds | {"compile": rank.compile_seconds, "build": rank.build_seconds, "recording": recording_seconds},
    )


def spread_of_timers(everyone: list[Figures]) -> dict[str, dict[str, float]]:
    seconds = {name: np.array([figures.seconds[name] for figures in everyone]) for name in TIMERS}
    return {
        name: {"min": float(s.min()), "mean": float(s.mean()), "max": float(s.max())} for name, s in seconds.items()
    }


def sizes(everyone: list[Figures]) -> dict[str, Any]:
    """The synapses of all ranks, and the memory and traffic of the fullest."""
    fullest = max(everyone, key=lambda figures: figures.device_bytes)
    shown = ("images", "device_bytes", "host_bytes", "exchanges", "bytes_sent", "bytes_received")
    return {"synapses": sum(figures.synapses for figures in everyone)} | {
        name: getattr(fullest, name) for name in shown
    }
