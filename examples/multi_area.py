"""Runs the multi-area model, and prints the firing rate of each area.

    python examples/multi_area.py                          # a hundredth of the model, on any machine
    mpiexec -n 4 python examples/multi_area.py --scale 1   # all of it, on four GPUs of 40 GB

The first run downloads the authors' data, unless --data names a checkout. See docs/multi-area.md.
"""

import argparse

import numpy as np

import snn
from snn.models.networks import multi_area

WARMUP = 500.0  # ms


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the firing rate of each area of the multi-area model.")
    parser.add_argument("--scale", type=float, default=0.01)
    parser.add_argument("--state", choices=["ground", "metastable"], default="ground")
    parser.add_argument("--time", type=float, default=500.0, help="ms that are measured, after the warm-up")
    parser.add_argument("--data", help="a checkout of the authors' repository")
    arguments = parser.parse_args()

    net = multi_area(arguments.scale, state=arguments.state, data=arguments.data)
    areas: dict[str, list] = {}
    for population in net.populations:
        if population.group:  # the generators have none
            areas.setdefault(population.group, []).append(population)
            net.record(population, "spike_count", start=WARMUP)

    with snn.Simulation(net) as sim:
        sim.run(WARMUP + arguments.time)
        if sim.rank == 0:
            for area, populations in areas.items():
                counts = np.concatenate([sim.spike_counts(population).counts for population in populations])
                print(f"{area:<5} {counts.mean() / arguments.time * 1000:6.2f} Hz")


if __name__ == "__main__":
    main()
