"""Records a small cortical microcircuit into a file, analyses the file, and writes a report of it."""

import numpy as np

import snn
from snn import analysis
from snn.analysis.report import write_report
from snn.models.networks import microcircuit

net = microcircuit(scale=0.1)
for name in ("L23E", "L23I", "L4E", "L4I", "L5E", "L5I", "L6E", "L6I"):
    net.record(net[name], start=200.0)
net.record(net["L4E"][:3], "V_m", interval=0.1, start=200.0)

with snn.Simulation(net, output="microcircuit.h5", overwrite=True) as sim:
    sim.run(1200.0)

if sim.rank == 0:
    results = snn.load("microcircuit.h5")
    for name in results.recorded:
        spikes = results.spikes(name)
        print(f"{name:5} {analysis.rates(spikes).mean():5.2f} Hz, CV {np.nanmean(analysis.cv(spikes)):.2f}")
    print(write_report("microcircuit.h5", overwrite=True))
