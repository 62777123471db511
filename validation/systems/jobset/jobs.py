"""A user's JobSet as a probe."""

from charts import jobset
from validation.systems.jobset.views import JobSet
from validation.systems.protocol.jobs import JobHandling, ending_by_condition

HANDLING = JobHandling(
    kind=jobset.JOBSET,
    pod_label=jobset.NAME_LABEL,
    child=None,
    first_pods=lambda job: JobSet(job.raw).first_pods,
    adapt=None,
    ending=ending_by_condition,
    runtime=None,
)
