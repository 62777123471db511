"""Kubeflow Trainer."""

from collections.abc import Iterator

from charts.images import image
from charts.probe_pods import PLAIN_NAMESPACE, probe_namespace
from charts.steps import Chart, Step, WebhookWait
from charts.system import WAIT_OBJECT, Pin, System, Webhooks, requests
from charts.trainer.runtimes import CLUSTER_RUNTIME, RUNTIME, TRAIN_JOB, probe_runtime_spec, runtime_objects
from fleet.model import Cluster
from fleet.shared.kinds import Manifest
from fleet.systems import TRAINER

PIN = Pin(
    TRAINER, "kubeflow-trainer", "kubeflow-system", Chart("kubeflow-trainer", "oci://ghcr.io/kubeflow/charts"), "2.3.0"
)

PROBE_NAMESPACE = "muster-probe-trainer"


def _steps(cluster: Cluster) -> Iterator[Step]:
    manager = image(cluster, "ghcr.io/kubeflow/trainer/trainer-controller-manager", f"v{PIN.version_in(cluster)}")
    values = {
        "image": {"registry": manager.registry, "repository": manager.path, "tag": manager.tag},
        # The bundled JobSet would collide with the release that TPU pools and Kueue also use.
        "jobset": {"install": False},
        "manager": {"nodeSelector": dict(cluster.system_pool.selector), "resources": requests()},
    }
    yield PIN.install(cluster, values, [manager])
    yield WebhookWait(
        PIN.release, TRAINER, RUNTIME, RUNTIME(WAIT_OBJECT, PLAIN_NAMESPACE, spec=probe_runtime_spec(cluster))
    )


def _base_objects(_: Cluster) -> Iterator[Manifest]:
    yield probe_namespace(PROBE_NAMESPACE)


SYSTEM = System(
    PIN,
    _steps,
    base_objects=_base_objects,
    queue_objects=runtime_objects,
    webhooks=Webhooks("Trainer", (9443,), (TRAIN_JOB.group,), None),
    workloads=(TRAIN_JOB,),
    resources=(CLUSTER_RUNTIME, RUNTIME),
)
