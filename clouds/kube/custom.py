"""List custom resources where taking a failure for an empty list would do harm."""

from clouds.kube.client import Kube
from fleet.shared.kinds import CRD, Kind, Manifest


async def custom_objects(kube: Kube, kind: Kind) -> list[Manifest]:
    """List all objects of a kind. Only a missing CRD means none: a 404 for the list can mean another API version."""
    return await kube.list(kind) if await kube.get(CRD, f"{kind.plural}.{kind.group}") else []
