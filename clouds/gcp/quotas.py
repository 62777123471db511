"""Which of Compute Engine's quotas each accelerator pool draws on. GKE takes none of the Cloud TPU API's."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from clouds.gcp.project import Project
from clouds.quotas import Demand, judge_quota
from clouds.readiness import Answer, not_needed, unknown
from fleet.cloud import Cloud
from fleet.model import Cluster, Fleet, Pool
from fleet.settings.pools import Capacity


@dataclass(frozen=True)
class _Quota:
    id: str
    dimensions: Mapping[str, str] = field(default_factory=dict)

    def within(self, region: str) -> "_Quota":
        return _Quota(f"{self.id}-per-project-region", {"region": region, **self.dimensions})

    def limit(self, project: Project) -> float:
        return project.compute_quota(self.id, self.dimensions)


def _gpu_family(name: str) -> _Quota:
    return _Quota("GPUS-PER-GPU-FAMILY", {"gpu_family": name})


# By the machine's GPU or TPU type: the quota on demand, and the name that follows "PREEMPTIBLE-".
_QUOTAS = {
    "nvidia-l4": (_Quota("NVIDIA-L4-GPUS"), "NVIDIA-L4-GPUS"),
    "nvidia-tesla-a100": (_Quota("NVIDIA-A100-GPUS"), "NVIDIA-A100-GPUS"),
    "nvidia-a100-80gb": (_Quota("NVIDIA-A100-80GB-GPUS"), "NVIDIA-A100-80GB-GPUS"),
    "nvidia-h100-80gb": (_gpu_family("NVIDIA_H100"), "NVIDIA-H100-GPUS"),
    "nvidia-h100-mega-80gb": (_gpu_family("NVIDIA_H100_MEGA"), "NVIDIA-H100-MEGA-GPUS"),
    "nvidia-h200-141gb": (_gpu_family("NVIDIA_H200"), "NVIDIA-H200-GPUS"),
    "nvidia-b200": (_gpu_family("NVIDIA_B200"), "NVIDIA-B200-GPUS"),
    "tpu-v4-podslice": (_Quota("TPU-PODSLICE-V4"), "TPU-PODSLICE-V4"),
    "tpu-v5-lite-podslice": (_Quota("TPU-LITE-PODSLICE-V5"), "TPU-LITE-PODSLICE-V5"),
    "tpu-v5p-slice": (_Quota("TPU-V5P"), "TPU-V5P"),
    "tpu-v6e-slice": (_Quota("TPUS-PER-TPU-FAMILY", {"tpu_family": "CT6E"}), "TPU-V6E"),
    "tpu7x": (None, "TPU7X"),
}
_ALL_GPUS = _Quota("GPUS-ALL-REGIONS-per-project")


def takes_gpu_quota(pool: Pool) -> bool:
    return bool(pool.machine.gpus) and not _is_reserved(pool)


def regional(cluster: Cluster, pool: Pool, project: Project) -> Answer:
    if _is_reserved(pool):
        return not_needed("a reservation has taken its quota already, and was not looked at")
    standard, name = _QUOTAS[_chip(pool)]
    preemptible = _Quota(f"PREEMPTIBLE-{name}").within(cluster.region)
    alike = [each for each in cluster.pools if _chip(each) == _chip(pool) and not _is_reserved(each)]
    on_demand = [each for each in alike if each.settings.capacity == Capacity.ON_DEMAND]
    others = [each for each in alike if each not in on_demand]

    # Spot, flex-start and queued machines take the preemptible quota, or the standard one where there is none.
    apart = bool(others) and preemptible.limit(project) > 0
    if apart and pool in others:
        return _judge(preemptible, others, project)
    if standard is None:
        return unknown(f"Muster does not know the standard quota of {pool.machine.name}", "Look it up in the console.")
    return _judge(standard.within(cluster.region), on_demand if apart else alike, project)


def gpus_in_all_regions(fleet: Fleet, project: Project) -> Answer:
    clusters = (cluster for cluster in fleet.clusters if cluster.cloud == Cloud.GCP)
    return _judge(_ALL_GPUS, [pool for each in clusters for pool in each.pools if takes_gpu_quota(pool)], project)


def _judge(quota: _Quota, pools: list[Pool], project: Project) -> Answer:
    demand = Demand(pools, "GPUs" if pools[0].machine.gpus else "chips", lambda pool: pool.accelerators_per_node)
    dimensions = ",".join(f"{key}={value}" for key, value in quota.dimensions.items())
    request = (
        f"gcloud beta quotas preferences create --project={project.id} --service=compute.googleapis.com "
        f"--quota-id={quota.id} --preferred-value={demand.most}" + (f" --dimensions={dimensions}" if dimensions else "")
    )
    return judge_quota(quota.id, quota.limit(project), demand, request)


def _chip(pool: Pool) -> str:
    return pool.machine.tpu_type or pool.machine.gpu_type


def _is_reserved(pool: Pool) -> bool:
    return pool.settings.capacity == Capacity.RESERVATION
