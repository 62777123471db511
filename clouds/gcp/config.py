"""What a change of the config does to a GKE cluster."""

from collections.abc import Collection
from typing import Any

from fleet.model import Cluster, Pool
from fleet.settings.context import Settings

KEY = "gcp"

# GKE makes every node of a pool anew for a change in one of these.
_FIXED_IN_A_POOL = {"machine_type", "zone", "capacity", "reservation", "topology", "disk_gib"}


def is_named(settings: Settings) -> bool:
    return settings.gcp is not None


def settings_of(cluster: Cluster) -> dict[str, Any]:
    assert cluster.settings.gcp is not None
    return cluster.settings.gcp.model_dump(mode="json", exclude={"regions"})


def identity(cluster: Cluster, compared_with: Cluster) -> dict[str, Any]:
    settings = cluster.settings
    assert settings.gcp is not None
    return {"project_name": settings.project_name, KEY: settings.gcp.model_dump(include={"project", "network"})}


def replaces_pool(old: tuple[Cluster, Pool], new: tuple[Cluster, Pool], changed: Collection[str]) -> bool:
    return not _FIXED_IN_A_POOL.isdisjoint(changed)
