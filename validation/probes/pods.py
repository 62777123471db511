"""Judge the pods of a probe: were they made, who bound them, and did they really run."""

import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from clouds.kube.objects import condition, dig, is_leaving, name_of, reporter_of, uid_of, words_of
from fleet.shared.kinds import Manifest
from fleet.shared.text import some
from validation.engine.refusals import dead_webhook, judge_dead_webhook
from validation.engine.waiting import (
    JOB_BOUND,
    JOB_RAN,
    SYSTEM_POOL,
    Judgement,
    Timeout,
    Waiting,
    at_once,
    silence,
    stated,
)
from validation.result import Outcome, Verdict, failed, passed, unproven

DEFAULT_SCHEDULER = "default-scheduler"

# A healthy exclusive JobSet says these until the leader of a slice is bound.
_EXPECTED_REFUSAL = re.compile(r"follower pod|leader pod")
_PASSING_PULL_ERROR = re.compile(r"toomanyrequests|\b(429|50[234])\b|QPS exceeded|timeout", re.IGNORECASE)
_PULL_ERRORS = ("ErrImagePull", "ImagePullBackOff", "InvalidImageName", "ErrImageNeverPull")
_KUBELET_REJECTIONS = ("Evicted", "OutOf", "UnexpectedAdmissionError", "NodeAffinity")
_NO_ROOM = re.compile(r"Insufficient|Too many pods")
# GKE's autoscaling profile gives the default scheduler another name.
_DEFAULT_SCHEDULERS = (DEFAULT_SCHEDULER, "gke.io/default-scheduler", "gke.io/optimize-utilization-scheduler")


@dataclass(frozen=True)
class PodsView:
    jobs: Sequence[Manifest]
    # Every pod that the Jobs ever had.
    all_pods: Sequence[Manifest]
    # Without those that were evicted, which the Jobs replace.
    pods: Sequence[Manifest]
    events: Mapping[str, Sequence[Manifest]]
    size: int

    @classmethod
    def of(
        cls, jobs: Sequence[Manifest], pods: Sequence[Manifest], events: Iterable[Manifest], size: int
    ) -> "PodsView":
        by_object = defaultdict(list)
        for event in events:
            by_object[dig(event, "involvedObject", "uid")].append(event)
        return cls(jobs, pods, [pod for pod in pods if not _was_disrupted(pod)], dict(by_object), size)

    def events_of(self, items: Iterable[Manifest], reason: str | None = None) -> list[Manifest]:
        found = (event for item in items for event in self.events.get(uid_of(item), ()))
        return [event for event in found if reason in (None, event.get("reason"))]

    @property
    def bound(self) -> list[Manifest]:
        return [pod for pod in self.pods if node_of(pod)]


def node_of(pod: Manifest) -> str:
    return str(dig(pod, "spec", "nodeName") or "")


def _was_disrupted(pod: Manifest) -> bool:
    reason = str(dig(pod, "status", "reason") or "")
    pushed_out = is_leaving(pod) or condition(pod, "DisruptionTarget") or reason.startswith(_KUBELET_REJECTIONS)
    return bool(pushed_out) and dig(pod, "status", "phase") != "Succeeded"


def in_turn(*judges: Callable[[], Judgement]) -> Judgement:
    """The first judgement that is not a pass, or else a pass with the evidence of all."""
    evidence: list[str] = []
    for judge in judges:
        state = judge()
        if not isinstance(state, Outcome) or state.verdict != Verdict.PASSED:
            return state
        evidence += state.evidence
    return passed(*evidence)


def judge_made(view: PodsView) -> Judgement:
    if len(view.pods) >= view.size:
        return passed()
    said = [words_of(pod["status"]) for pod in view.all_pods if dig(pod, "status", "reason")]
    fix = "Look at what evicts or deletes pods in the probe namespace."
    if ended := next(filter(None, (condition(job, "Failed") for job in view.jobs)), None):
        return at_once(unproven(f"the probe Job ended early: {words_of(ended)}", fix, *said), JOB_RAN)
    refusals = [event.get("message", "") for event in view.events_of(view.jobs, "FailedCreate")]
    if refusals and not _EXPECTED_REFUSAL.search(refusals[-1]):
        return _judge_refused_pod(refusals[-1])
    if said:
        # The Job controller waits longer before each replacement.
        outcome = unproven(f"the probe's pods are turned out of their nodes: {said[-1]}", fix, *said)
        return silence("a pod to be replaced", outcome)
    cause = f"the Job controller made {len(view.pods)} of {view.size} pods"
    return silence("pods to be made", failed(cause, "Check kube-controller-manager.", *refusals[-1:]))


