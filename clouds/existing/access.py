"""Reach an existing cluster through the kubeconfig context that the config names."""

from pathlib import Path

from clouds.errors import Unreachable
from clouds.kube.endpoint import Endpoint
from clouds.kube.kubeconfig import at_home, default_files, read_kubeconfig
from fleet.model import Cluster
from fleet.shared.errors import UsageError


def _kubeconfig_files(cluster: Cluster) -> list[Path]:
    named = cluster.existing.kubeconfig
    return [cluster.folder / at_home(Path(named))] if named else default_files()


def endpoint(cluster: Cluster) -> Endpoint:
    try:
        return read_kubeconfig(_kubeconfig_files(cluster)).endpoint(cluster.existing.context)
    except UsageError as error:
        # One cluster's kubeconfig must not cost the others their verdicts.
        raise Unreachable(str(error), f"Correct the kubeconfig, or existing_clusters.{cluster.name}.") from None


def function(cluster: Cluster, *, repairs: bool) -> None:
    """There is none: the kubeconfig is the only way to the cluster."""


def check_account(cluster: Cluster) -> None:
    """There is nothing to check: the context names the cluster itself."""
