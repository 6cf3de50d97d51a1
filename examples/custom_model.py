"""A neuron model of one's own, in a network. It is compiled for the CPU or the GPU when it is first used."""

import snn
from snn.models.custom import Neuron, parameter, port, state


class AdaptiveThreshold(Neuron):
    """A leaky integrate-and-fire neuron whose threshold rises with every spike and then relaxes."""

    tau_m = parameter(10.0, "ms", "membrane time constant", above=0)
    tau_theta = parameter(100.0, "ms", "time constant of the threshold", above=0)
    rise = parameter(2.0, "mV", "growth of the threshold at a spike")
    V_m = state(0.0, "mV", "potential above rest")
    theta = state(0.0, "mV", "threshold, above its resting value of 15 mV")
    jump = port("mV", "sum of the weights that arrive in a step")

    def step(self):
        self.V_m += self.jump - self.dt * self.V_m / self.tau_m
        self.theta -= self.dt * self.theta / self.tau_theta
        if self.V_m < 15.0 + self.theta:
            return False
        self.V_m = 0.0
        self.theta += self.rise
        return True


net = snn.Network(seed=1)
cells = net.create(AdaptiveThreshold, 500, rise=snn.uniform(1.0, 3.0))
net.connect(net.create("poisson_generator", rate=15_000.0), cells, weight=0.2)
net.connect(cells, cells, snn.fixed_indegree(50), weight=-0.1, delay=1.5)
net.record(cells)

with snn.Simulation(net) as sim:
    sim.run(500.0)
    if sim.rank == 0:
        times = sim.spikes(cells).times
        early, late = (count / len(cells) / 0.05 for count in ((times <= 50).sum(), (times > 450).sum()))
        print(f"The rate adapts from {early:.0f} Hz to {late:.0f} Hz.")
