"""The reference networks, written on the public interface alone."""

from snn.models.networks.balanced import balanced
from snn.models.networks.microcircuit import microcircuit

__all__ = ["balanced", "microcircuit"]
