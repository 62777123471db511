"""YuniKorn: gang scheduling, with a queue for each team's namespace."""

from collections.abc import Iterator, Mapping
from typing import Any

from charts import probe_pods
from charts.config_text import config_text
from charts.images import image
from charts.quotas import Quota, team_quotas
from charts.steps import Chart, Step
from charts.system import Pin, System, Webhooks
from fleet.model import Cluster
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


def _resources(quantities: Mapping[str, str]) -> dict[str, str]:
    """YuniKorn has its own name for CPUs, and takes no fractions or exponents."""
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
        # It would hand every pod of the cluster to YuniKorn, Volcano's included.
        "embedAdmissionController": False,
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


SYSTEM = System(
    PIN,
    _steps,
    base_objects=_base_objects,
    webhooks=Webhooks("YuniKorn", (), (), "embedAdmissionController"),
    scheduler_name=SCHEDULER_NAME,
)
