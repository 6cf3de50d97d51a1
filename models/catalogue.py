"""The built-in models, by name."""

from snn.models.devices.dc_generator import DcGenerator
from snn.models.devices.poisson_generator import PoissonGenerator
from snn.models.devices.spike_generator import SpikeGenerator
from snn.models.model import Model
from snn.models.neurons.iaf_psc_alpha import IafPscAlpha
from snn.models.neurons.iaf_psc_delta import IafPscDelta
from snn.models.neurons.iaf_psc_exp import IafPscExp
from snn.models.neurons.parrot_neuron import ParrotNeuron

MODELS: dict[str, type[Model]] = {
    model.name: model
    for model in (
        IafPscAlpha,
        IafPscDelta,
        IafPscExp,
        ParrotNeuron,
        DcGenerator,
        PoissonGenerator,
        SpikeGenerator,
    )
}
