"""Read what YuniKorn does with users' jobs."""

from collections.abc import Mapping

from charts import yunikorn
from clouds.kube.views import Pod
from validation.probes.pods import PodsView


class YuniKornScheduler:
    def rejection(self, pod: Pod) -> str | None:
        return pod.status.words if pod.status.reason == "ApplicationRejected" else None

    def held_at_limit(self, view: PodsView) -> None:
        return None

    def waits_for_quota(self, pod: Pod, *, pool_has_nodes: bool) -> bool:
        # It marks a pod as unschedulable only when it lacks a node.
        return pod.scheduler_name == yunikorn.SCHEDULER_NAME and not pod.unschedulable

    def isolate(self, marks: Mapping[str, str], suffix: str) -> Mapping[str, str]:
        # A pod joins the application that it names.
        return {**marks, **{key: f"{marks[key][:45]}-{suffix}" for key in yunikorn.APP_ID_LABELS if key in marks}}
