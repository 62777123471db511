"""Judge what became of a user's job against what was expected. A refusal counts only in the cluster's own words."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from clouds.kube.client import ApiError
from clouds.kube.objects import condition, dig, name_of, words_of
from fleet.settings.validation import OwnProbe
from fleet.shared.kinds import Manifest
from fleet.shared.text import some
from validation.engine.refusals import dead_webhook, denying_webhook, judge_dead_webhook, owner_of
from validation.engine.waiting import JOB_BOUND, Judgement, Timeout, Waiting, silence
from validation.probes.pods import PodsView, container_state, node_of
from validation.result import Outcome, Verdict, failed, passed, skipped, unproven
from validation.systems.kueue.probes import QUOTA_IN_USE, judge_suspended

SIMULATED = "completion was simulated: the twin placed the pods, and executed none of their commands"

# What Volcano and YuniKorn say of a pod that its queue has no room for.
_VOLCANO_LIMIT = "Volcano holds the job and blames no node, as it does at its queue's limit"
_OVER_LIMIT = re.compile(
    f"does not fit in queue|cannot fit application|quota insufficient|overused|exceeded quota|{_VOLCANO_LIMIT}"
)
_RULE = re.compile(r"denied|violates|exceeded quota|failed quota|usage per|is forbidden")
_NOT_YET = re.compile(r"follower pod|leader pod|status unknown")
# These would stop any job, so they say nothing of the rule that a probe is about.
_OUT_OF_ORDER = re.compile(
    r"is being terminated|no PriorityClass with name|Queue \S+ (is inactive|doesn't exist)|looking up service account"
)
_FIX = "Correct the job or the team's quota, or what the probe expects."


@dataclass(frozen=True)
class ObservedJob:
    # As the API server answered the create, and as it is now.
    created: Manifest
    live: Manifest
    view: PodsView
    # None if the job is not for Kueue.
    workloads: Sequence[Manifest] | None
    # Whether the team has other work running, which may be what uses up its quota.
    team_is_busy: bool
    on_twin: bool


def is_denial(error: ApiError) -> bool:
    """A rule's word about the job, and not about the caller, nor a webhook that does not answer."""
    about_caller = re.search(r'cannot \w+ resource "', error.message)
    return bool(
        error.status < 500 and _RULE.search(error.message) and not about_caller and not dead_webhook(error.message)
    )


def judge_refusal(probe: OwnProbe, words: str, *, team_is_busy: bool = False) -> Outcome:
    if QUOTA_IN_USE in words or (team_is_busy and _OVER_LIMIT.search(words)):
        return skipped(f"the team's quota is in use, so {probe.name} shows nothing now: {words}", "Run again later.")
    if probe.expect != "refused":
        return failed(f"the job is refused: {words}", _FIX)
    if probe.saying and probe.saying not in words:
        return failed(f'the job is refused, but not with the words "{probe.saying}": {words}', _FIX)
    if not probe.saying and _OUT_OF_ORDER.search(words):
        fix = "Put that right. If it is the refusal that you expect, give its words in saying."
        return unproven(f"the job is stopped by something that is missing, and not by a rule: {words}", fix)
    if not probe.saying and (webhook := denying_webhook(words)) and (system := owner_of(webhook, "")):
        # These webhooks know no quota or policy. They refuse a malformed job, or one whose queue or runtime is gone.
        fix = "Correct the job. If it is the refusal that you expect, give its words in saying."
        return unproven(f"{system} finds the job or what it names invalid: {words}", fix)
    return passed(f"the job is refused, as expected: {words}")


def judge_job(probe: OwnProbe, seen: ObservedJob) -> Judgement:
    view = seen.view
    placed = [pod for pod in view.all_pods if node_of(pod)]
    if probe.expect == "refused" and placed:
        cause = f"the job was let in, and should be refused: pod {name_of(placed[0])} is on {node_of(placed[0])}"
        return failed(cause, "Check the team's quota and policy, or what the probe expects.")
    if seen.workloads is not None:
        queued = judge_suspended(seen.created, seen.workloads)
        if not isinstance(queued, Outcome) or queued.verdict != Verdict.PASSED:
            return queued
    if view.size and len({name_of(pod) for pod in placed}) >= view.size:
        return _judge_placed(probe, seen, placed)
    if words := _stated_refusal(seen):
        # A part of the job may be just about to be bound, or a queue about to be ready.
        outcome = judge_refusal(probe, words, team_is_busy=seen.team_is_busy)
        return Waiting("the refusal to stand", Timeout.STATED, outcome)
    if words := _held_by_volcano(view):
        # It says the same for a moment of a gang whose pods are still being made.
        return silence("Volcano's refusal to stand", judge_refusal(probe, words, team_is_busy=seen.team_is_busy))
    return _judge_unplaced(probe, seen)


def _held_by_volcano(view: PodsView) -> str | None:
    """Volcano names the nodes when they are what is lacking. At a queue's limit it only says that pods wait."""
    told = [words_of(condition(pod, "PodScheduled", "False") or {}) for pod in view.pods if not node_of(pod)]
    held = [words for words in told if "pod group is" in words]
    if held and len(view.pods) >= view.size and all(told) and not any("nodes" in words for words in told):
        return f"{_VOLCANO_LIMIT}: {held[0]}"
    return None


