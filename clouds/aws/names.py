"""What a cluster's stacks, functions and node groups are called, so that the config alone finds them."""

import hashlib
import json

from fleet.model import Cluster, Pool


def hook_stack(cluster: Cluster) -> str:
    """The stack that users name. Deploying it deploys the cluster's stack, and then validates."""
    return cluster.cloud_name


def cluster_stack(cluster: Cluster) -> str:
    return f"{cluster.cloud_name}-cluster"


def validator_function(cluster: Cluster) -> str:
    return f"{cluster.cloud_name}-validator"


def repair_function(cluster: Cluster) -> str:
    """The function that repairs drift. It exists only with `drift.repair_function`."""
    return f"{cluster.cloud_name}-repairer"


def hook_function(cluster: Cluster) -> str:
    """The function that CloudFormation calls, and that calls the validator."""
    return f"{cluster.cloud_name}-hook"


def node_group(cluster: Cluster, pool: Pool) -> str:
    """The name of the pool's node group, which changes exactly when the pool has to be replaced.

    CloudFormation creates a replacement before it deletes the original, so the two cannot share a name. What goes
    into the launch template counts too: EKS refuses a new template together with any other change.
    """
    settings, network = pool.settings, cluster.settings.aws.network(cluster.region)
    zones = [settings.zone] if settings.zone else network.zones_in(cluster.region)
    fixed = [
        pool.machine.name,
        settings.capacity,
        settings.reservation,
        settings.efa,
        pool.disk_gib,
        {zone: network.private_subnets.get(zone) for zone in zones},
        cluster.settings.tags,
    ]
    return f"{pool.groups[0].name}-{hashlib.sha256(json.dumps(fixed, sort_keys=True).encode()).hexdigest()[:8]}"
