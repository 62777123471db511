"""YuniKorn: gang scheduling, with a queue for each team's namespace."""

from collections.abc import Iterator, Mapping
from typing import Any

from charts import cel, probe_pods
from charts.config_text import config_text
from charts.images import image
from charts.quotas import Quota, team_quotas
from charts.steps import Chart, Step
from charts.system import (
    NO_POLICY_PART,
    ConfigRules,
    OwnObjects,
    Pin,
    Stage,
    System,
    TeamRuntime,
    TeamSupport,
    Versions,
    Webhooks,
    nothing,
)
from fleet.model import Cluster
from fleet.shared.errors import Mistake
from fleet.shared.kinds import MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS, Manifest
from fleet.shared.quantity import parse_quantity
from fleet.systems import YUNIKORN

PIN = Pin(YUNIKORN, "yunikorn", "yunikorn", Chart("yunikorn", "https://apache.github.io/yunikorn-release"), "1.8.0")

SCHEDULER_NAME = "yunikorn"
PROBE_NAMESPACE = "muster-probe-yunikorn"
# The chart writes the first. The second is outside Helm, and wins key by key.
DEFAULTS_CONFIG_MAP = "yunikorn-defaults"
OVERRIDE_CONFIG_MAP = "yunikorn-configs"
ADMISSION_NAME = "yunikorn-admission-controller"
# The admission controller makes these when it starts, and they outlive it.
ADMISSION_WEBHOOKS = {
    f"{ADMISSION_NAME}-mutations": MUTATING_WEBHOOKS,
    f"{ADMISSION_NAME}-validations": VALIDATING_WEBHOOKS,
}
QUEUES_KEY = "queues.yaml"
APP_ID = "yunikorn.apache.org/app-id"
# YuniKorn takes the first of these that a pod has.
APP_ID_LABELS = (APP_ID, "applicationId", "spark-app-selector")

# The value that would hand every pod of the cluster to YuniKorn, Volcano's included.
_TAKEOVER_VALUE = "embedAdmissionController"


def _resources(quantities: Mapping[str, str]) -> dict[str, str]:
    """Spell quantities as YuniKorn takes them: CPUs as `vcore`, and no fractions or exponents."""
    return {
        "vcore" if name == "cpu" else name: (
            f"{round(parse_quantity(amount) * 1000)}m" if name == "cpu" else str(int(parse_quantity(amount)))
        )
        for name, amount in quantities.items()
    }


def _team_queue(quota: Quota) -> dict[str, Any]:
    limits = {"max": quota.ceiling, "guaranteed": {} if quota.team.paused else quota.own}
    resources = {kind: _resources(amounts) for kind, amounts in limits.items() if amounts}
    return {"name": quota.team.name, "resources": resources}


def _queues(cluster: Cluster) -> dict[str, Any]:
    probe = {"name": PROBE_NAMESPACE, "resources": {"max": _resources(probe_pods.QUOTA)}}
    teams = [_team_queue(quota) for quota in team_quotas(cluster, YUNIKORN)]
    partition = {
        "name": "default",
        # A pod goes to its namespace's queue whatever it asks for, and no queue is made on demand.
        "placementrules": [{"name": "tag", "value": "namespace", "create": False}],
        "preemption": {"enabled": False},
        "queues": [{"name": "root", "submitacl": "*", "queues": [probe, *teams]}],
    }
    return {"partitions": [partition]}


def _steps(cluster: Cluster) -> Iterator[Step]:
    scheduler = image(cluster, "docker.io/apache/yunikorn", f"scheduler-{PIN.version_in(cluster)}")
    placeholder = image(cluster, "registry.k8s.io/pause", "3.7")
    values = {
        "image": {**scheduler.values, "pullPolicy": "IfNotPresent"},
        _TAKEOVER_VALUE: False,
        "enableWebService": False,
        "nodeSelector": dict(cluster.system_pool.selector),
        "yunikornDefaults": {
            QUEUES_KEY: config_text(_queues(cluster), cluster.systems[YUNIKORN].config),
            "service.placeholderImage": str(placeholder),
        },
    }
    yield PIN.install(cluster, values, [scheduler, placeholder])


def _base_objects(_: Cluster) -> Iterator[Manifest]:
    # The placeholder pods of a gang do not meet the restricted level.
    yield probe_pods.probe_namespace(PROBE_NAMESPACE, pod_security="baseline")


def _mistakes(cluster: Cluster) -> Iterator[Mistake]:
    if cluster.systems[YUNIKORN].values.get(_TAKEOVER_VALUE):
        problem = "must stay false: it hands every pod of the cluster to YuniKorn, past the other schedulers"
        yield Mistake(f"{cluster.helm_path(YUNIKORN, 'values')}.{_TAKEOVER_VALUE}", problem, True)


_APP_ID_SOURCES = (
    f"pod.?metadata.?labels[?'{APP_ID}']",
    f"pod.?metadata.?annotations[?'{APP_ID}']",
    *(f"pod.?metadata.?labels[?'{label}']" for label in APP_ID_LABELS[1:]),
)
_APP_IDS = f"[{', '.join(_APP_ID_SOURCES)}].filter(id, id.orValue('') != '').map(id, id.value())"
_IS_TEAMS_OWN = cel.either(
    "size(ids) == 0",
    "ids[0].startsWith(request.namespace + '.')",
    "ids[0] == 'yunikorn-' + request.namespace + '-autogen'",
)
_TEAM_RULES = (
    cel.rule(
        f"variables.accelerated.all(pod, {cel.bound_by(SCHEDULER_NAME)})",
        f"accelerator pods of team {cel.TEAM} need schedulerName {SCHEDULER_NAME}",
    ),
    # Application ids are one name space for the cluster, and a pod joins the queue of the application that it names.
    cel.rule(
        f"variables.accelerated.map(pod, {_APP_IDS}).all(ids, {_IS_TEAMS_OWN})",
        f"the {APP_ID} of an accelerator pod must start with the name of its team and a dot, as in {cel.TEAM}.run-1",
    ),
)

SYSTEM = System(
    pin=PIN,
    earlier_pins=(),
    stage=Stage.SCHEDULER,
    steps=_steps,
    objects=OwnObjects(base=_base_objects, queues=nothing, team_runtimes=nothing, images=nothing),
    webhooks=Webhooks("YuniKorn", (), (), _TAKEOVER_VALUE),
    versions=Versions(
        oldest_kubernetes=None,
        newest_kubernetes={(1, 8): (1, 34), (1, 9): (1, 36)},
        oldest_chart=None,
        built_against={},
    ),
    config=ConfigRules(
        cautions=nothing,
        name_mistakes=nothing,
        mistakes=_mistakes,
        whole_config_value=("yunikornDefaults", QUEUES_KEY),
        refused_in_probes={},
    ),
    needs_volumes=False,
    borrowed_namespaces=(),
    scheduler_name=SCHEDULER_NAME,
    teams=TeamSupport(
        rules=_TEAM_RULES,
        counts_by_pool=False,
        namespace_labels={},
        queue_label=None,
        runtime=lambda _: TeamRuntime(scheduler_name=SCHEDULER_NAME, metadata={}, pod_group_policy=None),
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
