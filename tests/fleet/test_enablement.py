"""Which systems are on and why, under the rules that a GCO user's file relies on."""

import pytest

from fleet.resolver.overrides import run_overrides, split_overrides
from fleet.resolver.resolve import with_deployed
from fleet.shared.errors import ConfigError, UsageError
from fleet.systems import BATCH_SYSTEMS
from tests.support.configs import GCP, V6E, cluster_of, fleet_of, mistakes_of

OFF = {"enabled": False}
ALL_OFF = dict.fromkeys(BATCH_SYSTEMS, OFF)
TWO_REGIONS = {"regional": ["us-east-1", "us-west-2"]}


def on(cluster):
    return {key: choice.source for key, choice in cluster.systems.items() if choice.enabled}


def test_an_absent_key_is_on_and_brings_what_it_needs():
    assert on(cluster_of()) == {
        **{key: f"cdk.json helm.{key}" for key in BATCH_SYSTEMS},
        "jobset": "required by kubeflow_trainer",
        "cert_manager": "required by slurm",
    }


def test_a_tpu_pool_needs_jobset():
    assert on(cluster_of(GCP, helm=ALL_OFF, node_pools={"v6e": V6E})) == {"jobset": "required by node_pools.v6e"}


def test_turning_off_what_is_needed_is_a_mistake():
    assert "slurm needs it" in mistakes_of(helm={"cert_manager": OFF})["helm.cert_manager.enabled"]


def test_an_override_outranks_a_region_which_outranks_helm():
    regional = {"us-west-2": {"volcano": {"enabled": True}, "kueue": OFF}}
    fleet = fleet_of(overrides="kueue", deployment_regions=TWO_REGIONS, helm=ALL_OFF, helm_regions=regional)
    assert [on(cluster) for cluster in fleet.clusters] == [
        {"kueue": "run-override"},
        {"kueue": "run-override", "volcano": "cdk.json helm_regions.us-west-2.volcano"},
    ]


@pytest.mark.parametrize(
    ("for_run", "expected"),
    [(None, {"volcano": "cdk.json helm_enabled_overrides"}), ("kueue", {"kueue": "run-override"}), ("", {})],
)
def test_the_runs_override_takes_the_place_of_the_files(for_run, expected):
    assert on(cluster_of(overrides=for_run, helm=ALL_OFF, helm_enabled_overrides=["volcano"])) == expected


def test_a_region_merges_its_values_over_the_fleets():
    choice = cluster_of(
        helm={"kueue": {"values": {"a": {"b": 1, "c": [1]}}, "version": "0.19.0"}},
        helm_regions={"us-east-1": {"kueue": {"values": {"a": {"c": [2]}}}}},
    ).systems["kueue"]
    assert (choice.values, choice.version, choice.source) == (
        {"a": {"b": 1, "c": [2]}},
        "0.19.0",
        "cdk.json helm.kueue",
    )


def test_a_deployed_system_is_on_with_its_source():
    assert on(with_deployed(cluster_of(helm=ALL_OFF), ["slurm", "unheard-of"])) == {
        "slurm": "deploy record",
        "cert_manager": "required by slurm",
    }


@pytest.mark.parametrize("value", ["false", "False", "no", 0, 1, None, [], {}])
def test_enabled_takes_only_a_boolean(value):
    assert "true or false" in mistakes_of(helm={"volcano": {"enabled": value}})["helm.volcano.enabled"]


@pytest.mark.parametrize("block", [False, True, None, "off", []])
def test_a_system_takes_only_an_object(block):
    assert "must be an object" in mistakes_of(helm={"volcano": block})["helm.volcano"]


def test_true_in_quotes_is_on_with_a_warning_except_for_slurm():
    fleet = fleet_of(helm={"kueue": {"enabled": "TRUE"}})
    assert fleet.clusters[0].enabled("kueue")
    assert "helm.kueue.enabled is a string. Write true without quotes." in fleet.warnings
    assert "helm.slurm.enabled" in mistakes_of(helm={"slurm": {"enabled": "true"}})


def test_a_gco_file_loads_and_its_own_keys_are_listed_once():
    fleet = fleet_of(
        {
            "project_name": "gco",
            "kubernetes_version": "1.35",
            "deployment_regions": {"global": "us-east-2", "monitoring": "us-east-2", **TWO_REGIONS},
            "_comment_helm": "toggles",
            "helm": {
                "_comment": "x",
                "keda": {"enabled": True},
                "cert_manager": {"enabled": True},
                "slurm": {"enabled": False, "partitions": {}, "_comment_slurm": "x"},
                "yunikorn": OFF,
            },
            "helm_enabled_overrides": "keda",
            "node_groups": {},
            "tags": {"_comment": "kept"},
            "@aws-cdk/core:checkSecretUsage": True,
        }
    )
    assert set(on(fleet.clusters[1])) == {"volcano", "kueue", "kubeflow_trainer", "jobset", "cert_manager"}
    assert fleet.settings.tags == {"_comment": "kept"}
    assert fleet.warnings == (
        "Not used by Muster: node_groups, deployment_regions.global, deployment_regions.monitoring, helm.keda,"
        " helm.slurm.partitions.",
    )


@pytest.mark.parametrize(
    ("value", "names"),
    [
        (None, []),
        ("", []),
        ([], []),
        (" slurm, ,yunikorn,slurm,", ["slurm", "yunikorn"]),
        ([" slurm ", ""], ["slurm"]),
        ("keda", ["keda"]),
    ],
)
def test_overrides_that_are_accepted(value, names):
    assert split_overrides(value) == (set(names), [])


@pytest.mark.parametrize(
    "value",
    [
        *("slurm yunikorn", "slurm;yunikorn", "Slurm", "kubeflow-trainer", "all", "slurm=false", '["slurm"]'),
        *(["slurm,yunikorn"], ["slurm", 1], {"slurm": True}, True, False, 0),
    ],
)
def test_overrides_that_are_refused(value):
    with pytest.raises(ConfigError, match="helm_enabled_overrides"):
        fleet_of(overrides=value)


@pytest.mark.parametrize(
    ("flags", "optional", "names"),
    [
        ([], "all", ["slurm", "yunikorn"]),
        (["helm_enabled_overrides=kueue"], " slurm,slurm", ["kueue", "slurm"]),
        (["helm_enabled_overrides=kueue", "helm_enabled_overrides=volcano"], None, ["volcano"]),
    ],
)
def test_flags_that_set_the_override(flags, optional, names):
    assert split_overrides(run_overrides(flags, optional)) == (set(names), [])


@pytest.mark.parametrize(
    ("flags", "optional"),
    [([], ""), ([], "volcano"), ([], "all,slurm"), (["slurm"], None), (["project_name=other"], None)],
)
def test_flags_that_are_refused(flags, optional):
    with pytest.raises(UsageError):
        run_overrides(flags, optional)
