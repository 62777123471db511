"""Each team's namespace, and its members' access to it."""

from collections.abc import Iterator

from charts.catalog import enabled_systems
from charts.kueue import api as kueue
from charts.own import rbac
from charts.steps import KEEP
from fleet import names
from fleet.model import Cluster, Team
from fleet.shared.kinds import CLUSTER_ROLE, NAMESPACE, Manifest
from fleet.systems import KUEUE

SCHEDULER_LABEL = "muster/scheduler"
POOLS_ANNOTATION = "muster/pools"

_MEMBER_ROLE = "muster-team-member"
_READER_ROLE = "muster-queue-reader"


def team_namespaces(cluster: Cluster) -> Iterator[Manifest]:
    for team in cluster.teams:
        labels = {SCHEDULER_LABEL: team.scheduler, **(kueue.OPT_IN if team.scheduler == KUEUE else {})}
        # Removing a team from the config must not delete its work and its data.
        annotations = dict(KEEP)
        if pools := required_pools(cluster, team):
            annotations[POOLS_ANNOTATION] = ",".join(pools)
        yield NAMESPACE(team.name, labels=labels, annotations=annotations)


def required_pools(cluster: Cluster, team: Team) -> list[str]:
    """The pools of which the team's pods must name one, where its scheduler alone would let them into another.

    Kueue has a flavor for each pool. The others count an A100 and an H100 alike.
    """
    if team.scheduler == KUEUE:
        return []
    usable = {name for name, amount in team.accelerators.items() if amount or team.borrow}
    own = [pool for pool in cluster.team_pools if pool.name in usable]
    others = {pool.accelerator for pool in cluster.team_pools if pool.name not in usable}
    if all(names.POOL_LABEL in pool.selector for pool in own) and any(pool.accelerator in others for pool in own):
        return [pool.name for pool in own]
    return []


def team_access(cluster: Cluster) -> Iterator[Manifest]:
    teams = [team for team in cluster.teams if team.groups]
    if not teams:
        return
    systems = enabled_systems(cluster)
    # Whoever can write a Workload can shrink what Kueue counts for a job.
    submitted = [kind for system in systems for kind in system.workloads if kind != kueue.WORKLOAD]
    visible = [kind for system in systems for kind in (*system.workloads, *system.resources)]
    yield CLUSTER_ROLE(_MEMBER_ROLE, rules=rbac.rules(visible, rbac.READ) + rbac.rules(submitted, rbac.WRITE))
    yield CLUSTER_ROLE(_READER_ROLE, rules=rbac.rules((kind for kind in visible if not kind.namespaced), rbac.READ))
    everyone = dict.fromkeys(name for team in teams for name in team.groups)
    yield rbac.binding(_READER_ROLE, _READER_ROLE, [rbac.group(name) for name in everyone])
    for team in teams:
        members = [rbac.group(name) for name in team.groups]
        yield rbac.binding("muster-team-edit", "edit", members, team.name)
        yield rbac.binding(_MEMBER_ROLE, _MEMBER_ROLE, members, team.name)
