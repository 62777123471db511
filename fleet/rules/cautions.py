"""Settings that are allowed, but may not do what their author expects."""

from collections.abc import Iterator

from fleet.cloud import Cloud
from fleet.model import Cluster
from fleet.names import SLURM_TAINT
from fleet.rules import gcp
from fleet.settings.pools import Capacity
from fleet.systems import KUEUE, SLURM


def cautions(cluster: Cluster) -> Iterator[str]:
    yield from gcp.cautions(cluster)
    slurm_pools = [pool for pool in cluster.pools if pool.for_slurm]
    if cluster.enabled(SLURM) and not slurm_pools:
        yield "Slurm has only the probe's worker. Name pools in helm.slurm.pools to give users a partition."
    for pool in slurm_pools:
        if pool.min_nodes < pool.max_nodes:
            yield f"Slurm does not grow node_pools.{pool.name}. Only its min of {pool.min_nodes} nodes get workers."
        if cluster.cloud == Cloud.EXISTING:
            yield f"Taint the nodes of node_pools.{pool.name} in {cluster.name} with {SLURM_TAINT}=true:NoSchedule."
        for name, settings in cluster.settings.teams.items():
            if pool.name in settings.quota:
                yield f"teams.{name}.quota.{pool.name} has no effect where Slurm has that pool."
    for pool in cluster.pools:
        if pool.settings.capacity == Capacity.QUEUED:
            yield (
                f"node_pools.{pool.name} gets nodes only through a ProvisioningRequest, and the teams' queues make "
                'none. Make your own (docs/gcp.md), or use "flex-start", which grows for any pending pod.'
            )

    resources = {pool.name: pool.accelerator for pool in cluster.team_pools}
    for team in cluster.teams:
        kinds = [resources[pool] for pool, amount in team.accelerators.items() if amount]
        if team.scheduler != KUEUE and len(set(kinds)) < len(kinds):
            yield f"teams.{team.name}: {team.scheduler} counts by resource, so it adds up the quotas of like pools."
