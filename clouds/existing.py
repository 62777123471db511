"""Reach an existing cluster through the kubeconfig context that the config names."""

from pathlib import Path

from clouds.errors import Unreachable
from clouds.kube.endpoint import Endpoint
from clouds.kube.kubeconfig import at_home, default_files, read_kubeconfig
from fleet.model import Cluster
from fleet.shared.errors import UsageError


def kubeconfig_files(cluster: Cluster) -> list[Path]:
    named = cluster.existing.kubeconfig
    return [cluster.folder / at_home(Path(named))] if named else default_files()


def existing_endpoint(cluster: Cluster) -> Endpoint:
    try:
        return read_kubeconfig(kubeconfig_files(cluster)).endpoint(cluster.existing.context)
    except UsageError as error:
        # One cluster's kubeconfig must not cost the others their verdicts.
        raise Unreachable(str(error), f"Correct the kubeconfig, or existing_clusters.{cluster.name}.") from None
