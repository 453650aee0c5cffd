"""`raycert schema`."""

import json

import click
from pydantic.json_schema import GenerateJsonSchema

from raycert.sweep.sweep import Sweep


@click.command()
def schema() -> None:
    """Print the sweep file's JSON Schema, from which editors complete and check its keys."""
    described = Sweep.model_json_schema()
    described["description"] = "A sweep file of raycert."
    described["required"].remove("output")  # --output may give it
    click.echo(json.dumps({"$schema": GenerateJsonSchema.schema_dialect, **described}, indent=2))
