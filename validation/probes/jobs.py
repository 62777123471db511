"""Create a probe Job, and watch it with its pods and their events."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Self

from charts import probe_pods
from clouds.kube.views import Event, Job, Pod, Resource, owned_by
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


def only_on(label: str, operator: str, values: Iterable[str]) -> Manifest:
    """A pod's affinity for the nodes that match one expression."""
    terms = [{"matchExpressions": [{"key": label, "operator": operator, "values": sorted(set(values))}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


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

    jobs: Informer[Job]
    pods: Informer[Pod]
    events: Informer[Event]

    @classmethod
    async def watch(cls, probing: Probing, namespace: str, labels: str | None = None) -> Self:
        """Start watching. Call this before creating anything, since earlier events are not listed."""
        run = probing.run
        chosen = run.own_objects if labels is None else labels

        async def start() -> Self:
            jobs, pods = run.informer(JOB, Job, namespace, chosen), run.informer(POD, Pod, namespace, chosen)
            return cls(*await asyncio.gather(jobs, pods, run.informer(EVENT, Event, namespace)))

        return await probing.retry(start)

    def view(self, probing: Probing, jobs: Sequence[Resource], size: int) -> PodsView:
        """The pods of these Jobs as they are now. Their progress goes into the check's timeline."""
        pods = owned_by(self.pods.seen, jobs)
        if any(pod.node for pod in pods):
            probing.mark("bound")
        if any(pod.phase == "Succeeded" for pod in pods):
            probing.mark("ran")
        return PodsView.of(jobs, pods, self.events.seen, size)


@dataclass(frozen=True)
class StartedJob:
    # As admission left it.
    created: Job
    informers: JobInformers

    def view(self, probing: Probing) -> PodsView:
        live = self.informers.jobs.latest(self.created) or self.created
        return self.informers.view(probing, [live], self.created.completions)


async def start_job(probing: Probing, manifest: Manifest) -> StartedJob:
    informers = await JobInformers.watch(probing, manifest["metadata"]["namespace"])
    return StartedJob(Job((await probing.create(JOB, manifest)).raw), informers)
