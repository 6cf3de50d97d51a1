"""The built-in models, by name: every class with a `name` in `neurons/` and `devices/`."""

import importlib
import pkgutil

from snn.models import devices, neurons
from snn.models.model import Model

MODELS: dict[str, type[Model]] = {
    value.name: value
    for package in (neurons, devices)
    for module in pkgutil.iter_modules(package.__path__)
    for value in vars(importlib.import_module(f"{package.__name__}.{module.name}")).values()
    if isinstance(value, type) and issubclass(value, Model) and "name" in vars(value)
}
