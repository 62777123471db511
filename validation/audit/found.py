"""Decide from a survey which systems are installed."""

from charts.jobset import JOBSET
from charts.steps import RESOURCE_POLICY
from clouds.kube.objects import dig, name_of
from fleet import systems
from fleet.shared.text import some
from validation.audit import slurm, yunikorn
from validation.audit.survey import APIS, Survey, hooks_of
from validation.result import Outcome, unproven


def installed(survey: Survey) -> dict[str, str]:
    """Each system that is there, with the signs of it. One whose controller is gone is there, and broken."""
    signs = {key: [f"the API {kind.group}"] for key, kind in APIS.items() if survey.has(key)}
    running = survey.controllers
    # Helm leaves JobSet's CRD and YuniKorn's ConfigMap behind when it uninstalls them.
    if not (running[systems.JOBSET] or hooks_of(survey.webhooks, "jobset", JOBSET) or systems.TRAINER in signs):
        signs.pop(systems.JOBSET, None)
    configs = [
        f"ConfigMap {each['metadata']['namespace']}/{name_of(each)}"
        for each in yunikorn.config_maps(survey)
        if running[systems.YUNIKORN] or not dig(each, "metadata", "annotations", RESOURCE_POLICY)
    ]
    if configs or running[systems.YUNIKORN]:
        signs[systems.YUNIKORN] = configs
    # An operator that has been given no Slurm cluster to run is no batch system.
    if systems.SLURM in signs and survey.speaks(systems.SLURM) and not slurm.is_running(survey):
        del signs[systems.SLURM]
    return {
        key: some([*signs[key], *(f"Deployment {name}" for name in running[key])])
        for key in systems.SYSTEMS
        if key in signs
    }


def other_version(survey: Survey, system: str) -> Outcome | None:
    if system not in APIS or not survey.has(system) or survey.speaks(system):
        return None
    kind = APIS[system]
    cause = f"the probes speak {kind.api_version}, and the cluster serves {some(survey.apis[kind.group])}"
    return unproven(cause, f"Upgrade {system}, or leave it out with --only.")
