"""Kueue: quota and admission, with a ClusterQueue for each team."""

from collections.abc import Iterator
from typing import Any

from charts.config_text import config_text
from charts.images import image
from charts.kueue import api
from charts.kueue.queues import probe_namespaces, queue_objects
from charts.probe_pods import probe_namespace
from charts.steps import Chart, Step, WebhookWait
from charts.system import WAIT_OBJECT, Pin, System, Webhooks
from fleet.model import Cluster
from fleet.shared.kinds import Manifest
from fleet.systems import JOBSET, KUEUE, TRAINER

PIN = Pin(KUEUE, "kueue", "kueue-system", Chart("kueue", "oci://registry.k8s.io/kueue/charts"), "0.19.2")

_FRAMEWORKS = {JOBSET: "jobset.x-k8s.io/jobset", TRAINER: "trainer.kubeflow.org/trainjob"}


def _manager_config(cluster: Cluster) -> dict[str, Any]:
    """The chart takes this as one string, so it has to be whole."""
    workers = {
        "Job.batch": 5,
        "Workload.kueue.x-k8s.io": 10,
        "LocalQueue.kueue.x-k8s.io": 5,
        "ClusterQueue.kueue.x-k8s.io": 5,
    }
    return {
        "apiVersion": "config.kueue.x-k8s.io/v1beta2",
        "kind": "Configuration",
        "health": {"healthProbeBindAddress": ":8081"},
        "metrics": {"bindAddress": ":8443"},
        "webhook": {"port": 9443},
        "leaderElection": {"leaderElect": True, "resourceName": "c1f6bfd2.kueue.x-k8s.io"},
        "controller": {"groupKindConcurrency": workers},
        "clientConnection": {"qps": 300, "burst": 500},
        # With the default list, every pod and Deployment of the cluster is refused while Kueue is down.
        "integrations": {
            "frameworks": ["batch/job", *(name for key, name in _FRAMEWORKS.items() if cluster.enabled(key))]
        },
        "managedJobsNamespaceSelector": {"matchLabels": api.OPT_IN},
    }


def _steps(cluster: Cluster) -> Iterator[Step]:
    manager = image(cluster, "registry.k8s.io/kueue/kueue", f"v{PIN.version_in(cluster)}")
    values = {
        "controllerManager": {
            "manager": {"image": {**manager.values, "pullPolicy": "IfNotPresent"}},
            "nodeSelector": dict(cluster.system_pool.selector),
        },
        "managerConfig": {
            "controllerManagerConfigYaml": config_text(_manager_config(cluster), cluster.systems[KUEUE].config)
        },
    }
    yield PIN.install(cluster, values, [manager])
    yield WebhookWait(PIN.release, KUEUE, api.RESOURCE_FLAVOR, api.RESOURCE_FLAVOR(WAIT_OBJECT))


def _base_objects(cluster: Cluster) -> Iterator[Manifest]:
    return (probe_namespace(name, labels=api.OPT_IN) for name in probe_namespaces(cluster))


SYSTEM = System(
    PIN,
    _steps,
    base_objects=_base_objects,
    queue_objects=queue_objects,
    # 8082 serves the visibility API. While that cannot be reached, no namespace of the cluster can be deleted.
    webhooks=Webhooks("Kueue", (9443, 8082), ("kueue",), None),
    workloads=(api.WORKLOAD,),
    resources=(api.CLUSTER_QUEUE, api.LOCAL_QUEUE, api.RESOURCE_FLAVOR, *api.EXTRAS),
)