def _judge_refused_pod(message: str) -> Waiting:
    if webhook := dead_webhook(message):
        # The Job controller backs off, so a webhook that is back is not called again at once.
        return judge_dead_webhook(webhook, message, Timeout.SILENCE)
    if "quota" in message:
        outcome = unproven(f"a ResourceQuota refuses the probe's pod: {message}", "Raise or delete that quota.")
    else:
        outcome = unproven(f"the probe's pod is refused: {message}", "Exempt the probe namespaces from that rule.")
    # A new namespace gets its service account, and a new quota its status, a moment after it is made.
    if "serviceaccount" in message or "status unknown" in message:
        return silence("the namespace to be ready", outcome)
    return stated(outcome, JOB_BOUND)


def judge_scheduler_name(view: PodsView, scheduler: str) -> Judgement:
    for pod in view.all_pods:
        named = dig(pod, "spec", "schedulerName")
        if not _is_scheduler(named, scheduler):
            who = (
                "YuniKorn's admission webhook rewrites every pod" if named == "yunikorn" else "a webhook rewrites pods"
            )
            cause = f"{who}: a pod that asked for {scheduler} was given to {named}"
            fix = "Delete that webhook's configuration. For YuniKorn, also set embedAdmissionController to false."
            return at_once(failed(cause, fix, f"pod {name_of(pod)} has schedulerName {named}"), JOB_BOUND)
    return passed()


def _is_scheduler(name: str, scheduler: str) -> bool:
    return name in _DEFAULT_SCHEDULERS if scheduler == DEFAULT_SCHEDULER else name == scheduler


def judge_placed(view: PodsView, scheduler: str) -> Judgement:
    unbound = [pod for pod in view.pods if not node_of(pod)]
    if not unbound:
        return passed()
    for pod in unbound:
        if dig(pod, "status", "phase") == "Failed":
            cause = f"{scheduler} turned the probe down: {words_of(pod['status'])}"
            return at_once(failed(cause, f"Check the queue configuration of {scheduler}."), JOB_BOUND)
    said = [words_of(each) for each in (condition(pod, "PodScheduled", "False") for pod in unbound) if each]
    said = said or [words_of(event) for event in view.events_of(unbound)]
    if not said:
        cause = f"nothing picks the pods up: {scheduler} has neither bound {name_of(unbound[0])} nor said why not"
        outcome = failed(cause, f"Check that the {scheduler.removesuffix('-scheduler')} scheduler is running.")
        return Waiting(f"{scheduler} to bind", Timeout.SILENCE, outcome, (SYSTEM_POOL, JOB_BOUND))
    if view.events_of(unbound, "TriggeredScaleUp"):
        outcome = unproven(
            f"the node that the autoscaler asked for did not come: {said[-1]}", "Check the cloud's quota."
        )
        return Waiting("a node that is starting", Timeout.STARTING, outcome, (SYSTEM_POOL,))
    if _NO_ROOM.search(said[-1]):
        outcome = unproven(f"the system pool has no room for the probe: {said[-1]}", "Raise system_pool.max.")
    else:
        outcome = failed(f"{scheduler} does not place the probe: {said[-1]}", "Correct what the scheduler names.")
    return Waiting(f"{scheduler} to find a node", Timeout.SILENCE, outcome, (SYSTEM_POOL, JOB_BOUND))


def judge_binder(view: PodsView, scheduler: str) -> Judgement:
    """Events are the only record of who bound a pod."""
    evidence = []
    for pod in view.pods:
        binders = {reporter_of(event) for event in view.events_of([pod], "Scheduled")}
        if others := [binder for binder in binders if not _is_scheduler(binder, scheduler)]:
            cause = f"pod {name_of(pod)} was bound by {some(others)}, not by {scheduler}"
            return at_once(failed(cause, f"Stop {some(others)} from taking other schedulers' pods."), JOB_BOUND)
        if not binders:
            cause = f"pod {name_of(pod)} is on a node, but no event says that {scheduler} put it there"
            return silence("the Scheduled event", unproven(cause, "Check that the cluster records events."))
        evidence.append(f"pod {name_of(pod)} was bound to {node_of(pod)} by {scheduler}")
    return passed(*evidence)