def _stated_refusal(seen: ObservedJob) -> str | None:
    view = seen.view
    for workload in seen.workloads or ():
        if refusal := condition(workload, "QuotaReserved", "False"):
            return f"Kueue: {words_of(refusal)}"
    unbound = [pod for pod in view.all_pods if not node_of(pod)]
    for pod in unbound:
        if dig(pod, "status", "reason") == "ApplicationRejected":
            return words_of(pod["status"])
    if limits := [words for words in _said_of(view, unbound) if _OVER_LIMIT.search(words)]:
        return limits[-1]
    if len(view.pods) < view.size or not view.size:
        warnings = [words_of(each) for each in view.events_of(view.jobs) if each.get("type") == "Warning"]
        for words in reversed(warnings):
            if (_RULE.search(words) or _OVER_LIMIT.search(words)) and not _NOT_YET.search(words):
                return words
    return None


def _said_of(view: PodsView, pods: Sequence[Manifest]) -> list[str]:
    conditions = filter(None, (condition(pod, "PodScheduled", "False") for pod in pods))
    return [words_of(each) for each in (*view.events_of(pods), *conditions)]


def _judge_unplaced(probe: OwnProbe, seen: ObservedJob) -> Waiting:
    view = seen.view
    unbound = [pod for pod in view.pods if not node_of(pod)]
    told = [words_of(each) for pod in unbound if (each := condition(pod, "PodScheduled", "False"))]
    count = f"{len(view.bound)} of {view.size or 'its'} pods"
    # A large job is not silent for as long as more of its pods are being bound.
    note = f"the job to be placed ({10 * (10 * len(view.bound) // max(view.size, 1))}% bound)"
    if not told:
        said = [words_of(event) for event in view.events_of([*view.jobs, *unbound])]
        if said and (webhook := dead_webhook(said[-1])):
            return judge_dead_webhook(webhook, said[-1], Timeout.SILENCE)
        cause = f"the job is neither placed nor refused: {count} are bound, and nothing says why"
        return silence(note, failed(cause, "Check that the controller and the scheduler of the job run.", *said[-3:]))
    if view.events_of(unbound, "TriggeredScaleUp"):
        outcome = unproven(f"a pool was woken but got no capacity: {told[-1]}", "Check the cloud's quota and stock.")
        return Waiting("capacity for the job", Timeout.CAPACITY, outcome)
    cause = f"the job is admitted, but only {count} are placed: {told[-1]}"
    if probe.expect == "refused":
        if probe.saying and (words := next((each for each in told if probe.saying in each), None)):
            return silence(note, passed(f"no pod is placed, as expected: {words}"))
        outcome = unproven(cause, "No rule or quota refused it. If the scheduler's words will do, give them in saying.")
    elif "Insufficient" in told[-1] and not seen.on_twin:
        outcome = unproven(cause, "Other work may hold the nodes. `muster rehearse` shows whether it fits empty ones.")
    else:
        outcome = failed(cause, "Correct the job's requests, selectors or tolerations, or the pools.")
    return silence(note, outcome) if seen.on_twin else Waiting(note, Timeout.AUTOSCALER, outcome, (JOB_BOUND,))


def _judge_placed(probe: OwnProbe, seen: ObservedJob, placed: Sequence[Manifest]) -> Judgement:
    queues = [dig(workload, "status", "admission", "clusterQueue") for workload in seen.workloads or ()]
    if queues and not any(queues):
        cause = "the job's pods were placed, although Kueue has not admitted it"
        return silence("Kueue's admission", failed(cause, "Find what resumes suspended jobs."))
    evidence = [
        *(f"Kueue admitted it to ClusterQueue {queue}" for queue in queues),
        f"{len(placed)} pod(s) placed on {some(sorted(set(map(node_of, placed))))}",
    ]
    if probe.expect == "admitted":
        return passed(*evidence)
    state = _judge_ended(seen)
    if isinstance(state, Outcome):
        return replace(state, evidence=(*evidence, *state.evidence, *([SIMULATED] if seen.on_twin else [])))
    return state


def _judge_ended(seen: ObservedJob) -> Judgement:
    live, pods = seen.live, seen.view.all_pods
    phase = dig(live, "status", "state", "phase")
    if phase == "Completed" or condition(live, "Complete") or condition(live, "Completed"):
        return passed(f"the {live['kind']} is complete")
    if (ended := condition(live, "Failed")) or phase in ("Failed", "Aborted", "Terminated"):
        exits = [f"pod {name_of(pod)}: exit code {end.get('exitCode')}" for pod in pods if (end := _failure_of(pod))]
        return failed(
            f"the job failed: {words_of(ended or {}) or phase}", "Run it by hand, and read its log.", *exits[:3]
        )
    if seen.on_twin and any(map(_sleeps, pods)):
        return passed()
    waits = [words_of(state) for pod in pods if (state := container_state(pod, "waiting"))]
    cause = f"the job did not complete in time{f': {waits[-1]}' if waits else ''}"
    outcome = unproven(cause, "Shorten the job, expect it only to be admitted, or raise start_timeout_seconds.")
    return Waiting("the job to complete", Timeout.STARTING, outcome)


def _failure_of(pod: Manifest) -> Manifest | None:
    return container_state(pod, "terminated") if dig(pod, "status", "phase") == "Failed" else None


def _sleeps(pod: Manifest) -> bool:
    """The twin keeps such a pod running for ever."""
    commands = (container.get("command") or [""] for container in pod["spec"]["containers"])
    return dig(pod, "status", "phase") == "Running" and any(command[0] == "sleep" for command in commands)
