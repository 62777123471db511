"""Pod statuses and events, worded as a kubelet words them."""

import contextlib
import os

from clouds.kube.client import path_of
from fleet.shared.kinds import EVENT, POD, Manifest
from twin.cluster.api import Api, ApiError, now


def waiting(reason: str, message: str = "") -> Manifest:
    return {"waiting": {"reason": reason, "message": message}}


def terminated(exit_code: int, message: str, started: str) -> Manifest:
    reason = "Error" if exit_code else "Completed"
    facts = {"exitCode": exit_code, "reason": reason, "message": message, "startedAt": started, "finishedAt": now()}
    return {"terminated": facts}


def pod_status(pod: Manifest, phase: str, state: Manifest, **container_fields: object) -> Manifest:
    """Return the status of a pod whose containers are all in one state."""
    running = "running" in state
    reason = None if running else {"Succeeded": "PodCompleted", "Failed": "PodFailed"}.get(phase, "ContainersNotReady")
    conditions = [{"type": "Initialized", "status": "True", "lastTransitionTime": pod["metadata"]["creationTimestamp"]}]
    conditions += [
        {"type": kind, "status": str(running), "reason": reason, "lastTransitionTime": now()}
        for kind in ("ContainersReady", "Ready")
    ]
    shared = {"ready": running, "started": running, "restartCount": 0, "state": state, **container_fields}
    containers = [{"name": each["name"], "image": each["image"], **shared} for each in pod["spec"]["containers"]]
    return {"phase": phase, "conditions": conditions, "containerStatuses": containers}


def report(api: Api, pod: Manifest, status: Manifest) -> None:
    """Write a pod's status. The uid keeps it off a newer pod of the same name."""
    metadata = pod["metadata"]
    path = path_of(POD, metadata["namespace"], metadata["name"]) + "/status"
    api.patch(path, {"metadata": {"uid": metadata["uid"]}, "status": status})


def warn(api: Api, pod: Manifest, reason: str, message: str) -> None:
    metadata = pod["metadata"]
    subject = {"apiVersion": "v1", "kind": "Pod", **{key: metadata[key] for key in ("namespace", "name", "uid")}}
    event = EVENT(
        f"{metadata['name'][:200]}.{os.urandom(8).hex()}",
        metadata["namespace"],
        involvedObject=subject,
        type="Warning",
        reason=reason,
        message=message,
        source={"component": "kubelet", "host": pod["spec"]["nodeName"]},
        reportingComponent="kubelet",
        firstTimestamp=now(),
        lastTimestamp=now(),
        count=1,
    )
    with contextlib.suppress(ApiError):  # events are best-effort, here as in any cluster
        api.create(event)
