"""Work as a team member would write it, for the twin. A pod that runs `sleep` stays Running there."""

import json

from charts import volcano
from charts.jobset import JOBSET
from charts.kueue.api import QUEUE_LABEL
from charts.trainer.runtimes import CLUSTER_RUNTIME, NODE, RUNTIME, TORCH_RUNTIME, TRAIN_JOB
from fleet import names
from fleet.shared.kinds import JOB, POD
from tests.support.twins import kubectl

SLEEP = ["sleep", "3600"]


def resources(gpus):
    return {"requests": {"cpu": "1"}, "limits": {names.GPU_RESOURCE: str(gpus)} if gpus else {}}


def placement(pool):
    return {
        "nodeSelector": {names.POOL_LABEL: pool},
        "tolerations": [{"key": names.GPU_RESOURCE, "operator": "Exists"}],
    }


def template(team, scheduler, gpus=8, pool="h100", **changes):
    """A pod template that goes through this scheduler. For Kueue, the label on the job does that."""
    spec = {
        "restartPolicy": "Never",
        "containers": [{"name": "main", "image": "example", "command": SLEEP, "resources": resources(gpus)}],
        **(placement(pool) if pool else {}),
        **({"schedulerName": scheduler} if scheduler in ("volcano", "yunikorn") else {}),
    }
    annotations = {volcano.QUEUE_ANNOTATION: team} if scheduler == "volcano" else {}
    return {"metadata": {"annotations": annotations, "labels": changes.pop("labels", {})}, "spec": spec | changes}


def _labels(team, scheduler):
    return {QUEUE_LABEL: team} if scheduler == "kueue" else {}


def pod(name, team, scheduler, **changes):
    made = template(team, scheduler, **changes)
    return POD(name, team, **made["metadata"], spec=made["spec"])


def job(name, team, scheduler, **changes):
    return JOB(name, team, labels=_labels(team, scheduler), spec={"template": template(team, scheduler, **changes)})


def job_set(name, team, scheduler, **changes):
    replicated = {"name": "main", "template": {"spec": {"template": template(team, scheduler, **changes)}}}
    return JOBSET(name, team, labels=_labels(team, scheduler), spec={"replicatedJobs": [replicated]})


def volcano_job(name, team, scheduler, **changes):
    task = {"name": "main", "replicas": 1, "template": {"spec": template(team, None, **changes)["spec"]}}
    return volcano.VOLCANO_JOB(name, team, spec={"schedulerName": scheduler, "queue": team, "tasks": [task]})


def train_job(name, team, scheduler, gpus=8, pool="h100"):
    runtime = RUNTIME if scheduler in ("volcano", "yunikorn") else CLUSTER_RUNTIME
    replicated = {"name": NODE, "template": {"spec": {"template": {"spec": placement(pool)}}}}
    patch = {"template": {"spec": {"replicatedJobs": [replicated]}}}
    spec = {
        "runtimeRef": {"name": TORCH_RUNTIME, "kind": runtime.kind},
        "trainer": {"numNodes": 1, "command": SLEEP, "resourcesPerNode": resources(gpus)},
        "runtimePatches": [{"manager": "example.com/member", "trainingRuntimeSpec": patch}],
    }
    return TRAIN_JOB(name, team, labels=_labels(team, scheduler), spec=spec)


def as_member(twin, team, *arguments, stdin=None, check=True):
    """Run kubectl with the rights of the group that has the team's name."""
    identity = ("--as", "member", "--as-group", team, "--namespace", team)
    return kubectl(twin, *identity, *arguments, stdin=stdin, check=check)


def submit(twin, manifest, *flags, check=True):
    team = manifest["metadata"]["namespace"]
    return as_member(
        twin, team, "create", "--validate=false", "-f", "-", *flags, stdin=json.dumps(manifest), check=check
    )