def judge_bound(view: PodsView, scheduler: str) -> Judgement:
    return in_turn(
        lambda: judge_scheduler_name(view, scheduler),
        lambda: judge_made(view),
        lambda: judge_placed(view, scheduler),
        lambda: judge_binder(view, scheduler),
    )


def container_state(pod: Manifest, state: str) -> Manifest | None:
    statuses = dig(pod, "status", "containerStatuses") or ()
    return next(filter(None, (dig(status, "state", state) for status in statuses)), None)


def judge_starting(view: PodsView, pod: Manifest) -> Waiting:
    """For a pod that is bound and whose container has not started."""
    waiting = container_state(pod, "waiting") or {}
    image = pod["spec"]["containers"][0]["image"]
    complaints = [words_of(event) for event in view.events_of([pod]) if event.get("reason", "").startswith("Failed")]
    if waiting.get("reason") in _PULL_ERRORS:
        fix = "Set validation.image to one that the nodes can pull, or validation.image_pull_secrets."
        outcome = unproven(f"the image {image} cannot be pulled: {words_of(waiting)}", fix, *complaints[-3:])
        if _PASSING_PULL_ERROR.search(" ".join([words_of(waiting), *complaints])):
            return Waiting("the registry to answer", Timeout.STARTING, outcome, (JOB_RAN,))
        return stated(outcome, JOB_RAN)
    # The pull begins only once the volumes are mounted.
    unmounted = view.events_of([pod], "FailedMount") and not view.events_of([pod], "Pulling")
    if waiting.get("reason", "").endswith("Error") or unmounted:
        cause = f"the probe's container cannot start: {complaints[-1] if complaints else words_of(waiting)}"
        return Waiting(
            "the container to be made", Timeout.SILENCE, failed(cause, "Correct what the kubelet names."), (JOB_RAN,)
        )
    cause = f"pod {name_of(pod)} did not start on {node_of(pod)}: {words_of(waiting) or 'the kubelet says nothing'}"
    outcome = unproven(cause, "Check the node, or raise validation.start_timeout_seconds.", *complaints[-3:])
    note = "the image to be pulled" if view.events_of([pod], "Pulling") else "the container to start"
    return Waiting(note, Timeout.STARTING, outcome, (JOB_RAN,))


def judge_finished(view: PodsView) -> Judgement:
    for pod in view.pods:
        if dig(pod, "status", "phase") == "Failed":
            ended = container_state(pod, "terminated") or pod["status"]
            cause = f"the probe program failed on {node_of(pod)}: {words_of(ended)[-600:]}"
            return at_once(unproven(cause, "Check the node, and that validation.image has Python 3."), JOB_RAN)
    for pod in view.pods:
        if dig(pod, "status", "phase") not in ("Running", "Succeeded"):
            return judge_starting(view, pod)
    if running := [name_of(pod) for pod in view.pods if dig(pod, "status", "phase") == "Running"]:
        outcome = unproven(f"pod {some(running)} runs and does not finish", "Look at its log and its node.")
        return Waiting("the probe program to finish", Timeout.STARTING, outcome, (JOB_RAN,))
    return passed()


def answer_of(pod: Manifest) -> dict[str, Any]:
    """What the program wrote as its termination message."""
    try:
        answer = json.loads((container_state(pod, "terminated") or {}).get("message", ""))
    except (ValueError, RecursionError):
        return {}
    return answer if isinstance(answer, dict) else {}


def judge_proof(view: PodsView, proof: str) -> Judgement:
    for pod in view.pods:
        if answer_of(pod).get("proof") != proof:
            cause = f"pod {name_of(pod)} is marked Succeeded, but nothing shows that it ran: it returned no nonce"
            return at_once(unproven(cause, f"Check that {node_of(pod)} is a real node with a kubelet."), JOB_RAN)
    return passed(*(f"pod {name_of(pod)} ran and returned the run's nonce" for pod in view.pods))


def judge_ran(view: PodsView, proof: str, scheduler: str = DEFAULT_SCHEDULER) -> Judgement:
    return in_turn(
        lambda: judge_made(view),
        lambda: judge_placed(view, scheduler),
        lambda: judge_finished(view),
        lambda: judge_proof(view, proof),
    )
