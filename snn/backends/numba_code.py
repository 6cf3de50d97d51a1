"""Compiles portable functions for the CPU, through files that numba caches."""

import contextlib
import functools
import hashlib
import importlib.util
import os
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path
from typing import Any

from snn.backends.numba_text import module_text
from snn.errors import SnnError
from snn.portable.language import Widths


def cache_folder() -> Path:
    caches = os.environ.get("XDG_CACHE_HOME") or "~/.cache"
    return Path(os.environ.get("SNN_CACHE_DIR") or Path(caches, "snn")).expanduser()


@functools.cache
def _toolchain() -> bytes:
    """All that decides the machine code besides the module's own text."""
    import numba
    from llvmlite import binding

    from snn.portable import builtins

    processor = binding.get_host_cpu_name() + binding.get_host_cpu_features().flatten()
    return f"{numba.__version__} {processor}".encode() + Path(builtins.__file__).read_bytes()


@functools.cache
def compiled(function: Callable[..., Any], widths: Widths, looped: bool = False) -> Any:
    """A numba C callback. Calls through its `ctypes` release the interpreter's lock."""
    text = module_text(function, widths, looped)
    name = f"snn_{function.__name__}_{hashlib.sha256(text.encode() + _toolchain()).hexdigest()[:24]}"
    if name not in sys.modules:
        path = cache_folder() / f"{name}.py"
        if not path.exists():
            _publish(path, text)
        specification = importlib.util.spec_from_file_location(name, path)
        assert specification and specification.loader
        sys.modules[name] = importlib.util.module_from_spec(specification)
        try:
            specification.loader.exec_module(sys.modules[name])
        except BaseException:
            del sys.modules[name]
            raise
    return sys.modules[name].main


def _publish(path: Path, text: str) -> None:
    """Many ranks may do this at once. The file appears whole, and the first stays: numba checks its date."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with tempfile.NamedTemporaryFile("w", encoding="utf-8", dir=path.parent) as draft:
            draft.write(text)
            draft.flush()
            os.fsync(draft.fileno())  # or other nodes of a network file system might read it empty
            with contextlib.suppress(FileExistsError):
                os.link(draft.name, path)
    except OSError as error:
        raise SnnError(
            f"Compiled kernels cannot be kept in {path.parent}: {error.strerror}. "
            "Set SNN_CACHE_DIR to a folder that you can write to."
        ) from error
