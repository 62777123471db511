"""What a sound config resolves to: clusters, waves, pools, slices and teams."""

import pytest

from fleet import names
from fleet.shared.errors import UsageError
from fleet.tables.machines import ACCELERATED, find_machine
from fleet.tables.tpu import TOPOLOGIES, slice_shape
from tests.support.configs import AWS, GCP, H100, LAB, V6E, cluster_of, fleet_of

MIXED = {**AWS, **GCP, **LAB}


def test_clusters_are_named_for_the_project_and_existing_ones_by_their_key():
    fleet = fleet_of(MIXED, kubernetes_version_regions={"lab": "1.33"})
    assert [(each.name, each.cloud_name, each.cloud, each.kubernetes_version) for each in fleet.clusters] == [
        ("acme-us-east-1", "muster-acme-us-east-1", "aws", "1.34"),
        ("acme-us-east5", "muster-acme-us-east5", "gcp", "1.34"),
        ("lab", "muster-lab", "existing", "1.33"),
    ]
    with pytest.raises(UsageError, match='did you mean "lab"'):
        fleet.select(["labs"])


def test_waves_default_to_one_cluster_and_then_the_rest():
    assert fleet_of(MIXED).waves == (("acme-us-east-1",), ("acme-us-east5", "lab"))
    written = [["lab", "us-east5"], ["acme-us-east-1"]]
    assert fleet_of(MIXED, waves=written).waves == (("lab", "acme-us-east5"), ("acme-us-east-1",))


def test_a_pool_without_regions_goes_to_every_cluster_of_its_cloud():
    fleet = fleet_of(MIXED, node_pools={"h100": H100, "v6e": V6E})
    assert [[pool.name for pool in each.pools] for each in fleet.clusters] == [
        ["system", "h100"],
        ["system", "v6e"],
        ["system"],
    ]


def test_an_eks_gpu_pool_starts_empty_and_is_tainted_by_muster():
    pool = cluster_of(node_pools={"h100": H100}).pools[1]
    assert (pool.min_nodes, pool.max_nodes, pool.node_resources[names.GPU_RESOURCE]) == (0, 4, "8")
    assert [taint.key for taint in pool.groups[0].taints] == [names.GPU_RESOURCE]
    assert pool.selector.items() <= pool.groups[0].labels.items()
    assert pool.groups[0].labels["k8s.amazonaws.com/accelerator"] == "nvidia-h100"


def test_a_tpu_pool_has_a_node_group_for_each_slice():
    pool = cluster_of(GCP, node_pools={"v6e": {**V6E, "min_slices": 1}}).pools[1]
    assert [(group.name, group.min_nodes, group.max_nodes) for group in pool.groups] == [
        ("muster-v6e-0", 4, 4),
        ("muster-v6e-1", 0, 4),
    ]
    group = pool.groups[1]
    assert pool.selector.items() <= group.node_labels.items()
    assert group.node_labels[names.GKE_NODE_POOL_LABEL] == "muster-v6e-1"
    assert (group.taints, [taint.key for taint in group.cloud_taints]) == ((), [names.TPU_RESOURCE])


def test_a_pools_own_selector_holds_only_on_an_existing_cluster():
    pool = {**H100, "regions": ["lab"], "node_selector": {"gpu": "h100"}}
    assert cluster_of(LAB, node_pools={"h100": pool}).pools[1].selector == {"gpu": "h100"}


@pytest.mark.parametrize("enabled", [True, False])
def test_a_pool_is_slurms_alone_only_while_slurm_is_on(enabled):
    cluster = cluster_of(helm={"slurm": {"enabled": enabled, "pools": ["h100"]}}, node_pools={"h100": H100})
    assert (names.SLURM_TAINT in [taint.key for taint in cluster.pools[1].groups[0].taints]) == enabled
    assert bool(cluster.team_pools) != enabled


@pytest.mark.parametrize(
    ("machine", "topology", "hosts"),
    [
        ("ct4p-hightpu-4t", "2x2x1", 1),
        ("ct4p-hightpu-4t", "16x16x16", 1024),
        ("ct4p-hightpu-4t", "16x16x20", None),
        ("ct5lp-hightpu-1t", "1x1", 1),
        ("ct5lp-hightpu-4t", "2x4", 2),
        ("ct5lp-hightpu-8t", "2x4", 1),
        ("ct5lp-hightpu-8t", "4x4", None),
        ("ct5p-hightpu-4t", "2x4x4", 8),
        ("ct5p-hightpu-4t", "16x16x24", 1536),
        ("ct5p-hightpu-4t", "8x4x4", None),
        ("ct5p-hightpu-4t", "2x4x8", None),
        ("ct5p-hightpu-4t", "4x4", None),
        ("ct6e-standard-4t", "2x2", 1),
        ("ct6e-standard-4t", "16x16", 64),
        ("ct6e-standard-4t", "4x4x4", None),
        ("ct6e-standard-4t", "4X4", None),
        ("tpu7x-standard-1t", "1x1x1", 1),
        ("tpu7x-standard-4t", "4x4x8", 32),
    ],
)
def test_the_hosts_of_a_slice(machine, topology, hosts):
    shape = slice_shape(find_machine(machine), topology)
    assert (shape and shape.hosts) == hosts


def test_every_listed_topology_fills_whole_hosts():
    for machine in (each for each in ACCELERATED.values() if each.tpu_chips):
        for topology in TOPOLOGIES[machine.name].listed:
            chips = 1
            for side in topology.split("x"):
                chips *= int(side)
            assert slice_shape(machine, topology).chips == chips


@pytest.mark.parametrize(
    ("name", "shape"),
    [
        ("m6i.large", (2, 8, 0)),
        ("c5.9xlarge", (36, 72, 0)),
        ("g6e.12xlarge", (48, 384, 4)),
        ("g5.16xlarge", (64, 256, 1)),
        ("n2-highmem-16", (16, 128, 0)),
        ("c3-highcpu-22", (22, 44, 0)),
        ("g2-standard-24", (24, 96, 2)),
    ],
)
def test_machine_sizes(name, shape):
    machine = find_machine(name)
    assert (machine.cpus, machine.memory_gib, machine.gpus) == shape


def test_a_team_takes_the_first_scheduler_that_is_on_and_the_pools_of_each_cluster():
    fleet = fleet_of(
        {**AWS, **GCP},
        helm_regions={"us-east5": {"kueue": {"enabled": False}}},
        node_pools={"h100": H100, "v6e": V6E},
        teams={"research": {"quota": {"h100": "1k", "v6e": 32, "cpu": 0.5, "efa": 4}}},
    )
    limits = {"cpu": "0.5", names.EFA_RESOURCE: "4"}
    assert [(team.scheduler, team.accelerators, team.limits) for each in fleet.clusters for team in each.teams] == [
        ("kueue", {"h100": 1000}, limits),
        ("volcano", {"v6e": 32}, limits),
    ]
