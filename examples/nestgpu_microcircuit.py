"""The cortical microcircuit, written as for NEST GPU, and timed beside the native one.

python examples/nestgpu_microcircuit.py                         # a small one
python examples/nestgpu_microcircuit.py --scale 1 --time 10000  # on a GPU
"""

import argparse
import time

import numpy as np

import snn
import snn.nestgpu as ngpu
from snn.models.networks.microcircuit import (
    BACKGROUND,
    EXTERNAL_INDEGREES,
    PROBABILITIES,
    RATES,
    SIZES,
    TAU_SYN,
    V_MEANS,
    V_SPREADS,
    WEIGHT,
    microcircuit,
)

WARMUP = 200.0  # ms


def clipped(mean: float, spread: float, low: float, high: float) -> dict:
    return {"distribution": "normal_clipped", "mu": mean, "sigma": spread, "low": low, "high": high}


def build(scale: float) -> list[ngpu.NodeSeq]:
    pairs = np.outer(SIZES, SIZES)
    synapses = np.log(1 - PROBABILITIES) / np.log1p(-1 / pairs)  # [target, source]
    weights = np.tile([WEIGHT, -4 * WEIGHT], (8, 4))
    weights[0, 2] *= 2
    mean_input = ((weights * synapses) @ RATES / SIZES + WEIGHT * EXTERNAL_INDEGREES * BACKGROUND) * TAU_SYN / 1000

    populations = [ngpu.Create("iaf_psc_exp_g", round(size * scale)) for size in SIZES]
    for i, target in enumerate(populations):
        start = {"distribution": "normal", "mu": V_MEANS[i] + 65, "sigma": V_SPREADS[i]}
        ngpu.SetStatus(target, {"V_m_rel": start, "I_e": (1 - scale**0.5) * mean_input[i]})
        ngpu.ActivateSpikeCount(target)
        drive = ngpu.CreatePoissonGenerator(1, BACKGROUND * round(EXTERNAL_INDEGREES[i] * scale))
        ngpu.Connect(drive, target, {"rule": "all_to_all"}, {"weight": WEIGHT / scale**0.5, "delay": 1.5})
        for j, source in enumerate(populations):
            mean = weights[i, j] / scale**0.5
            delay, bounds = (1.5, (0.0, np.inf)) if mean > 0 else (0.75, (-np.inf, 0.0))
            ngpu.Connect(
                source,
                target,
                {"rule": "fixed_total_number", "total_num": round(synapses[i, j] * scale**2)},
                {"weight": clipped(mean, abs(mean) / 10, *bounds), "delay": clipped(delay, delay / 2, 0.05, np.inf)},
            )
    return populations


def measure(name: str, run, spikes, neurons: int, duration: float) -> None:
    run(WARMUP)
    before, began, cpu_began = spikes(), time.perf_counter(), time.process_time()
    run(duration)
    wall, cpu = time.perf_counter() - began, time.process_time() - cpu_began
    rate = (spikes() - before) / neurons / duration * 1000
    print(f"{name:<8} {rate:.2f} Hz, real-time factor {wall / duration * 1000:.3f}, {cpu:.3f} s of CPU time")


def main() -> None:
    parser = argparse.ArgumentParser(description="Times the microcircuit through both interfaces.")
    parser.add_argument("--scale", type=float, default=0.05)
    parser.add_argument("--time", type=float, default=500.0, help="ms that are measured, after the warm-up")
    arguments = parser.parse_args()

    ngpu.SetVerbosityLevel(0)
    ids = [node for population in build(arguments.scale) for node in population]
    measure("nestgpu", ngpu.Simulate, lambda: np.sum(ngpu.GetStatus(ids, "spike_count")), len(ids), arguments.time)
    ngpu.ResetKernel()
    with snn.Simulation(microcircuit(arguments.scale)) as sim:
        measure("native", sim.run, lambda: sum(sim.spike_totals.values()), len(ids), arguments.time)


if __name__ == "__main__":
    main()
