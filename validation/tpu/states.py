"""The deep check: walk a JobSet through its states, and compare its replica counts at each."""

from clouds.kube.objects import condition, dig, name_of
from fleet.model import Pool
from fleet.shared.kinds import Manifest
from fleet.shared.text import some
from validation import programs
from validation.engine.probing import Probing
from validation.engine.waiting import JOB_RAN, Judgement, Timeout, Waiting, at_once, silence
from validation.probes.pods import PodsView, container_state, in_turn, judge_ran, node_of
from validation.probes.pool_locks import await_departure
from validation.result import Outcome, failed, passed, unproven
from validation.tpu.claims import Claim
from validation.tpu.counts import FIX, Counts, counts, judge_counts, judge_started
from validation.tpu.jobsets import slice_jobset, slice_pod, waiting_pod
from validation.tpu.monitoring import compare_with_monitoring
from validation.tpu.probe_jobset import ProbeJobSet, free_slices, trial_of
from validation.tpu.ready import await_all_ready, await_none_ready


def judge_stopped(view: PodsView) -> Judgement:
    """A JobSet that only says it is suspended still holds its chips."""
    if staying := [name_of(pod) for pod in view.pods if dig(pod, "status", "phase") != "Succeeded"]:
        cause = f"the JobSet was suspended again, but pod {some(staying)} was not stopped"
        return silence(f"{len(staying)} pods to stop", failed(cause, FIX))
    return passed()


def judge_ended(live: Manifest | None, wanted: str) -> Judgement:
    if condition(live, wanted):
        return passed()
    state = dig(live, "status", "terminalState") or "unfinished"
    return silence("the JobSet to end", failed(f"a JobSet that should be {wanted} is {state}", FIX))


def judge_exited(view: PodsView, placement: Judgement) -> Judgement:
    """The failure has to be the program's own, and not an eviction or a deadline."""
    if any((container_state(pod, "terminated") or {}).get("exitCode") == 1 for pod in view.all_pods):
        return passed()
    for pod in view.pods:
        if dig(pod, "status", "phase") == "Succeeded":
            cause = f"pod {name_of(pod)} is marked Succeeded, although its program only fails"
            return at_once(unproven(cause, f"Check the kubelet of {node_of(pod)}."), JOB_RAN)
    outcome = unproven("no pod that is meant to fail exited with code 1", "Check that validation.image has `false`.")
    return in_turn(
        lambda: placement,
        lambda: judge_started(view),
        lambda: Waiting("the probe program to fail", Timeout.STARTING, outcome, (JOB_RAN,)),
    )


async def _compare(trial: ProbeJobSet, when: str, expected: Counts) -> list[str]:
    evidence = await trial.probing.require(lambda: judge_counts(trial.live, expected, when))
    specified = {"specified": trial.claim.replicas, **expected}
    return [*evidence, *await compare_with_monitoring(trial, specified, when)]


async def _suspend_and_resume(probing: Probing, claim: Claim) -> list[str]:
    run, replicas = probing.run, claim.replicas
    async with trial_of(probing, claim, slice_jobset(run, claim, waiting_pod(run, claim), "-walk")) as trial:
        await await_none_ready(trial)
        evidence = await _compare(trial, "while suspended", counts(suspended=replicas))
        await trial.resume()
        await await_all_ready(trial)
        evidence += await _compare(trial, "once resumed", counts(ready=replicas, active=replicas))
        await trial.suspend()
        await probing.require(lambda: judge_stopped(trial.view()))
        await await_departure(probing, claim.pool)
        return evidence + await _compare(trial, "suspended again", counts(suspended=replicas))


async def _succeed(probing: Probing, claim: Claim) -> list[str]:
    run = probing.run
    pod = slice_pod(run, claim, programs.command("nonce"), {"NONCE": run.nonce})
    async with trial_of(probing, claim, slice_jobset(run, claim, pod, "-pass")) as trial:
        await trial.resume()
        await trial.require(
            lambda view: in_turn(lambda: trial.judge_placement(view), lambda: judge_ran(view, run.proof))
        )
        await probing.require(lambda: judge_ended(trial.live, "Completed"))
        return await _compare(trial, "after every pod returned the run's nonce", counts(succeeded=1))


async def _fail(probing: Probing, claim: Claim) -> list[str]:
    manifest = slice_jobset(probing.run, claim, slice_pod(probing.run, claim, ["false"]), "-fail", replaces_pods=False)
    async with trial_of(probing, claim, manifest) as trial:
        await trial.resume()
        await trial.require(lambda view: judge_exited(view, trial.judge_placement(view)))
        await probing.require(lambda: judge_ended(trial.live, "Failed"))
        return await _compare(trial, "after a pod failed", counts(failed=1))


async def check_states(pool: Pool, ready_check: str, probing: Probing) -> Outcome:
    await probing.after(ready_check)
    async with free_slices(probing, pool) as claim:
        evidence = await _suspend_and_resume(probing, claim)
    # One slice is enough to see a JobSet end.
    for ending in (_succeed, _fail):
        async with free_slices(probing, pool, most=1) as claim:
            evidence += await ending(probing, claim)
    # The picture in a report is to show the Ready check's placement, and not that of the last of these.
    probing.details.pop("slices", None)
    return passed(*evidence)
