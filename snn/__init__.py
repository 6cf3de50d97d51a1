"""A multi-GPU spiking neural network simulator."""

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
from snn.simulation.simulation import Simulation
from snn.version import __version__

__all__ = [
    "DryRun",
    "InputError",
    "Network",
    "Simulation",
    "SnnError",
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

_guard_job()
