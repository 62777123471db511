"""Create a probe Job, and watch it with its pods and their events."""

import asyncio
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from charts import probe_pods
from clouds.kube.objects import dig, owned_by
from fleet.shared.kinds import EVENT, JOB, POD, Manifest
from validation import programs
from validation.engine.informer import Informer
from validation.engine.inventory import RUN_LABEL
from validation.engine.probing import Probing
from validation.engine.state import Run
from validation.probes.pods import PodsView

PROBE_LABEL = "muster/probe"

# Only for a run that is killed and never swept: the cluster then ends and removes the Job by itself.
_SPARE_SECONDS = 900
_KEEP_FINISHED_SECONDS = 3 * 3600


def probe_name(run: Run, role: str) -> str:
    return f"muster-{role}-{run.id}"


def pod_labels(run: Run, role: str) -> dict[str, str]:
    return {RUN_LABEL: run.id, PROBE_LABEL: role}


def probe_pod(
    run: Run,
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    requests: Mapping[str, str] = probe_pods.REQUESTS,
) -> dict[str, Any]:
    return probe_pods.probe_pod_spec(run.cluster, command, env, requests) | run.targets.pod_fields


def nonce_pod(run: Run, requests: Mapping[str, str] = probe_pods.REQUESTS) -> dict[str, Any]:
    return probe_pod(run, programs.command("nonce"), {"NONCE": run.nonce}, requests)


def probe_job(
    run: Run,
    role: str,
    namespace: str,
    pod: Mapping[str, Any],
    *,
    size: int = 1,
    labels: Mapping[str, str] | None = None,
    annotations: Mapping[str, str] | None = None,
    extra_pod_labels: Mapping[str, str] | None = None,
    pod_annotations: Mapping[str, str] | None = None,
) -> Manifest:
    metadata = {"labels": {**pod_labels(run, role), **(extra_pod_labels or {})}, "annotations": pod_annotations or {}}
    spec = {
        "parallelism": size,
        "completions": size,
        # For a pod that is evicted. One whose program fails ends the check at once.
        "backoffLimit": 2 * size,
        "activeDeadlineSeconds": 3 * run.cluster.settings.validation.start_timeout_seconds + _SPARE_SECONDS,
        "ttlSecondsAfterFinished": _KEEP_FINISHED_SECONDS,
        "template": {"metadata": metadata, "spec": pod},
    }
    return JOB(probe_name(run, role), namespace, labels=labels, annotations=annotations, spec=spec)


@dataclass(frozen=True)
class JobInformers:
    """The Jobs, pods and events of one probe namespace."""

    jobs: Informer
    pods: Informer
    events: Informer

    @classmethod
    async def watch(cls, probing: Probing, namespace: str, labels: str | None = None) -> "JobInformers":
        """Call this before creating anything, since earlier events are not listed."""
        run = probing.run
        labels = run.own_objects if labels is None else labels
        wanted = ((JOB, labels), (POD, labels), (EVENT, ""))
        return cls(
            *await probing.retry(lambda: asyncio.gather(*(run.informer(kind, namespace, of) for kind, of in wanted)))
        )

    def view(self, probing: Probing, jobs: Sequence[Manifest], size: int) -> PodsView:
        pods = owned_by(self.pods.seen, jobs)
        if any(dig(pod, "spec", "nodeName") for pod in pods):
            probing.mark("bound")
        if any(dig(pod, "status", "phase") == "Succeeded" for pod in pods):
            probing.mark("ran")
        return PodsView.of(jobs, pods, self.events.seen, size)


@dataclass(frozen=True)
class StartedJob:
    # As the API server answered the create.
    created: Manifest
    informers: JobInformers

    def viewer(self, probing: Probing) -> Callable[[], PodsView]:
        size = self.created["spec"]["completions"]
        return lambda: self.informers.view(probing, [self.informers.jobs.latest(self.created) or self.created], size)


async def start_job(probing: Probing, manifest: Manifest) -> StartedJob:
    informers = await JobInformers.watch(probing, manifest["metadata"]["namespace"])
    return StartedJob(await probing.create(JOB, manifest), informers)
