"""Read the JobSets that are running on a pool, and check their placement and Ready counts. Nothing is written."""

import asyncio
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from charts.jobset import EXCLUSIVE_ANNOTATION, JOBSET, NAME_LABEL
from clouds.kube.objects import condition, dig, is_leaving, labels_of, name_of, owners_of, uid_of
from fleet import names
from fleet.model import Pool
from fleet.shared.kinds import JOB, POD, Manifest
from fleet.tables.tpu import SliceShape
from validation.engine.probing import Concluded, Probing
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.probes.neighbours import asks_for, has_ended
from validation.probes.pods import in_turn, node_of
from validation.result import Fix, Outcome, failed, passed
from validation.tpu.claims import Usage
from validation.tpu.counts import FIX
from validation.tpu.hosts import shape_of, slice_of_host
from validation.tpu.placement import judge_spread, replica_count

_REPLICATED_JOB_LABEL = "jobset.sigs.k8s.io/replicatedjob-name"


@dataclass(frozen=True)
class Training:
    jobset: Manifest
    # Its unfinished Jobs, and by each one's UID the pods that are neither finished nor leaving.
    jobs: Sequence[Manifest]
    pods: Mapping[str, Sequence[Manifest]]

    @classmethod
    def of(cls, jobset: Manifest, jobs: Sequence[Manifest], pods: Sequence[Manifest]) -> "Training":
        by_job = defaultdict(list)
        for pod in pods:
            if not (is_leaving(pod) or has_ended(pod)):
                for owner in owners_of(pod):
                    by_job[owner].append(pod)
        own = (job for job in jobs if uid_of(jobset) in owners_of(job) and not is_leaving(job))
        return cls(jobset, [job for job in own if not (condition(job, "Complete") or condition(job, "Failed"))], by_job)

    @property
    def name(self) -> str:
        return f"{self.jobset['metadata']['namespace']}/{name_of(self.jobset)}"

    def pods_of(self, job: Manifest) -> Sequence[Manifest]:
        return self.pods.get(uid_of(job), ())


def _size_of(job: Manifest) -> int:
    parallelism, completions = job["spec"].get("parallelism", 1), job["spec"].get("completions")
    return int(parallelism if completions is None else min(parallelism, completions))


def _is_exclusive(job: Manifest) -> bool:
    return bool(dig(job, "metadata", "annotations", EXCLUSIVE_ANNOTATION) == names.GKE_NODE_POOL_LABEL)


def judge_training_placement(training: Training, slice_of: Mapping[str, str], shape: SliceShape) -> Judgement:
    """Only a Job that is meant as one slice is judged. Others may lie across slices on purpose, or share one."""
    if not shape.multi_host:
        return passed()
    exclusive, whole, pool_of = {}, {}, dict(slice_of)
    for job in training.jobs:
        pods = [pod for pod in training.pods_of(job) if node_of(pod) and asks_for(pod, names.TPU_RESOURCE)]
        if not any(node_of(pod) in slice_of for pod in pods):
            continue
        # Two pools of the config can have one shape, and a node selector for the shape then fits both.
        pool_of |= {node_of(pod): "one outside this pool" for pod in pods if node_of(pod) not in slice_of}
        if _is_exclusive(job):
            exclusive[name_of(job)] = pods
        elif _size_of(job) == shape.hosts:
            whole[name_of(job)] = pods
    for name, pods in whole.items():
        if (outcome := judge_spread({name: pods}, pool_of)).verdict.is_bad:
            return replace(
                outcome, fix=Fix(f"Annotate the JobSet: {EXCLUSIVE_ANNOTATION}: {names.GKE_NODE_POOL_LABEL}")
            )
    return judge_spread(exclusive, pool_of)


def judge_training_counts(training: Training) -> Judgement:
    """The count has to agree with the pods. It need not be full: training may be starting, or waiting for a slice."""
    ready: Counter[str] = Counter()
    for job in training.jobs:
        ready_pods = sum(condition(pod, "Ready") is not None for pod in training.pods_of(job))
        is_ready = ready_pods + (dig(job, "status", "succeeded") or 0) >= _size_of(job)
        ready[labels_of(job).get(_REPLICATED_JOB_LABEL, "")] += is_ready
    replicated = training.jobset["spec"]["replicatedJobs"]
    for name in (each["name"] for each in replicated):
        reported = replica_count(training.jobset, name, "ready")
        # Only a Job that is not there yet, since it waits for another, may lack its count.
        if reported != ready[name] and (reported is not None or name in ready):
            said = "no count of" if reported is None else reported
            return failed(f"it reports {said} Ready replicas of {name}, and its pods make {ready[name]} Ready", FIX)
    total = sum(each.get("replicas", 1) for each in replicated)
    return passed(f"training JobSet {training.name} rightly reports {ready.total()} of {total} replicas Ready")


def judge_training(training: Training, slice_of: Mapping[str, str], shape: SliceShape) -> Judgement:
    jobset = training.jobset
    if is_leaving(jobset) or dig(jobset, "spec", "suspend") or dig(jobset, "status", "terminalState"):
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
    """Returns the evidence, or ends the check."""
    kube, slice_of = probing.run.kube, slice_of_host(usage.slices)
    members = (pod for pod in usage.holders if NAME_LABEL in labels_of(pod))
    evidence: list[str] = []
    for namespace, name in sorted({(pod["metadata"]["namespace"], labels_of(pod)[NAME_LABEL]) for pod in members}):

        async def attempt(namespace: str = namespace, name: str = name) -> Judgement:
            jobs, pods = await asyncio.gather(
                *(kube.list(kind, namespace, labels=f"{NAME_LABEL}={name}") for kind in (JOB, POD))
            )
            jobset = await kube.get(JOBSET, name, namespace)
            return judge_training(Training.of(jobset, jobs, pods), slice_of, shape_of(pool)) if jobset else passed()

        outcome = await probing.poll(attempt)
        if outcome.verdict.is_bad:
            raise Concluded(outcome)
        evidence += outcome.evidence
    return tuple(evidence)
