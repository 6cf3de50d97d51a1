"""`functools.cache` with the function's own type. mypy takes classes with a custom `__init__` for unhashable."""

import functools
from collections.abc import Callable
from typing import Any, TypeVar, cast

Function = TypeVar("Function", bound=Callable[..., Any])


def memo(function: Function) -> Function:
    return cast(Function, functools.cache(function))
