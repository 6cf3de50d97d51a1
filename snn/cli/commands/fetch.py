"""`snn fetch`: downloads a model's data ahead of a job that has no network."""

from typing import Annotated

import typer

from snn.errors import one_of
from snn.models.networks.multi_area import files


def fetch(model: Annotated[str, typer.Argument(help="multi-area, the only model that needs data.")]) -> None:
    """Download a model's data into the cache, and print the folder. Run it on a login node."""
    one_of(model, ["multi-area"], "model with data")
    print(files.fetch())
