"""Puts signals off until the end of a stretch, when the state is whole and all ranks can stop together."""

import signal
import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager


@contextmanager
def deferred(numbers: Iterable[int]) -> Iterator[Callable[[], int]]:
    """Gives a function that tells the latest of these signals to have come, or 0."""
    caught, before = [0], {}
    try:
        for number in numbers if threading.current_thread() is threading.main_thread() else ():
            if signal.getsignal(number) not in (None, signal.SIG_IGN):
                before[number] = signal.signal(number, lambda number, frame: caught.append(number))
        yield lambda: caught[-1]
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
