"""The plastic synapse models, by name."""

from snn.models.plastic import Plastic
from snn.models.synapses.stdp_pl_synapse_hom import StdpPlSynapseHom
from snn.models.synapses.stdp_synapse import StdpSynapse
from snn.models.synapses.tsodyks2_synapse import Tsodyks2Synapse

STATIC = "static_synapse"
SYNAPSES: dict[str, type[Plastic]] = {model.name: model for model in (StdpSynapse, StdpPlSynapseHom, Tsodyks2Synapse)}
