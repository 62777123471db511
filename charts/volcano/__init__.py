"""Volcano: gang scheduling, with a Queue for each team."""

from collections.abc import Iterator
from typing import Any

from charts import probe_pods
from charts.config_text import config_text
from charts.images import image
from charts.quotas import team_quotas
from charts.steps import KEEP, Chart, Step, WebhookWait
from charts.system import WAIT_OBJECT, Pin, System, Webhooks, requests
from fleet.model import Cluster
from fleet.shared.kinds import NAMESPACE, RESOURCE_QUOTA, Kind, Manifest
from fleet.systems import VOLCANO

PIN = Pin(VOLCANO, "volcano", "volcano-system", Chart("volcano", "https://volcano-sh.github.io/helm-charts"), "1.15.1")

QUEUE = Kind("scheduling.volcano.sh/v1beta1", "Queue", "queues", namespaced=False)
POD_GROUP = Kind("scheduling.volcano.sh/v1beta1", "PodGroup", "podgroups")
VOLCANO_JOB = Kind("batch.volcano.sh/v1alpha1", "Job", "jobs")
VOLCANO_CRON_JOB = Kind("batch.volcano.sh/v1alpha1", "CronJob", "cronjobs")
JOB_FLOW = Kind("flow.volcano.sh/v1alpha1", "JobFlow", "jobflows")
JOB_TEMPLATE = Kind("flow.volcano.sh/v1alpha1", "JobTemplate", "jobtemplates")
HYPER_NODE = Kind("topology.volcano.sh/v1alpha1", "HyperNode", "hypernodes", namespaced=False)

SCHEDULER_NAME = "volcano"
PROBE_NAMESPACE = "muster-probe-volcano"
QUEUE_ANNOTATION = "scheduling.volcano.sh/queue-name"
GANG_SIZE_ANNOTATION = "scheduling.volcano.sh/group-min-member"
GROUP_ANNOTATION = "scheduling.k8s.io/group-name"


def _scheduler_config(cluster: Cluster) -> dict[str, Any]:
    # `enqueue` holds a job's pods back until the nodes for them exist, so an autoscaler would never see a need.
    grows = any(pool.min_nodes < pool.max_nodes for pool in cluster.pools[1:])
    tiers = [("priority", "gang", "conformance"), ("drf", "predicates", "proportion", "nodeorder", "binpack")]
    return {
        "actions": "allocate, backfill" if grows else "enqueue, allocate, backfill",
        "tiers": [{"plugins": [{"name": plugin} for plugin in tier]} for tier in tiers],
    }


def _steps(cluster: Cluster) -> Iterator[Step]:
    images = [
        image(cluster, f"docker.io/volcanosh/vc-{part}", f"v{PIN.version_in(cluster)}")
        for part in ("scheduler", "controller-manager", "webhook-manager")
    ]
    values = {
        "basic": {
            "image_registry": images[0].registry,
            "image_tag_version": images[0].tag,
            "image_pull_policy": "IfNotPresent",
        },
        "custom": {
            "scheduler_config_override": config_text(_scheduler_config(cluster), cluster.systems[VOLCANO].config),
            # Despite its name, this is the node selector.
            "default_ns": dict(cluster.system_pool.selector),
            # Every upgrade makes a new CA, which a second replica would not pick up.
            "admission_replicas": 1,
            "admission_resources": requests(),
            "controller_resources": requests("256Mi"),
            "scheduler_resources": requests("512Mi"),
        },
    }
    yield PIN.install(cluster, values, images)
    yield WebhookWait(PIN.release, VOLCANO, QUEUE, QUEUE(WAIT_OBJECT, spec={"weight": 1}))


def _base_objects(_: Cluster) -> Iterator[Manifest]:
    yield probe_pods.probe_namespace(PROBE_NAMESPACE)
    # The chart hard-codes a critical priority class, which GKE allows only under a quota that names it.
    # Every cluster gets the quota, since an existing one may be GKE too.
    yield NAMESPACE(PIN.namespace, annotations=KEEP)
    critical = {
        "scopeName": "PriorityClass",
        "operator": "In",
        "values": ["system-cluster-critical", "system-node-critical"],
    }
    yield RESOURCE_QUOTA(
        "muster-critical-pods",
        PIN.namespace,
        spec={"hard": {"pods": "100"}, "scopeSelector": {"matchExpressions": [critical]}},
    )


def probe_queue(name: str) -> Manifest:
    return QUEUE(name, spec={"weight": 1, "capability": dict(probe_pods.QUOTA)})


def _queue_objects(cluster: Cluster) -> Iterator[Manifest]:
    yield probe_queue(probe_pods.QUEUE)
    for quota in team_quotas(cluster, VOLCANO):
        yield QUEUE(quota.team.name, spec={"weight": 1, **({"capability": quota.ceiling} if quota.ceiling else {})})


SYSTEM = System(
    PIN,
    _steps,
    base_objects=_base_objects,
    queue_objects=_queue_objects,
    webhooks=Webhooks("Volcano", (8443,), ("volcano.sh",), None),
    workloads=(VOLCANO_JOB, VOLCANO_CRON_JOB, POD_GROUP, JOB_FLOW, JOB_TEMPLATE),
    resources=(QUEUE, HYPER_NODE),
    built_in=((QUEUE, "root"), (QUEUE, "default")),
    scheduler_name=SCHEDULER_NAME,
)
