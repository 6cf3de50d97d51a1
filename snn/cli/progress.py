"""Shows how far a run is: a bar on a terminal, and plain lines in a log file."""

import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

LINE_EVERY = 10.0  # seconds


@contextmanager
def progress(label: str, begin: float, end: float, shown: bool) -> Iterator[Callable[[float], None]]:
    """Gives a function that takes the model time. All goes to standard error."""
    console = Console(stderr=True, quiet=not shown or begin == end, highlight=False, markup=False)
    if console.is_terminal:
        columns = TextColumn(label), BarColumn(), TaskProgressColumn(), TimeRemainingColumn()
        with Progress(*columns, console=console, auto_refresh=False, redirect_stdout=False) as bar:
            task = bar.add_task(label, total=end - begin)
            yield lambda now: bar.update(task, completed=now - begin, refresh=True)
        return
    began = last = time.perf_counter()

    def line(now: float) -> None:
        nonlocal last
        if time.perf_counter() - last >= LINE_EVERY or now >= end - 1e-9:
            last = time.perf_counter()
            console.print(f"{label}: {now - begin:.10g} of {end - begin:.10g} ms after {last - began:.1f} s")

    yield line
