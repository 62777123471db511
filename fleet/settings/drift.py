"""The `drift` block."""

from typing import Annotated

from pydantic import Field

from fleet.settings.base import Block, Day, Text, matching, one_of
from fleet.tables.regions import AWS_REGIONS


class IgnoreRule(Block):
    object: Annotated[
        str, matching(r"[^\s/]+/\S+", "an object as `muster drift` names it, such as ClusterQueue/research")
    ]
    """A `*` stands for any text."""
    field: Text = "*"
    """As `muster drift` names it, such as spec.stopPolicy. It covers the fields below it too."""
    cluster: Text = "*"
    reason: Text
    until: Day | None = None
    """The last day, in UTC, on which the rule holds."""


class DriftSettings(Block):
    ignore: list[IgnoreRule] = []
    """Differences that are shown as notes, and that a repair leaves alone."""
    aws_regions: Annotated[list[Annotated[str, one_of(*AWS_REGIONS)]], Field(min_length=1)] | None = None
    """Where to look for stacks that the config no longer declares. By default, every region of the account."""
    repair_function: bool = False
    """Put a function that may repair in each EKS cluster's VPC. Without it, a repair needs a route into the VPC."""
