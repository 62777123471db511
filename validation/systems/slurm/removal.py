"""What can be seen of Slurm's jobs from Kubernetes, before Slurm is uninstalled."""

from charts import slurm
from charts.record import Record
from clouds.kube.client import Kube
from clouds.kube.custom import custom_objects
from clouds.kube.views import Resource


class SlurmQueue:
    command = "squeue"

    def takes_work(self, record: Record) -> bool:
        values = (release.values for release in record.releases if release.name == slurm.PIN.release)
        return any(name != slurm.PROBE_PARTITION for each in values for name in each.get("nodesets") or ())

    async def running(self, kube: Kube) -> list[str]:
        # The operator counts the workers that have a job.
        return [
            f"Slurm jobs on {busy} workers of {node_set.name}"
            for node_set in map(Resource, await custom_objects(kube, slurm.NODE_SET))
            if (busy := node_set.field("status", "slurmAllocated"))
            and not node_set.name.endswith(slurm.PROBE_PARTITION)
        ]
