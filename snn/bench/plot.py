"""The figure of weak scaling."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

from matplotlib.figure import Figure

PANELS: dict[str, Callable[[dict[str, Any]], float]] = {
    "device memory (GB)": lambda run: run["device_bytes"] / 1e9,
    "host memory (GB)": lambda run: run["host_bytes"] / 1e9,
    "build (s)": lambda run: run["build_s"],
    "real-time factor, without the network": lambda run: run["real_time_factor"],
    "received in an exchange (kB)": lambda run: run["bytes_received"] / max(1, run["exchanges"]) / 1e3,
}
LOGARITHMIC = list(PANELS)[3:]
STYLES = ("o-", "s--", "^-.", "v:")  # lines often coincide


def weak_scaling_runs(report: dict[str, Any]) -> list[dict[str, Any]]:
    return [t["figures"] for t in report["trials"] if t["network"] == "balanced" and t["options"].get("dry_run")]


def plot_weak_scaling(runs: list[dict[str, Any]], path: Path) -> None:
    figure = Figure(figsize=(11, 6), layout="constrained")
    *panels, spare = figure.subplots(2, 3).flat
    ticks = sorted({run["ranks"] for run in runs})
    for axis, (label, value) in zip(panels, PANELS.items(), strict=True):
        for level, style in enumerate(STYLES):
            points = [(run["ranks"], value(run)) for run in runs if run["memory_level"] == level]
            points = [point for point in points if point[1] > 0 or label not in LOGARITHMIC]
            axis.plot([x for x, _ in points], [y for _, y in points], style, label=f"level {level}", fillstyle="none")
        axis.set(xscale="log", xlabel="ranks", title=label)
        axis.set_xticks(ticks, map(str, ticks))
        axis.set_xticks([], minor=True)
        if label in LOGARITHMIC and any(value(run) > 0 for run in runs):
            axis.set_yscale("log")
        else:
            axis.set_ylim(bottom=0)
        axis.grid(alpha=0.3)
    spare.axis("off")
    spare.legend(*panels[0].get_legend_handles_labels(), loc="center", frameon=False)
    first = runs[0]
    figure.suptitle(
        f"Dry run: one rank of the balanced network, with {first['neurons']:,} neurons and collective exchange\n"
        f"{first['device']} ({first['backend']} backend)"
    )
    figure.savefig(path, dpi=110)
