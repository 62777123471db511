"""The `teams` block."""

from typing import Annotated

from pydantic import Field

from fleet import names
from fleet.settings.base import Block, Named, Quantity, Text, one_of
from fleet.systems import TEAM_SCHEDULERS, TITLES

# The keys of a quota that are not pool names, and the resources that they limit.
QUOTA_RESOURCES = {"cpu": "cpu", "memory": "memory", "efa": names.EFA_RESOURCE}

_TITLES = [TITLES[key] for key in TEAM_SCHEDULERS]


class TeamSettings(Block):
    scheduler: Annotated[str, one_of(*TEAM_SCHEDULERS)] | None = Field(
        default=None, description=f"By default, the first that is on of {', '.join(_TITLES[:-1])} and {_TITLES[-1]}."
    )
    groups: list[Text] = []
    """Kubernetes groups that may work in the team's namespace."""
    quota: Annotated[dict[str, Quantity], Named] = {}
    """For each cluster: accelerators by pool name, and optionally `cpu`, `memory` and `efa`."""
    borrow: bool = False
    """Also use what other teams of the same scheduler leave idle."""
    paused: bool = False
    """Start no new work. What is running goes on."""
