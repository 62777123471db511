"""The drift of a GKE cluster's stack, which Pulumi reads."""

from clouds.programs.refresh import read_stack, stray_stacks
from fleet.model import Cluster

__all__ = ["is_absent", "read_stack", "stray_stacks", "where_asked"]


def is_absent(cluster: Cluster) -> bool:
    # Google's client is slow to import, and the search for stray stacks does not need it.
    from clouds.gcp import access

    return access.is_absent(cluster)


def where_asked(cluster: Cluster) -> str:
    return "the cloud"
