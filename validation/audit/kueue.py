"""Fit the probes to somebody else's Kueue."""

from collections.abc import Sequence
from dataclasses import dataclass

from charts.kueue import api
from charts.trainer.runtimes import TRAIN_JOB
from clouds.kube.objects import dig
from clouds.kube.selectors import matches
from fleet.shared.errors import UsageError
from fleet.shared.kinds import JOB, Manifest
from fleet.shared.reading.files import parse_yaml
from validation.audit.selectors import labels_inside, labels_outside
from validation.audit.survey import Survey, hooks_of
from validation.result import Outcome, unproven

# Kueue gives a Job that names no queue to the LocalQueue of this name.
DEFAULT_QUEUE = "default"
CHOOSE_BY_LABEL = "Have Kueue's managedJobsNamespaceSelector choose namespaces by a label."


@dataclass(frozen=True)
class Reach:
    """Which Jobs Kueue takes."""

    namespace_selectors: Sequence[Manifest] = ()
    object_selectors: Sequence[Manifest] = ()
    # Whether it also holds those that name no queue.
    takes_all: bool = False
    takes_train_jobs: bool = True

    def opt_in(self, namespace: str) -> dict[str, str] | None:
        return labels_inside(self.namespace_selectors, namespace)

    def opt_out(self, namespace: str) -> dict[str, str] | None:
        """Labels with which Jobs that name no queue are left alone there. None if they never are."""
        return labels_outside(self.namespace_selectors, namespace) if self.takes_all else {}

    def obstacle(self, namespace: str, queue: str) -> Outcome | None:
        if self.opt_in(namespace) is None:
            cause = "Kueue manages only namespaces that it lists by name, so it would not see one of the audit's"
            return unproven(cause, CHOOSE_BY_LABEL)
        if not matches(self.object_selectors, {api.QUEUE_LABEL: queue}):
            cause = "Kueue's webhook has an objectSelector that passes over the probe's Job"
            return unproven(cause, "Remove that selector, or leave Kueue out with --only.")
        return None


def reach_of(survey: Survey) -> Reach:
    try:
        config = next(iter(parse_yaml(survey.kueue_config, "Kueue's configuration")), None)
    except UsageError:
        config = None
    hooks = hooks_of(survey.webhooks, "kueue", JOB)
    # Installed from its plain manifests, Kueue has the selector only in its configuration.
    selectors = [*(hook.get("namespaceSelector") for hook in hooks), dig(config, "managedJobsNamespaceSelector")]
    frameworks = dig(config, "integrations", "frameworks")
    return Reach(
        namespace_selectors=[selector for selector in selectors if isinstance(selector, dict)],
        object_selectors=[hook.get("objectSelector") or {} for hook in hooks],
        takes_all=dig(config, "manageJobsWithoutQueueName") is True,
        takes_train_jobs=(
            f"{TRAIN_JOB.group}/trainjob" in frameworks
            if isinstance(frameworks, list)
            else bool(hooks_of(survey.webhooks, "kueue", TRAIN_JOB))
        ),
    )
