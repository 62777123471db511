"""`muster schema`."""

from typing import Annotated

from typer import Option

from muster.views.terminal import say_json


def schema(_as_json: Annotated[bool, Option("--json", help="The output is JSON in any case.")] = False) -> None:
    """Print the JSON Schema of cdk.json, with which an editor completes and checks it.

    Example: muster schema > cdk.schema.json
    """
    from muster.project.config_schema import config_schema

    say_json(config_schema())
