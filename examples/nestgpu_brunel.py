"""A Brunel network, written as for NEST GPU. Each rank holds a part of it.

    python examples/nestgpu_brunel.py
    mpiexec -n 2 python examples/nestgpu_brunel.py           # point to point
    mpiexec -n 2 python examples/nestgpu_brunel.py --group   # through a host group

With `import nestgpu as ngpu` in place of the import below, run it as `python -m snn.nestgpu script.py`.
"""

import sys

import snn.nestgpu as ngpu

EXCITATORY, INHIBITORY = 1600, 400  # neurons on all ranks together
INDEGREE_E, INDEGREE_I = 160, 40
WEIGHT, INHIBITION, DELAY = 60.0, -5.0, 1.5  # pA, relative to excitation, ms
TIME = 300.0  # ms

ngpu.ConnectMpiInit()
ngpu.SetKernelStatus({"rnd_seed": 12, "verbosity_level": 0})
hosts = list(range(ngpu.HostNum()))
size_e, size_i = EXCITATORY // len(hosts), INHIBITORY // len(hosts)

# Every rank makes its own neurons, and they have the same ids on each.
neurons = ngpu.Create("iaf_psc_alpha", size_e + size_i)
ngpu.SetStatus(neurons, {"tau_m": 20.0, "Theta_rel": 20.0, "V_reset_rel": 10.0, "tau_syn_ex": 0.5, "tau_syn_in": 0.5})
ngpu.SetStatus(neurons, "V_m_rel", {"distribution": "normal", "mu": 10.0, "sigma": 4.0})
ngpu.ActivateSpikeCount(neurons)
drive = ngpu.Create("poisson_generator")
ngpu.SetStatus(drive, "rate", 3500.0)
ngpu.Connect(drive, neurons, {"rule": "all_to_all"}, {"weight": WEIGHT, "delay": DELAY})

group = ngpu.CreateHostGroup(hosts)
for sources, indegree, synapse in [
    (neurons[0:size_e], INDEGREE_E, {"weight": WEIGHT, "delay": DELAY, "receptor": 0}),
    (neurons[size_e : size_e + size_i], INDEGREE_I, {"weight": INHIBITION * WEIGHT, "delay": DELAY, "receptor": 1}),
]:
    if "--group" in sys.argv:
        ngpu.ConnectDistributedFixedIndegree(
            hosts, [sources] * len(hosts), hosts, [neurons] * len(hosts), indegree, group, synapse
        )
    else:
        rule = {"rule": "fixed_indegree", "indegree": indegree // len(hosts)}
        for sender in hosts:
            for receiver in hosts:
                ngpu.RemoteConnect(sender, sources, receiver, neurons, rule, synapse)

ngpu.Simulate(TIME)
spikes = sum(count for (count,) in ngpu.GetStatus(neurons, "spike_count"))
print(f"rank {ngpu.HostId()}: {spikes / len(neurons) / TIME * 1000:.2f} Hz\n", end="")
ngpu.MpiFinalize()
