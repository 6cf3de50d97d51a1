"""All that a neuron model of your own needs. docs/custom-models.md explains it."""

from snn.models.channels import Alpha, Beta, Exponential
from snn.models.model import Neuron, parameter, port, state
from snn.models.solver import Integrated, variable

__all__ = ["Alpha", "Beta", "Exponential", "Integrated", "Neuron", "parameter", "port", "state", "variable"]
