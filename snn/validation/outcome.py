"""The result of a validation, as a table and as data."""

import dataclasses
import math
from dataclasses import dataclass, field
from typing import Any

from snn.validation.compare import Comparison

MOST_ROWS = 30
EVERYONE = "(all)"


@dataclass(frozen=True)
class Validation:
    """It is true if it passed, and prints as a table."""

    comparisons: list[Comparison] = field(repr=False)
    source: str  # of NEST's side
    nest_runs: int
    snn_runs: int
    warmup: float  # ms
    time: float
    notes: list[str]

    @property
    def rates(self) -> dict[str, tuple[float, float]]:
        """Each population's mean in NEST and in snn, in Hz."""
        return {
            c.population: (c.nest_mean, c.snn_mean) for c in self.comparisons if c.population and c.statistic == "rate"
        }

    @property
    def mismatches(self) -> list[Comparison]:
        return [comparison for comparison in self.comparisons if not comparison.passed]

    @property
    def passed(self) -> bool:
        return not self.mismatches

    @property
    def verdict(self) -> str:
        count = len(self.comparisons)
        if self.passed:
            return f"PASSED: all {count} distributions agree with NEST"
        return f"FAILED: {len(self.mismatches)} of {count} distributions differ from NEST"

    def __bool__(self) -> bool:
        return self.passed

    def __str__(self) -> str:
        worst = sorted(self.comparisons, key=lambda c: (c.population is not None, -c.excess))[:MOST_ROWS]
        shown = self.comparisons if len(self.comparisons) <= MOST_ROWS else worst
        heads = ["population", "statistic", "NEST", "snn", "EMD", "spread", "limit", "KS", "spread", "limit", ""]
        rows = [heads, *map(self._row, shown)]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        aligns = "<<>>>>>>>><"
        table = ["  ".join(f"{c:{a}{w}}" for c, a, w in zip(row, aligns, widths, strict=True)).rstrip() for row in rows]
        if len(shown) < len(self.comparisons):
            table.append(f"... and {len(self.comparisons) - len(shown)} that agree more closely (--json lists all).")
        return "\n".join(
            [
                f"{self.snn_runs} run{'s' * (self.snn_runs > 1)} of snn against {self.nest_runs} of {self.source}, "
                f"from {self.warmup:.10g} to {self.warmup + self.time:.10g} ms. "
                "The spread is the distance between two runs of NEST.",
                "",
                *table,
                "",
                *self.notes,
                f"{self.verdict}.",
            ]
        )

    def to_dict(self) -> dict[str, Any]:
        """As JSON can hold it."""
        comparisons = [
            {"population": c.population, "statistic": c.statistic, "passed": c.passed, "excess": c.excess}
            | {"nest_mean": c.nest_mean, "snn_mean": c.snn_mean}
            | {
                name: {key: None if math.isnan(value) else value for key, value in dataclasses.asdict(distance).items()}
                for name, distance in (("emd", c.emd), ("ks", c.ks))
            }
            for c in self.comparisons
        ]
        return {
            "passed": self.passed, "source": self.source, "nest_runs": self.nest_runs, "snn_runs": self.snn_runs,
            "warmup_ms": self.warmup, "time_ms": self.time, "notes": self.notes, "comparisons": comparisons,
        }  # fmt: skip

    def _row(self, comparison: Comparison) -> list[str]:
        distances = (n for d in (comparison.emd, comparison.ks) for n in (d.between, d.nest_spread, d.limit))
        name = comparison.population or EVERYONE
        return [
            name if name.isprintable() else ascii(name),
            comparison.statistic,
            *(f"{mean:.3g}" for mean in (comparison.nest_mean, comparison.snn_mean)),
            *("-" if math.isnan(number) else f"{number:.2g}" for number in distances),
            "ok" if comparison.passed else "MISMATCH",
        ]
