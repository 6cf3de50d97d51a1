"""The current parameters of some of a population's nodes, on the host."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from snn.description.distributions import Distribution
from snn.description.nodes import Nodes, Population, within
from snn.description.parameters import check_together, checked
from snn.description.streams import stream_key
from snn.description.values import realise


def owner_of(population: Population) -> str:
    return f"Population {population.name!r}"


def _share_of(value: Any, key: int, share: range) -> Any:
    if isinstance(value, tuple):
        return value[share.start : share.stop]
    return value if isinstance(value, bool) else realise(value, key, share)


def initial_values(population: Population, share: range, seed: int, dt: float) -> dict[str, Any]:
    """Every parameter and initial state, as one number for all of the share or an array with one for each."""
    values = {
        name: _share_of(value, stream_key(seed, "values", population._number, name), share)
        for name, value in population._values.items()
    }
    check_together(population.model, values, dt, owner_of(population))
    return values


def changed_values(
    values: Mapping[str, Any], share: range, nodes: Nodes, given: Mapping[str, Any], seed: int, step: int, dt: float
) -> dict[str, Any]:
    """`values` after a `Simulation.set`, which is checked as a whole and leaves the old ones alone."""
    population, values = nodes.population, dict(values)
    positions, places = within(nodes.indices, share)
    for name, new in checked(population.model, given, len(nodes), dt, owner_of(population)).items():
        if isinstance(new, tuple):
            replaced = dict(zip(places.tolist(), (new[position] for position in positions), strict=True))
            values[name] = tuple(replaced.get(place, old) for place, old in enumerate(values[name]))
            continue
        if isinstance(new, Distribution):
            new = np.asarray(realise(new, stream_key(seed, "set", population._number, name, step), share))[places]
        elif isinstance(new, np.ndarray):
            new = new[positions]
        elif isinstance(nodes.indices, range) and len(places) == len(share):
            values[name] = new
            continue
        values[name] = np.array(np.broadcast_to(values[name], len(share)))
        values[name][places] = new
    check_together(population.model, values, dt, owner_of(population))
    return values
