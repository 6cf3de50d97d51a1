"""A multi-GPU spiking neural network simulator."""

from importlib import import_module as _import_module
from typing import Any as _Any

from snn.comm.failure import guard_job as _guard_job
from snn.comm.stand_in import DryRun
from snn.description.distributions import exponential, gamma, lognormal, normal, uniform
from snn.description.network import Network
from snn.description.rules import (
    all_to_all,
    fixed_indegree,
    fixed_outdegree,
    fixed_total_number,
    from_arrays,
    one_to_one,
    pairwise_bernoulli,
)
from snn.errors import InputError, SnnError
from snn.simulation.signals import Stopped
from snn.simulation.simulation import Simulation
from snn.version import __version__

__all__ = [
    "DryRun",
    "InputError",
    "Network",
    "Simulation",
    "SnnError",
    "Stopped",
    "__version__",
    "all_to_all",
    "exponential",
    "fixed_indegree",
    "fixed_outdegree",
    "fixed_total_number",
    "from_arrays",
    "gamma",
    "lognormal",
    "normal",
    "one_to_one",
    "pairwise_bernoulli",
    "uniform",
]

# These load libraries that a simulation does not need, so they are imported on first use.
_LAZY = {"load": "snn.recording.load", "plan": "snn.planning.plan", "validate": "snn.validation.validate"}


def __getattr__(name: str) -> _Any:
    if name == "analysis":
        return _import_module("snn.analysis")
    if name not in _LAZY:
        raise AttributeError(f"module 'snn' has no attribute {name!r}")
    return getattr(_import_module(_LAZY[name]), name)


_guard_job()
