"""The reference networks, written on the public interface alone."""

from snn.models.networks.balanced import balanced
from snn.models.networks.microcircuit import microcircuit
from snn.models.networks.multi_area.builder import multi_area

__all__ = ["balanced", "microcircuit", "multi_area"]
