"""The drift of an existing cluster's stack, which Pulumi reads."""

from clouds.programs.refresh import read_stack, stray_stacks
from fleet.model import Cluster

__all__ = ["is_absent", "read_stack", "stray_stacks", "where_asked"]


def is_absent(cluster: Cluster) -> bool:
    """Always False: there is no cloud to ask, and a cluster that does not answer may well exist."""
    return False


def where_asked(cluster: Cluster) -> str:
    return "the cloud"
