"""Competitive STDP (Song, Miller and Abbott 2000): inputs that fire together win over those that do not."""

import snn

net = snn.Network(seed=1)
inputs = net.create("parrot_neuron", 400, name="inputs")
cells = net.create("iaf_psc_exp", 10, name="cells")
together, apart = inputs[:50], inputs[50:]

leader = net.create("parrot_neuron")  # a parrot gives all its targets the same train
net.connect(net.create("poisson_generator", rate=10.0), leader)
net.connect(leader, together, delay=snn.uniform(1.0, 3.0))
net.connect(net.create("poisson_generator", rate=10.0), apart)
net.connect(
    inputs, cells, weight=snn.uniform(20.0, 60.0), synapse="stdp_synapse",
    Wmax=80.0, mu_plus=0.0, mu_minus=0.0, alpha=1.1, lambda_=0.01,
)  # fmt: skip

with snn.Simulation(net) as sim:
    sim.run(10_000.0)
    for name, sources in (("together", together), ("apart", apart)):
        weights = sim.connections(sources, cells).weight  # those onto this rank's cells
        if len(weights):
            print(f"rank {sim.rank}: inputs that fire {name} end at {weights.mean():.0f} pA")
