"""The baseline: `kubectl create` and `kubectl wait` for one test job of each system, asking only that it completes.

It has the pods, queues and rights of Muster's probes, but no negative control, and it does not wait for its cleanup.
"""

import json
import secrets
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from charts import jobset, probe_pods, slurm, trainer, volcano, yunikorn
from charts.kueue import api as kueue
from charts.trainer.runtimes import CLUSTER_RUNTIME, PROBE_RUNTIME, TRAIN_JOB
from fleet import names
from fleet.model import Cluster
from fleet.shared.kinds import JOB, Manifest
from twin import tools
from validation import programs

COMPLETE = "condition=Complete"


def _job(
    name: str, namespace: str, pod: Manifest, size: int = 1, of_pod: Manifest | None = None, **metadata: dict[str, str]
) -> Manifest:
    spec = {"parallelism": size, "completions": size, "template": {"metadata": of_pod or {}, "spec": pod}}
    return JOB(name, namespace, spec=spec, **metadata)


def _slurm_pod(cluster: Cluster) -> Manifest:
    """Muster's client, which ends when its batch jobs have ended."""
    env = {
        "NONCE": "none",
        "JOB_NAME": "baseline",
        "SLURM_HOST": slurm.REST_HOST,
        "SLURM_PORT": str(slurm.REST_PORT),
        "SLURM_USER": slurm.USER,
        "SLURM_TOKEN_FILE": f"/token/{slurm.TOKEN_KEY}",
        "SLURM_PARTITION": slurm.PROBE_PARTITION,
        "SLURM_PARTITIONS": slurm.PROBE_PARTITION,
    }
    pod = probe_pods.probe_pod_spec(cluster, programs.command("slurm"), env)
    pod["containers"][0]["volumeMounts"] = [{"name": "token", "mountPath": "/token"}]
    return {**pod, "volumes": [{"name": "token", "secret": {"secretName": slurm.TOKEN_SECRET}}]}


def _slices(cluster: Cluster, name: str) -> tuple[Manifest, str]:
    pool = cluster.tpu_pools[0]
    assert pool.slice
    pod = probe_pods.probe_pod_spec(
        cluster, ["sleep", "600"], requests={names.TPU_RESOURCE: str(pool.slice.chips_per_host)}
    )
    job = _job(
        name, "", {**pod, "nodeSelector": dict(pool.selector), "tolerations": pool.tolerations}, pool.slice.hosts
    )
    spec = {"replicatedJobs": [{"name": "slice", "replicas": len(pool.groups), "template": {"spec": job["spec"]}}]}
    exclusive = {jobset.EXCLUSIVE_ANNOTATION: names.GKE_NODE_POOL_LABEL}
    ready = f"jsonpath={{.status.replicatedJobsStatus[0].ready}}={len(pool.groups)}"
    return jobset.JOBSET(name, probe_pods.TPU_NAMESPACE, annotations=exclusive, spec=spec), ready


def steps(cluster: Cluster) -> list[tuple[Manifest, str]]:
    """Each job, and what `kubectl wait` waits for."""
    name, command = f"baseline-{secrets.token_hex(3)}", programs.command("nonce")
    pod = probe_pods.probe_pod_spec(cluster, command, {"NONCE": "none"})
    queued = {kueue.QUEUE_LABEL: probe_pods.QUEUE}
    group = {"name": "gang", "minMember": 2, "minResource": probe_pods.REQUESTS, "nodeSelector": pod["nodeSelector"]}
    gang = {
        "labels": {"yunikorn.apache.org/app-id": name},
        "annotations": {
            "yunikorn.apache.org/task-groups": json.dumps([group]),
            "yunikorn.apache.org/task-group-name": "gang",
        },
    }
    training = {
        "runtimeRef": {"name": PROBE_RUNTIME, "kind": CLUSTER_RUNTIME.kind},
        "trainer": {"numNodes": 2, "command": list(command), "env": [{"name": "NONCE", "value": "none"}]},
    }
    jobs = [
        _job(name, probe_pods.PLAIN_NAMESPACE, pod),
        _job(name, kueue.PROBE_NAMESPACE, pod, labels=queued),
        _job(
            name,
            volcano.PROBE_NAMESPACE,
            {**pod, "schedulerName": "volcano"},
            2,
            annotations={volcano.GANG_SIZE_ANNOTATION: "2"},
        ),
        _job(name, yunikorn.PROBE_NAMESPACE, {**pod, "schedulerName": "yunikorn"}, 2, gang),
        _job(name, slurm.PROBE_NAMESPACE, _slurm_pod(cluster)),
        TRAIN_JOB(name, trainer.PROBE_NAMESPACE, spec=training),
        TRAIN_JOB(name, kueue.TRAINER_PROBE_NAMESPACE, labels=queued, spec=training),
    ]
    return [*((job, COMPLETE) for job in jobs), _slices(cluster, name)]


def _completes(kubeconfig: Path, job: Manifest, awaited: str, seconds: int) -> bool:
    def kubectl(*arguments: str) -> bool:
        command = [
            str(tools.kubectl()),
            "--kubeconfig",
            str(kubeconfig),
            "--cache-dir",
            str(kubeconfig.parent / "cache"),
            *arguments,
            "-f",
            "-",
        ]
        return subprocess.run(command, input=json.dumps(job), text=True, capture_output=True).returncode == 0

    try:
        return kubectl("create", "--validate=false") and kubectl("wait", f"--for={awaited}", f"--timeout={seconds}s")
    finally:
        kubectl("delete", "--wait=false")


def serial_seconds(cluster: Cluster, kubeconfig: Path) -> float:
    began = time.perf_counter()
    if not all(_completes(kubeconfig, job, awaited, 60) for job, awaited in steps(cluster)):
        raise SystemExit("The baseline did not pass on a healthy twin.")
    return time.perf_counter() - began


def raises_an_alarm(cluster: Cluster, kubeconfig: Path, seconds: int) -> bool:
    """For counting faults, the jobs go side by side. That gives the same verdict sooner."""
    with ThreadPoolExecutor(8) as threads:
        return not all(list(threads.map(lambda step: _completes(kubeconfig, *step, seconds), steps(cluster))))
