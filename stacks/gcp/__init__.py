"""The stack of a regional GKE cluster."""

import pulumi

from fleet.model import Cluster
from stacks.gcp.control_plane import declare_control_plane, kubernetes_provider
from stacks.gcp.network import declare_network
from stacks.gcp.pools import declare_pools
from stacks.gcp.project import declare_node_account, open_project
from stacks.pulumi_target import Guard, Target


def declare_cluster(cluster: Cluster, guard: Guard) -> Target:
    project = open_project(cluster)
    account = declare_node_account(cluster, project)
    network = declare_network(cluster, project, account)
    gke = declare_control_plane(cluster, project, account, network)
    # Turning Slurm off changes its pools, so they wait for the guard too.
    pools = declare_pools(cluster, project, account, gke, after=guard([gke]))

    pulumi.export("node_service_account", account.email)
    where = f"--project {project.settings.project} --location {cluster.region}"
    pulumi.export("connect", f"gcloud container clusters get-credentials {cluster.cloud_name} {where} --dns-endpoint")
    return Target(kubernetes_provider(gke), pools, cluster.settings.deletion_protection)
