"""Steps that any rank may fail at, and after which all ranks go on or none does."""

from collections.abc import Callable
from typing import TypeVar

from snn.comm.failure import abort_for
from snn.comm.world import World
from snn.errors import SnnError

Result = TypeVar("Result")


def together(world: World, intent: str, action: Callable[[], Result]) -> Result:
    """All ranks call this. If the action raises an SnnError on any of them, it is raised on all."""
    try:
        result = action()
    except BaseException as error:
        if world.size > 1 and not isinstance(error, SnnError):
            abort_for(error)
        world.check_in(intent, error)
        raise
    for number, failure in enumerate(world.check_in(intent)):
        if failure is not None:
            raise type(failure)(f"Rank {number} could not {intent}: {failure}")
    return result
