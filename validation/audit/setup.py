"""Build what the probes need, as checks of their own: a system that refuses its queue has shown a fault."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

from charts import slurm, volcano
from charts.kueue import api as kueue
from charts.trainer.runtimes import CLUSTER_RUNTIME, TRAIN_JOB
from clouds.kube.client import ApiError
from clouds.kube.objects import condition, describe, name_of, words_of
from fleet import systems
from fleet.shared.kinds import JOB, LEASE, NAMESPACE, PRIORITY_CLASS, Manifest
from validation.audit.layout import Layout, Step
from validation.audit.slurm import rest_services
from validation.audit.survey import Survey
from validation.engine.probing import Concluded, Probe, Probing
from validation.engine.targets import ProbeTargets
from validation.engine.waiting import SYSTEM_POOL, Judgement, Timeout, Waiting
from validation.probes.cluster import LEFTOVERS
from validation.probes.leftovers import Place, remove_leftovers
from validation.result import Outcome, Verdict, failed, passed, skipped, unproven
from validation.systems.trainer.probes import RUNTIMES, THROUGH_KUEUE
from validation.systems.volcano.probes import judge_open
from validation.tpu.hosts import HOSTS_PREFIX

SYSTEMS = "cluster.systems"

_CLUSTER_WIDE = (NAMESPACE, PRIORITY_CLASS, kueue.CLUSTER_QUEUE, kueue.RESOURCE_FLAVOR, volcano.QUEUE, CLUSTER_RUNTIME)
_KINDS = (*_CLUSTER_WIDE, kueue.LOCAL_QUEUE, slurm.TOKEN)


def audit_places(survey: Survey, targets: ProbeTargets) -> list[Place]:
    """Where an audit creates things. The rest goes with its namespaces."""
    slurm_homes = {each["metadata"]["namespace"] for each in (*rest_services(survey), *survey.slinky[slurm.CONTROLLER])}
    return [
        *((kind, None) for kind in _CLUSTER_WIDE),
        *((LEASE, namespace) for namespace in dict.fromkeys((*targets.leases, targets.turns))),
        *((kind, namespace) for namespace in sorted(slurm_homes) for kind in (JOB, slurm.TOKEN)),
        (JOB, ProbeTargets().yunikorn),
    ]


def setup_id(group: str) -> str:
    return f"{group}.setup"


def arrange(layout: Layout, places: Sequence[Place], wants: Callable[[str], bool], usual: list[Probe]) -> list[Probe]:
    """The usual probes, each after the steps that it needs. Those that compare with a deploy are left out."""
    probes = [Probe.foregone(SYSTEMS, judge_found(layout))]
    for probe in usual:
        if probe.id == LEFTOVERS:
            probes.append(replace(probe, perform=partial(remove_leftovers, places)))
        elif probe.id == THROUGH_KUEUE and layout.unqueued_trainer and "trainer" in layout.steps:
            probes.append(Probe.foregone(probe.id, layout.unqueued_trainer))
        elif _applies(layout, probe):
            steps = tuple(map(setup_id, _steps_of(layout, probe)))
            probes.append(Probe(probe.id, partial(_after, steps, probe), (*steps, *probe.needs)))

    needed = {need for probe in probes for need in probe.needs}
    builders = [
        Probe(setup_id(group), partial(_build, step, before), before)
        for group, step in layout.steps.items()
        if setup_id(group) in needed
        for before in [tuple(setup_id(each) for each in _first_steps(layout) if each != group and group != "cluster")]
    ]
    absent = [
        Probe.foregone(f"{group}.installed", skipped(f"{key} was not found in the cluster"))
        for group, key in systems.SYSTEM_OF_GROUP.items()
        if key not in layout.found
    ]
    absent += (Probe.foregone(HOSTS_PREFIX + name, outcome) for name, outcome in layout.odd_pools.items())
    if not layout.cluster.tpu_pools and not layout.odd_pools:
        absent.append(Probe.foregone("tpu.installed", skipped("the cluster has no TPU nodes now")))
    return [probes[0], *builders, *probes[1:], *(probe for probe in absent if wants(probe.group))]


def judge_found(layout: Layout) -> Outcome:
    evidence = [f"{key}: {signs}" for key, signs in layout.found.items()]
    if layout.found.keys() & set(systems.BATCH_SYSTEMS) or layout.cluster.tpu_pools:
        return passed(*evidence, f"found {', '.join(layout.found) or 'TPU pools'}")
    cause = f"no batch system was found: none of {', '.join(systems.BATCH_SYSTEMS)} is installed"
    return unproven(cause, "Check that the kubeconfig's context is the cluster that you mean.", *evidence)


def _applies(layout: Layout, probe: Probe) -> bool:
    if probe.group == "release" or probe.id == RUNTIMES:
        return False
    if probe.id == "tpu.jobset":
        return systems.JOBSET in layout.found
    return probe.group in layout.steps


def _first_steps(layout: Layout) -> list[str]:
    return ["cluster", *(["kueue"] if layout.all_through_kueue else [])]


def _steps_of(layout: Layout, probe: Probe) -> list[str]:
    if probe.id == SYSTEM_POOL or probe.id.startswith(HOSTS_PREFIX):
        return []
    own = [] if probe.id.endswith(".jobset") else [probe.group, *(["kueue"] if probe.id == THROUGH_KUEUE else [])]
    return list(dict.fromkeys([*_first_steps(layout), *own]))


async def _after(steps: Sequence[str], probe: Probe, probing: Probing) -> Outcome:
    for step in steps:
        await probing.after(step)
    try:
        return _without_false_alarm(await probe.perform(probing), probing)
    except Concluded as concluded:
        raise Concluded(_without_false_alarm(concluded.outcome, probing), concluded.blocked_by) from None


def _without_false_alarm(outcome: Outcome, probing: Probing) -> Outcome:
    """Only a config can say that a partition ought to have workers. Broken ones are named after these words."""
    partition = probing.run.targets.slurm.partition
    if outcome.verdict == Verdict.FAILED and outcome.cause == f"partition {partition} has 0 usable workers and needs 1":
        cause = f"no Slurm partition with workers was found: {partition} was tried, and has none"
        return unproven(cause, "Give the default partition a worker, or leave Slurm out with --only.")
    return outcome


async def _build(step: Step, before: Sequence[str], probing: Probing) -> Outcome:
    for check_id in before:
        await probing.after(check_id)
    if step.obstacle:
        return step.obstacle
    made = [await _create(probing, manifest) for manifest in step.objects]
    for item in made:
        await _await_service(probing, item)
    return passed(*(f"made {describe(item)}" for item in made) if made else ["Muster's own namespace and queue serve"])


async def _create(probing: Probing, manifest: Manifest) -> Manifest:
    run, made = probing.run, []
    kind = next(kind for kind in _KINDS if kind.describes(manifest))
    # The cleanup waits for the departure of whatever is watched.
    await probing.watch(kind, None, run.own_objects)

    async def attempt() -> Judgement:
        try:
            made.append(await run.inventory.create(kind, manifest))
        except ApiError as error:
            if error.reason != "AlreadyExists":
                raise
            outcome = unproven(f"another audit has been using {describe(manifest)} all the while", "Run again later.")
            return Waiting("another audit to finish", Timeout.CAPACITY, outcome)
        return passed()

    await probing.poll(attempt)
    return made[0]


async def _await_service(probing: Probing, item: Manifest) -> None:
    """A probe that came before its queue was ready would be refused, and blame the system."""
    run, name = probing.run, name_of(item)
    if volcano.QUEUE.describes(item):
        queues = await probing.watch(volcano.QUEUE, None, run.own_objects)
        await probing.require(lambda: judge_open(name, queues.latest(item) or item))
    elif kueue.LOCAL_QUEUE.describes(item):
        queues = await probing.watch(kueue.LOCAL_QUEUE, None, run.own_objects)
        await probing.require(lambda: judge_active(queues.latest(item) or item))
    elif CLUSTER_RUNTIME.describes(item):
        job = TRAIN_JOB(name, run.targets.trainer, spec={"runtimeRef": {"name": name}})

        async def attempt() -> Judgement:
            answer = await probing.dry_run(TRAIN_JOB, job)
            if isinstance(answer, ApiError) and "not found" in answer.message:
                cause = f"Trainer does not find a new runtime: {answer.message}"
                return Waiting("Trainer to see the runtime", Timeout.SILENCE, failed(cause, "Check Trainer's log."))
            return passed()

        await probing.poll(attempt)


def judge_active(queue: Manifest) -> Judgement:
    if condition(queue, "Active"):
        return passed()
    said = words_of(condition(queue, "Active", "False") or {}) or "it says nothing about it"
    outcome = failed(f"Kueue does not activate a new queue: {said}", "Check that Kueue's controller is running.")
    return Waiting("Kueue to activate the queue", Timeout.SILENCE, outcome)
