"""Tetris, a made-up scheduler. Tests copy this file to `charts/tetris/__init__.py`."""

from charts import cel
from charts.quotas import team_quotas
from charts.steps import Chart
from charts.system import (
    NO_CONFIG_RULES,
    NO_OBJECTS,
    NO_POLICY_PART,
    NO_VERSION_LIMITS,
    Pin,
    Stage,
    System,
    TeamRuntime,
    TeamSupport,
    Webhooks,
)

PIN = Pin("tetris", "tetris", "tetris", Chart("tetris", "https://charts.example.com"), "1.0.0")

_BOUND = cel.rule(f"variables.accelerated.all(pod, {cel.bound_by('tetris')})", "team {team} needs schedulerName tetris")

SYSTEM = System(
    pin=PIN,
    earlier_pins=(),
    stage=Stage.SCHEDULER,
    steps=lambda cluster: [
        PIN.install(cluster, {"queues": {quota.team.name: quota.ceiling for quota in team_quotas(cluster, "tetris")}})
    ],
    objects=NO_OBJECTS,
    webhooks=Webhooks("Tetris", (), (), None),
    versions=NO_VERSION_LIMITS,
    config=NO_CONFIG_RULES,
    needs_volumes=False,
    borrowed_namespaces=(),
    scheduler_name="tetris",
    teams=TeamSupport(
        rules=(_BOUND,),
        counts_by_pool=False,
        namespace_labels={},
        queue_label=None,
        runtime=lambda _: TeamRuntime(scheduler_name="tetris", metadata={}, pod_group_policy=None),
    ),
    policy=NO_POLICY_PART,
    workloads=(),
    job_kinds=(),
    passive_workloads=(),
    read_only_workloads=(),
    resources=(),
    built_in=(),
    chart_kinds=(),
)
