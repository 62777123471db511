"""A user's manifest as a run submits it, and the pods that are to come of it."""

import copy
from collections.abc import Mapping
from dataclasses import replace

from charts import jobset, volcano, yunikorn
from charts.trainer.runtimes import TRAIN_JOB
from charts.user_jobs import NAME_PREFIX, UserJob, pod_templates
from clouds.kube.objects import dig
from fleet.names import JOB_NAME_LABEL
from fleet.shared.kinds import JOB, Manifest
from validation.engine.inventory import RUN_LABEL

# The label that has the job's name on each of its pods.
POD_LABEL = {
    JOB: JOB_NAME_LABEL,
    jobset.JOBSET: jobset.NAME_LABEL,
    TRAIN_JOB: jobset.NAME_LABEL,
    volcano.VOLCANO_JOB: "volcano.sh/job-name",
}

_KUEUE_PRIORITY = "kueue.x-k8s.io/priority-class"
# What the API server adds to a Job, and an export of it therefore has.
_GENERATED = ("controller-uid", "job-name", "batch.kubernetes.io/controller-uid", JOB_NAME_LABEL)
_SLEEP = {"command": ["sleep", "infinity"]}


def submission(job: UserJob, name: str, run_id: str, priority_class: str, deadline: int) -> Manifest:
    """Under a name of the run's, at a priority that preempts nobody, and apart from any real job of the same file."""
    manifest = copy.deepcopy(job.manifest)
    spec, written = manifest["spec"], manifest["metadata"]
    # Whether a job starts suspended is for Kueue's webhook to show.
    spec.pop("suspend", None)
    if job.kind == JOB:
        spec.pop("selector", None)
        spec.pop("manualSelector", None)
        # Only for a run that is killed and never swept.
        spec.setdefault("activeDeadlineSeconds", deadline)
    if job.kind == volcano.VOLCANO_JOB:
        spec["priorityClassName"] = priority_class
    for template in pod_templates(manifest):
        for field in ("priority", "preemptionPolicy"):
            template["spec"].pop(field, None)
        template["spec"]["priorityClassName"] = priority_class
        metadata = template.get("metadata") or {}
        template["metadata"] = {field: _marks(metadata.get(field), name) for field in ("labels", "annotations")}
    labels = {**_marks(written.get("labels"), name), RUN_LABEL: run_id}
    return job.kind(name, job.team, labels=labels, annotations=written.get("annotations"), spec=spec)


def never_ending(job: UserJob) -> UserJob:
    """For a twin, which ends any other pod after a second. The pods of a job that does not fit would take turns."""
    manifest = copy.deepcopy(job.manifest)
    if job.kind == TRAIN_JOB:
        manifest["spec"]["trainer"] = {**(manifest["spec"].get("trainer") or {}), **_SLEEP}
    for template in pod_templates(manifest):
        template["spec"]["containers"][0].update(_SLEEP)
    return replace(job, manifest=manifest, settings=job.settings.model_copy(update={"expect": "admitted"}))


def _marks(written: Mapping[str, str] | None, name: str) -> dict[str, str]:
    return {
        key: f"{value[:45]}-{name.removeprefix(NAME_PREFIX)}" if key in yunikorn.APP_ID_LABELS else value
        for key, value in (written or {}).items()
        if key not in (*_GENERATED, _KUEUE_PRIORITY, RUN_LABEL)
    }


def first_pods(stored: Manifest) -> int:
    """How many pods a Job, JobSet or Volcano Job has at its start, by the spec with its defaults."""
    spec = stored["spec"]
    if JOB.describes(stored):
        return _at_once(spec)
    if jobset.JOBSET.describes(stored):
        in_order = dig(spec, "startupPolicy", "startupPolicyOrder") == "InOrder"
        jobs = spec["replicatedJobs"][:1] if in_order else spec["replicatedJobs"]
        return sum(
            job.get("replicas", 1) * _at_once(job["template"]["spec"]) for job in jobs if not job.get("dependsOn")
        )
    return sum(task.get("replicas", 0) for task in spec["tasks"] if not task.get("dependsOn"))


def _at_once(spec: Manifest) -> int:
    parallelism: int = spec.get("parallelism", 1)
    return min(parallelism, int(spec.get("completions", parallelism)))
