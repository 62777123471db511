"""Find somebody else's JobSet."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

from charts.jobset import JOBSET
from charts.trainer.runtimes import TRAIN_JOB
from clouds.kube.client import Kube
from validation.systems.protocol.audit import Exemption, Sandbox, Setup
from validation.systems.protocol.survey import Survey

_IMAGE = "jobset"


@dataclass(frozen=True)
class JobSetInstallation:
    signs: Sequence[str]
    api = JOBSET
    places = ()

    def intercepts(self, namespace: str, installed: Collection[str], *, is_new: bool) -> Exemption:
        return Exemption()

    def set_up(self, sandbox: Sandbox) -> Setup:
        return Setup()


async def discover(_: Kube, survey: Survey) -> JobSetInstallation:
    # Helm leaves the CRD behind when it uninstalls JobSet.
    in_use = survey.running(_IMAGE) or survey.hooks_of("jobset", JOBSET) or survey.has_group_of(TRAIN_JOB)
    return JobSetInstallation(survey.signs_of(JOBSET, _IMAGE) if in_use else [])
