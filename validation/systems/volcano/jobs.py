"""Read what Volcano does with users' jobs."""

from collections.abc import Mapping

from charts import volcano
from clouds.kube.views import Pod, Resource
from fleet.shared.kinds import Manifest
from validation.probes.pods import PodsView
from validation.systems.protocol.jobs import Ending, JobHandling, ProbeTerms
from validation.systems.volcano.probes import is_untried
from validation.systems.volcano.views import VolcanoJob


class VolcanoScheduler:
    def rejection(self, pod: Pod) -> None:
        return None

    def held_at_limit(self, view: PodsView) -> str | None:
        # Volcano names the nodes when they are what is lacking. At a queue's limit it only says that pods wait.
        told = view.why_unbound
        held = [words for words in told if "pod group is" in words]
        all_told = len(view.pods) >= view.size and len(told) == len(view.unbound) and all(told)
        if held and all_told and not any("nodes" in words for words in told):
            return f"Volcano holds the job and blames no node, as it does at its queue's limit: {held[0]}"
        return None

    def waits_for_quota(self, pod: Pod, *, pool_has_nodes: bool) -> bool:
        # It also tries a pod on no node where there is none.
        return pool_has_nodes and is_untried(pod)

    def isolate(self, marks: Mapping[str, str], suffix: str) -> Mapping[str, str]:
        return marks


def _adapt(spec: Manifest, terms: ProbeTerms) -> None:
    spec["priorityClassName"] = terms.priority_class


def _ending(job: Resource) -> Ending | None:
    phase = VolcanoJob(job.raw).phase
    return Ending(phase == "Completed", phase) if phase in ("Completed", "Failed", "Aborted", "Terminated") else None


HANDLING = JobHandling(
    kind=volcano.VOLCANO_JOB,
    pod_label="volcano.sh/job-name",
    child=None,
    first_pods=lambda job: VolcanoJob(job.raw).first_pods,
    adapt=_adapt,
    ending=_ending,
    runtime=None,
)
