"""One neuron under a step of current, which is raised between two runs."""

import snn

net = snn.Network()
neuron = net.create("iaf_psc_alpha")
current = net.create("dc_generator", amplitude=300.0, start=20.0)
net.connect(current, neuron)
net.record(neuron)
net.record(neuron, "V_m", interval=0.1)

with snn.Simulation(net) as sim:
    sim.run(100.0)
    sim.set(current, amplitude=450.0)
    sim.run(100.0)
    if sim.rank == 0:
        trace = sim.trace(neuron, "V_m")
        print(f"At 100 ms the potential is {trace.values[trace.times == 100.0].item():.2f} mV.")
        print("Spikes follow at", sim.spikes(neuron).times, "ms.")
