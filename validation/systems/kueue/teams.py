"""A Kueue team's real queue is as planned, without using any of its quota."""

import asyncio
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

from charts.kueue import api
from charts.plan import Plan
from clouds.errors import Unreachable
from clouds.kube.client import ApiError
from clouds.kube.objects import condition, dig, labels_of, name_of, words_of
from clouds.kube.selectors import matches
from fleet.model import Team
from fleet.shared.kinds import JOB, NAMESPACE, Kind, Manifest
from fleet.shared.quantity import parse_quantity
from validation.engine.probing import Probing
from validation.engine.refusals import REDEPLOY, judge_error
from validation.engine.waiting import Judgement, Waiting, silence, stated
from validation.probes.jobs import nonce_pod, probe_job
from validation.probes.limits import difference
from validation.probes.pods import in_turn
from validation.result import Outcome, failed, passed

_REPAIR = "Run `muster drift --repair`, or deploy again."


@dataclass(frozen=True)
class Queues:
    namespace: Manifest | None
    local_queue: Manifest | None
    cluster_queue: Manifest | None
    flavor: Callable[[str], Manifest | None]


def _fault(cause: str, fix: str = _REPAIR) -> Waiting:
    return stated(failed(cause, fix))


def _quotas(cluster_queue: Manifest, field: str = "nominalQuota") -> dict[tuple[str, str], str]:
    return {
        (flavor["name"], resource["name"]): resource[field]
        for group in cluster_queue["spec"].get("resourceGroups", ())
        for flavor in group["flavors"]
        for resource in flavor["resources"]
        if field in resource
    }


def selects(selector: Manifest | None, labels: Mapping[str, str]) -> bool:
    """For Kueue, a selector that is left out selects nothing."""
    return selector is not None and matches([selector], labels)


def judge_route(team: Team, live: Queues) -> Judgement:
    name = team.name
    if live.namespace is None:
        return _fault(f"namespace {name} is missing")
    if not api.OPT_IN.items() <= labels_of(live.namespace).items():
        return _fault(
            f"namespace {name} lacks the label {next(iter(api.OPT_IN))}, so its Jobs run without Kueue's quota"
        )
    if live.local_queue is None:
        return _fault(f"LocalQueue {name}/{name} is missing")
    if (target := live.local_queue["spec"].get("clusterQueue")) != name:
        return _fault(f"LocalQueue {name}/{name} leads to ClusterQueue {target}, not to {name}")
    if live.cluster_queue is None:
        return _fault(f"ClusterQueue {name} is missing")
    if not selects(live.cluster_queue["spec"].get("namespaceSelector"), labels_of(live.namespace)):
        return _fault(f"ClusterQueue {name} takes no work from namespace {name}: its namespaceSelector leaves it out")
    return passed(f"LocalQueue {name}/{name} leads to ClusterQueue {name}")


def judge_quota(planned: Manifest, live: Manifest) -> Judgement:
    name, wanted, found = name_of(planned), _quotas(planned), _quotas(live)
    for (flavor, resource), amount in wanted.items():
        if (flavor, resource) not in found:
            return _fault(f"ClusterQueue {name} has no quota of {resource} in flavor {flavor} to admit work with")
        if parse_quantity(found[flavor, resource]) != parse_quantity(amount):
            return _fault(
                f"ClusterQueue {name} has {found[flavor, resource]} {resource} in {flavor}; the config has {amount}"
            )
    if extra := sorted(found.keys() - wanted.keys()):
        return _fault(
            f"ClusterQueue {name} has quota of {extra[0][1]} in flavor {extra[0][0]}, which the config does not give it"
        )
    for field in ("borrowingLimit", "lendingLimit"):
        limits = (
            {f"the {field} of {key[1]}, in {key[0]}": amount for key, amount in _quotas(queue, field).items()}
            for queue in (planned, live)
        )
        if differs := difference(*limits):
            return _fault(f"ClusterQueue {name} {differs}")
    if live["spec"].get("cohortName") != planned["spec"].get("cohortName"):
        return _fault(
            f"ClusterQueue {name} is in the cohort {live['spec'].get('cohortName')}, which changes what it may borrow"
        )
    return passed(f"its quota is {', '.join(f'{amount} {resource}' for (_, resource), amount in wanted.items())}")


