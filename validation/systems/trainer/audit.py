"""Give the probes a namespace and a runtime in somebody else's Trainer."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from charts.trainer.runtimes import CLUSTER_RUNTIME, TRAIN_JOB, probe_runtime_spec
from clouds.kube.client import ApiError, Kube
from clouds.kube.views import Resource
from fleet.systems import KUEUE
from validation.engine.probing import Probing
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.probes.leftovers import Place
from validation.result import failed, passed, skipped
from validation.systems.kueue.audit import KueueInstallation
from validation.systems.protocol.audit import Exemption, Sandbox, Setup
from validation.systems.protocol.survey import Survey
from validation.systems.trainer.probes import THROUGH_KUEUE, TrainerTarget


@dataclass(frozen=True)
class TrainerInstallation:
    signs: Sequence[str]
    api = TRAIN_JOB
    places = (Place(CLUSTER_RUNTIME),)

    def intercepts(self, namespace: str, installed: Collection[str], *, is_new: bool) -> Exemption:
        return Exemption()

    def set_up(self, sandbox: Sandbox) -> Setup:
        target, spec = TrainerTarget(sandbox.name("trainer"), sandbox.name()), probe_runtime_spec(sandbox.cluster)
        pod = spec["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
        pod |= sandbox.targets.pod_fields
        kueue = sandbox.installed.get(KUEUE)
        unqueued = isinstance(kueue, KueueInstallation) and not kueue.takes_train_jobs
        return Setup(
            [sandbox.namespace(target.namespace), CLUSTER_RUNTIME(target.runtime, spec=spec)],
            [CLUSTER_RUNTIME],
            target=target,
            wait_until_ready=_wait_until_known,
            skips={THROUGH_KUEUE: skipped("Kueue's TrainJob integration is off")} if unqueued else {},
        )


async def discover(_: Kube, survey: Survey) -> TrainerInstallation:
    return TrainerInstallation(survey.signs_of(TRAIN_JOB, "trainer-controller-manager"))


async def _wait_until_known(probing: Probing, item: Resource) -> None:
    """Wait until Trainer's webhook finds a new runtime."""
    if not CLUSTER_RUNTIME.describes(item.raw):
        return
    job = TRAIN_JOB(
        item.name, probing.run.targets.of(TrainerTarget).namespace, spec={"runtimeRef": {"name": item.name}}
    )

    async def attempt() -> Judgement:
        answer = await probing.dry_run(TRAIN_JOB, job)
        if isinstance(answer, ApiError) and "not found" in answer.message:
            cause = f"Trainer does not find a new runtime: {answer.message}"
            return Waiting("Trainer to see the runtime", Timeout.SILENCE, failed(cause, "Check Trainer's log."))
        return passed()

    await probing.poll(attempt)
