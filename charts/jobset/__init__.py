"""JobSet, which Trainer builds on and which places TPU slices."""

import json
import zlib
from collections.abc import Iterator
from typing import Any

from charts.images import image
from charts.probe_pods import PLAIN_NAMESPACE, probe_pod_spec
from charts.steps import Chart, Step, WebhookWait
from charts.system import WAIT_OBJECT, Pin, System, Webhooks
from fleet import systems
from fleet.model import Cluster
from fleet.shared.kinds import Kind

PIN = Pin(systems.JOBSET, "jobset", "jobset-system", Chart("jobset", "oci://registry.k8s.io/jobset/charts"), "0.12.0")

JOBSET = Kind("jobset.x-k8s.io/v1alpha2", "JobSet", "jobsets")

NAME_LABEL = "jobset.sigs.k8s.io/jobset-name"
JOB_INDEX_LABEL = "jobset.sigs.k8s.io/job-index"
JOB_KEY_LABEL = "jobset.sigs.k8s.io/job-key"
EXCLUSIVE_ANNOTATION = "alpha.jobset.sigs.k8s.io/exclusive-topology"


def _steps(cluster: Cluster) -> Iterator[Step]:
    controller = image(cluster, "registry.k8s.io/jobset/jobset", f"v{PIN.version_in(cluster)}")
    values: dict[str, Any] = {
        "image": {**controller.values, "pullPolicy": "IfNotPresent"},
        "controller": {"nodeSelector": dict(cluster.system_pool.selector)},
    }
    # An upgrade blanks the webhook's certificate, which the chart declares as empty. A new pod makes it again,
    # and is not Ready before, so every change of the release has to replace the pod.
    customized = json.dumps(PIN.install(cluster, values).values, sort_keys=True)
    values["controller"]["podAnnotations"] = {"muster/values": f"crc32-{zlib.crc32(customized.encode()):08x}"}
    yield PIN.install(cluster, values, [controller])
    job = {"name": "check", "template": {"spec": {"template": {"spec": probe_pod_spec(cluster, ["true"])}}}}
    yield WebhookWait(
        PIN.release, PIN.system, JOBSET, JOBSET(WAIT_OBJECT, PLAIN_NAMESPACE, spec={"replicatedJobs": [job]})
    )


SYSTEM = System(PIN, _steps, webhooks=Webhooks("JobSet", (9443,), (JOBSET.group, "jobset"), None), workloads=(JOBSET,))