def judge_flavors(planned: Manifest, planned_flavors: Mapping[str, Manifest], live: Queues) -> Judgement:
    for name in dict.fromkeys(flavor for flavor, _ in _quotas(planned)):
        found = live.flavor(name)
        if found is None:
            return _fault(f"ResourceFlavor {name} is missing")
        for field in ("nodeLabels", "tolerations", "nodeTaints"):
            wanted, has = dig(planned_flavors[name], "spec", field) or None, dig(found, "spec", field) or None
            if wanted != has:
                return _fault(f"ResourceFlavor {name} does not match its pool: its {field} are {has}, not {wanted}")
    return passed()


def judge_active(team: Team, queue: Manifest) -> Judgement:
    label = f"{queue['kind']} {name_of(queue)}"
    inactive = condition(queue, "Active", "False")
    if team.paused:
        if queue["kind"] == api.CLUSTER_QUEUE.kind and queue["spec"].get("stopPolicy", "None") == "None":
            return _fault(f"the config pauses team {team.name}, but {label} still admits work")
        return passed(f"{label} is paused, as the config says")
    if inactive:
        return _fault(f"{label} is not active: {words_of(inactive)}")
    if queue["spec"].get("stopPolicy", "None") != "None":
        return _fault(f"{label} has stopPolicy {queue['spec']['stopPolicy']}")
    if not condition(queue, "Active"):
        return silence(f"{label} to become active", failed(f"Kueue has not activated {label}", "Check Kueue's log."))
    return passed(f"{label} is active")


def judge_team(team: Team, planned: Manifest, planned_flavors: Mapping[str, Manifest], live: Queues) -> Judgement:
    cluster_queue, local_queue = live.cluster_queue or {}, live.local_queue or {}
    return in_turn(
        lambda: judge_route(team, live),
        lambda: judge_quota(planned, cluster_queue),
        lambda: judge_flavors(planned, planned_flavors, live),
        lambda: judge_active(team, cluster_queue),
        lambda: judge_active(team, local_queue),
    )


def judge_dry_run(team: Team, answer: Manifest | ApiError) -> Judgement:
    if isinstance(answer, ApiError):
        return _fault(
            f"a queued Job of team {team.name} is refused: {answer.message}", "Correct the rule that it names."
        )
    if not dig(answer, "spec", "suspend"):
        return _fault(
            f"a queued Job in namespace {team.name} is not suspended, so it would run without quota", REDEPLOY
        )
    return passed(f"a dry run of a queued Job in {team.name} came back suspended")


def _planned(plan: Plan, kind: Kind) -> dict[str, Manifest]:
    return {name_of(item): item for item in plan.objects(kind)}


async def check_team(team: Team, kueue_check: str, probing: Probing) -> Outcome:
    """`kueue_check` is the check that reports it if Kueue itself is down."""
    run, name = probing.run, team.name
    kinds = (NAMESPACE, api.LOCAL_QUEUE, api.CLUSTER_QUEUE, api.RESOURCE_FLAVOR)
    namespaces, local_queues, cluster_queues, flavors = await probing.retry(
        lambda: asyncio.gather(*map(run.informer, kinds))
    )
    planned, planned_flavors = _planned(run.plan, api.CLUSTER_QUEUE)[name], _planned(run.plan, api.RESOURCE_FLAVOR)

    def observe() -> Queues:
        return Queues(namespaces.named(name), local_queues.named(name, name), cluster_queues.named(name), flavors.named)

    evidence = await probing.require(lambda: judge_team(team, planned, planned_flavors, observe()))
    job = probe_job(run, "queued", name, nonce_pod(run), labels={api.QUEUE_LABEL: name})

    async def attempt() -> Judgement:
        try:
            state = judge_dry_run(team, await probing.dry_run(JOB, job))
        except (ApiError, Unreachable) as error:
            state = judge_error(error)
        return (
            replace(state, unless=(kueue_check,)) if isinstance(state, Waiting) else passed(*evidence, *state.evidence)
        )

    return await probing.poll(attempt)
