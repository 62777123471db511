"""Turn the settings of a pool into its node groups, with the labels and taints that their nodes will have."""

from fleet import names
from fleet.cloud import Cloud
from fleet.model import NodeGroup, Pool, Taint
from fleet.settings.context import Settings
from fleet.settings.pools import Capacity, PoolSettings
from fleet.sites import Site
from fleet.tables.machines import DEFAULT_SYSTEM_MACHINE, Machine, find_machine
from fleet.tables.tpu import SliceShape, slice_shape

_EKS_CAPACITY_TYPES = {Capacity.SPOT: "SPOT", Capacity.CAPACITY_BLOCK: "CAPACITY_BLOCK"}
_GKE_CAPACITY_LABELS = {
    Capacity.SPOT: (names.GKE_SPOT_LABEL,),
    Capacity.FLEX_START: (names.GKE_FLEX_START_LABEL,),
    Capacity.QUEUED: (names.GKE_FLEX_START_LABEL, names.GKE_QUEUED_LABEL),
}


def system_pool_settings(settings: Settings, site: Site) -> PoolSettings:
    pool = settings.system_pool
    chosen = {Cloud.AWS: pool.aws_machine_type, Cloud.GCP: pool.gcp_machine_type}.get(site.cloud)
    existing = settings.existing_clusters.get(site.name)
    return PoolSettings.model_construct(
        machine_type=chosen or DEFAULT_SYSTEM_MACHINE[site.cloud],
        min=pool.min,
        max=pool.max or 2 * pool.min,
        node_selector=existing.system_node_selector if existing else None,
    )


def resolve_pool(name: str, settings: PoolSettings, cloud: Cloud, *, for_slurm: bool = False) -> Pool | None:
    """None if the machine type or the topology is not known, which `fleet.rules` reports."""
    machine = find_machine(settings.machine_type)
    if machine is None:
        return None
    shape = slice_shape(machine, settings.topology or "") if machine.tpu_chips else None
    if machine.tpu_chips and shape is None:
        return None

    own_selector = settings.node_selector if cloud == Cloud.EXISTING else None
    selector = {names.POOL_LABEL: name} if own_selector is None else own_selector
    labels = dict(selector)
    taints = [Taint(names.SLURM_TAINT, "true")] if for_slurm else []
    if machine.gpus and machine.cloud == Cloud.AWS:
        # GKE marks its accelerator nodes itself; EKS does not.
        labels[names.NVIDIA_PRESENT_LABEL] = "true"
        taints.append(Taint(names.GPU_RESOURCE, "present"))
    if machine.gpus and cloud == Cloud.AWS:
        # The autoscaler waits for the GPUs of a new node with this label. Without it, it would start another node.
        labels[names.EKS_GPU_LABEL] = f"nvidia-{machine.gpu_type}"

    groups = tuple(
        NodeGroup(
            name=group,
            min_nodes=least,
            max_nodes=most,
            labels=labels,
            taints=tuple(taints),
            cloud_labels=_cloud_labels(group, machine, settings, shape),
            cloud_taints=_cloud_taints(machine, settings),
        )
        for group, least, most in _sizes(names.CLOUD_PREFIX + name, settings, shape)
    )
    return Pool(name, machine, settings, groups, {**selector, **_tpu_labels(machine, shape)}, shape, for_slurm)


def _sizes(name: str, settings: PoolSettings, shape: SliceShape | None) -> list[tuple[str, int, int]]:
    if shape is None:
        return [(name, settings.min, settings.max or max(settings.min, 1))]
    return [
        (f"{name}-{index}", shape.hosts if index < settings.min_slices else 0, shape.hosts)
        for index in range(settings.slices)
    ]


def _tpu_labels(machine: Machine, shape: SliceShape | None) -> dict[str, str]:
    return {names.TPU_ACCELERATOR_LABEL: machine.tpu_type, names.TPU_TOPOLOGY_LABEL: shape.topology} if shape else {}


def _cloud_labels(group: str, machine: Machine, settings: PoolSettings, shape: SliceShape | None) -> dict[str, str]:
    labels = {names.INSTANCE_TYPE_LABEL: machine.name, names.OS_LABEL: "linux", "kubernetes.io/arch": "amd64"}
    if settings.zone:
        labels[names.ZONE_LABEL] = settings.zone
    if machine.cloud == Cloud.AWS:
        labels[names.EKS_NODE_GROUP_LABEL] = group
        labels[names.EKS_CAPACITY_LABEL] = _EKS_CAPACITY_TYPES.get(settings.capacity, "ON_DEMAND")
        return labels
    labels[names.GKE_NODE_POOL_LABEL] = group
    labels |= dict.fromkeys(_GKE_CAPACITY_LABELS.get(settings.capacity, ()), "true")
    if settings.reservation:
        labels[names.GKE_RESERVATION_LABEL] = settings.reservation.rpartition("/")[2]
    if machine.gpus:
        labels[names.GKE_GPU_LABEL] = machine.gpu_type
    return labels | _tpu_labels(machine, shape)


def _cloud_taints(machine: Machine, settings: PoolSettings) -> tuple[Taint, ...]:
    if machine.cloud != Cloud.GCP:
        return ()
    applies = {
        Taint(names.TPU_RESOURCE, "present"): machine.tpu_chips,
        Taint(names.GPU_RESOURCE, "present"): machine.gpus,
        Taint(names.GKE_QUEUED_LABEL, "true"): settings.capacity == Capacity.QUEUED,
    }
    return tuple(taint for taint, holds in applies.items() if holds)
