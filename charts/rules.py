"""Rules for the config that need to know the charts."""

from collections.abc import Iterator

from charts.catalog import BY_KEY, SCHEDULERS, SYSTEMS
from charts.user_jobs import user_job_rules
from charts.versions import version_rules
from fleet.model import Cluster
from fleet.rules.teams import name_is_taken
from fleet.settings.pools import Capacity
from fleet.shared.errors import Mistake

_RELEASE_NAMESPACES = {pin.namespace for system in SYSTEMS for pin in system.pins}


def chart_rules(cluster: Cluster) -> Iterator[Mistake | str]:
    """Yield one cluster's mistakes, and its warnings as strings."""
    for system in SYSTEMS:
        yield from system.config.cautions(cluster)
    yield from _queue_cautions(cluster)
    yield from version_rules(cluster)
    yield from user_job_rules(cluster)
    yield from _replaced_configs(cluster)
    yield from (name_is_taken(team.name) for team in cluster.teams if team.name in _RELEASE_NAMESPACES)
    for system in SYSTEMS:
        yield from system.config.name_mistakes(cluster)
    for system in SYSTEMS:
        yield from system.config.mistakes(cluster)


def _queue_cautions(cluster: Cluster) -> Iterator[str]:
    """Warn where the teams' queues will not do what the config seems to say."""
    for pool in cluster.pools:
        if pool.settings.capacity == Capacity.QUEUED:
            yield (
                f"node_pools.{pool.name} gets nodes only through a ProvisioningRequest, and the teams' queues make "
                'none. Make your own (docs/gcp.md), or use "flex-start", which grows for any pending pod.'
            )
    resources = {pool.name: pool.accelerator for pool in cluster.team_pools}
    for team in cluster.teams:
        kinds = [resources[pool] for pool, amount in team.accelerators.items() if amount]
        if not SCHEDULERS[team.scheduler].counts_by_pool and len(set(kinds)) < len(kinds):
            yield f"teams.{team.name}: {team.scheduler} counts by resource, so it adds up the quotas of like pools."


def _replaced_configs(cluster: Cluster) -> Iterator[str]:
    for key, system in BY_KEY.items():
        if system.config.whole_config_value:
            block, name = system.config.whole_config_value
            given = cluster.systems[key].values.get(block)
            if isinstance(given, dict) and name in given:
                path = f"{cluster.helm_path(key, 'values')}.{block}.{name}"
                yield f"{path} replaces all of Muster's configuration of {key}. To add to it, use helm.{key}.config."
