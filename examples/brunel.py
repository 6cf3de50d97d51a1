"""Brunel's (2000) random network in its asynchronous irregular state, at a fifth of its size.

python examples/brunel.py
mpiexec -n 2 python examples/brunel.py     # the same spikes
snn run examples/brunel.py:build --scale 5
"""

import snn


def build(scale=1.0, seed=1):
    net = snn.Network(dt=0.1, seed=seed)
    neuron = {"C_m": 1.0, "tau_m": 20.0, "E_L": 0.0, "V_m": 0.0, "V_reset": 10.0, "V_th": 20.0}
    exc = net.create("iaf_psc_delta", round(2000 * scale), name="E", **neuron)
    inh = net.create("iaf_psc_delta", round(500 * scale), name="I", **neuron)
    drive = net.create("poisson_generator", rate=20_000.0)
    for target in (exc, inh):
        net.connect(drive, target, weight=0.1, delay=1.5)
        net.connect(exc, target, snn.fixed_indegree(1000), weight=0.1, delay=1.5)
        net.connect(inh, target, snn.fixed_indegree(250), weight=-0.5, delay=1.5)
    return net


if __name__ == "__main__":
    net = build()
    net.record(net["E"])
    with snn.Simulation(net) as sim:
        sim.run(500.0)
        if sim.rank == 0:
            print(f"{len(sim.spikes(net['E'])) / len(net['E']) / 0.5:.1f} Hz, digest {sim.digest}")
