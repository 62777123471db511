"""Read the JobSets that are running on a pool, and check their placement and Ready counts. Nothing is written."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from charts.jobset import EXCLUSIVE_ANNOTATION, JOBSET, NAME_LABEL
from clouds.kube.views import Job, Pod
from fleet import names
from fleet.model import Pool
from fleet.shared.kinds import JOB, POD
from fleet.tables.tpu import SliceShape
from validation.engine.probing import Concluded, Probing
from validation.engine.waiting import Judgement, Timeout, Waiting, in_turn
from validation.result import Fix, Outcome, failed, passed
from validation.systems.jobset.views import JobSet, replica_count
from validation.tpu.allocation import Usage
from validation.tpu.counts import FIX
from validation.tpu.hosts import shape_of, slice_of_host
from validation.tpu.placement import judge_spread

_REPLICATED_JOB_LABEL = "jobset.sigs.k8s.io/replicatedjob-name"


@dataclass(frozen=True)
class Training:
    jobset: JobSet
    # Its unfinished Jobs, and by each one's UID the pods that are neither finished nor terminating.
    jobs: Sequence[Job]
    pods: Mapping[str, Sequence[Pod]]

    @classmethod
    def of(cls, jobset: JobSet, jobs: Sequence[Job], pods: Sequence[Pod]) -> "Training":
        by_job = defaultdict(list)
        for pod in pods:
            if not (pod.is_terminating or pod.has_ended):
                for owner in pod.owner_uids:
                    by_job[owner].append(pod)
        own = (job for job in jobs if jobset.uid in job.owner_uids and not job.is_terminating)
        return cls(jobset, [job for job in own if not job.has_ended], by_job)

    @property
    def name(self) -> str:
        return f"{self.jobset.namespace}/{self.jobset.name}"

    def pods_of(self, job: Job) -> Sequence[Pod]:
        return self.pods.get(job.uid, ())


def _is_exclusive(job: Job) -> bool:
    return job.annotations.get(EXCLUSIVE_ANNOTATION) == names.GKE_NODE_POOL_LABEL


def judge_training_placement(training: Training, slice_of: Mapping[str, str], shape: SliceShape) -> Judgement:
    """Fail a Job that is meant as one slice and is not on one. Others may lie across slices on purpose."""
    if not shape.multi_host:
        return passed()
    exclusive, whole, pool_of = {}, {}, dict(slice_of)
    for job in training.jobs:
        pods = [pod for pod in training.pods_of(job) if pod.node and pod.asks_for(names.TPU_RESOURCE)]
        if not any(pod.node in slice_of for pod in pods):
            continue
        # Two pools of the config can have one shape, and a node selector for the shape then fits both.
        pool_of |= {pod.node: "one outside this pool" for pod in pods if pod.node not in slice_of}
        if _is_exclusive(job):
            exclusive[job.name] = pods
        elif job.size == shape.hosts:
            whole[job.name] = pods
    for name, pods in whole.items():
        if (outcome := judge_spread({name: pods}, pool_of)).verdict.is_bad:
            return replace(
                outcome, fix=Fix(f"Annotate the JobSet: {EXCLUSIVE_ANNOTATION}: {names.GKE_NODE_POOL_LABEL}")
            )
    return judge_spread(exclusive, pool_of)


def judge_training_counts(training: Training) -> Judgement:
    """Pass if the Ready count agrees with the pods. It need not be full: training may be starting, or waiting."""
    ready: Counter[str] = Counter()
    for job in training.jobs:
        ready_pods = sum(pod.is_ready for pod in training.pods_of(job))
        is_ready = ready_pods + job.succeeded >= job.size
        ready[job.labels.get(_REPLICATED_JOB_LABEL, "")] += is_ready
    for name in training.jobset.replicas:
        reported = replica_count(training.jobset, name, "ready")
        # Only a Job that is not there yet, since it waits for another, may lack its count.
        if reported != ready[name] and (reported is not None or name in ready):
            said = "no count of" if reported is None else reported
            return failed(f"it reports {said} Ready replicas of {name}, and its pods make {ready[name]} Ready", FIX)
    total = sum(training.jobset.replicas.values())
    return passed(f"training JobSet {training.name} rightly reports {ready.total()} of {total} replicas Ready")


def judge_training(training: Training, slice_of: Mapping[str, str], shape: SliceShape) -> Judgement:
    jobset = training.jobset
    if jobset.is_terminating or jobset.is_suspended or jobset.terminal_state:
        return passed(f"training JobSet {training.name} is stopping")
    state = in_turn(
        lambda: judge_training_placement(training, slice_of, shape), lambda: judge_training_counts(training)
    )
    if not isinstance(state, Outcome) or not state.verdict.is_bad:
        return state
    # The objects were read one after another, and a JobSet that is starting or restarting is between states.
    outcome = replace(state, cause=f"training JobSet {training.name}: {state.cause}")
    return Waiting(f"JobSet {training.name} to settle", Timeout.SILENCE, outcome)


async def check_training(probing: Probing, pool: Pool, usage: Usage) -> tuple[str, ...]:
    """Judge each JobSet that is running on the pool. Returns the evidence, or ends the check."""
    kube, slice_of = probing.run.kube, slice_of_host(usage.slices)
    members = (pod for pod in usage.holders if NAME_LABEL in pod.labels)
    evidence: list[str] = []
    for namespace, name in sorted({(pod.namespace, pod.labels[NAME_LABEL]) for pod in members}):

        async def attempt(namespace: str = namespace, name: str = name) -> Judgement:
            jobs, pods = await asyncio.gather(
                *(kube.list(kind, namespace, labels=f"{NAME_LABEL}={name}") for kind in (JOB, POD))
            )
            jobset = await kube.get(JOBSET, name, namespace)
            if jobset is None:
                return passed()
            training = Training.of(JobSet(jobset), list(map(Job, jobs)), list(map(Pod, pods)))
            return judge_training(training, slice_of, shape_of(pool))

        outcome = await probing.poll(attempt)
        if outcome.verdict.is_bad:
            raise Concluded(outcome)
        evidence += outcome.evidence
    return tuple(evidence)
