"""The programs, the cache and the command as a whole."""

import json
import shutil
from types import SimpleNamespace

import pytest

from clouds.existing.readiness import judge_version
from muster.doctor import programs, rehearsing
from muster.doctor.answers import check_of
from muster.doctor.examination import examine_cluster, version_problem
from tests.support.configs import AWS, GCP, LAB, SHIPPED, cluster_of, fleet_of, muster, write
from tests.support.pulumi_engine import ENGINE, add_entry_points
from tests.support.twins import only


def by_id(checks):
    return {check.id: check for check in checks}


def checks_for(folder, context=None):
    """Those of the programs, for a config that is in order."""
    context = context or {**AWS, **GCP, **LAB}
    config, *rest = programs.checks(write(folder, context), fleet_of(context).clusters)
    assert config.verdict == "passed"
    return rest


@pytest.mark.parametrize(("name", "words"), [("cdk.json", 'no "app"'), ("prod.json", "not prod.json")])
def test_a_config_that_cdk_would_not_run_fails(machine, tmp_path, name, words):
    (tmp_path / name).write_text(json.dumps({"context": AWS}))
    check = next(programs.checks(tmp_path / name, fleet_of(AWS).clusters))
    assert check.verdict == "failed" and words in check.cause


@pytest.mark.parametrize(
    ("live", "verdict"),
    [("v1.34.3-eks-1", "passed"), ("v1.30.9", "failed"), ("v1.24.17", "failed"), ("None", "unproven")],
)
def test_an_existing_cluster_has_to_be_new_enough_for_its_systems(live, verdict):
    assert check_of("cluster.access", judge_version(cluster_of(LAB), live, version_problem)).verdict == verdict


def test_missing_programs_come_with_the_way_to_get_them(machine, tmp_path):
    found = by_id(checks_for(tmp_path))
    assert found.pop("deploy.pulumi-project").blocked_by == "deploy.pulumi"
    assert len(found) == 4 and all(check.verdict == "failed" and check.fix for check in found.values())
    assert by_id(checks_for(tmp_path, LAB)).keys() == {"deploy.pulumi", "deploy.pulumi-project"}


@pytest.mark.parametrize(
    ("name", "script", "verdict"),
    [
        ("node", "echo v20.0.0", "passed"),
        ("node", "echo v18.20.8", "failed"),
        ("node", "echo hello", "unproven"),
        ("node", "echo v22.1.0; exit 1", "unproven"),
        ("cdk", "echo '2.9999.0 (build abc1234)'", "passed"),
        ("cdk", "echo '2.999.0 (build abc1234)'", "failed"),
        ("pulumi", "echo v3.99.0", "unproven"),
        ("gke-gcloud-auth-plugin", "echo Kubernetes v1.34.1+abc", "passed"),
    ],
)
def test_versions(machine, tmp_path, name, script, verdict):
    machine(name, script)
    assert by_id(checks_for(tmp_path))[f"deploy.{name}"].verdict == verdict


def test_the_project_s_own_cdk_comes_first(machine, tmp_path):
    machine("cdk", "echo 2.9999.0")
    machine("cdk", "echo 2.0.0", tmp_path / "node_modules" / ".bin")
    assert by_id(checks_for(tmp_path, AWS))["deploy.cdk"].verdict == "failed"


@pytest.mark.slow
@pytest.mark.ecosystem
def test_the_real_pulumi_with_and_without_a_project_and_a_backend(request, tmp_path, monkeypatch):
    engine = ENGINE.path()
    request.getfixturevalue("machine")
    (tmp_path / "bin" / "pulumi").symlink_to(engine)
    monkeypatch.setenv("PULUMI_HOME", str(tmp_path / "home"))
    monkeypatch.setenv("PULUMI_BACKEND_URL", (tmp_path / "state").as_uri())

    def verdicts():
        return [check.verdict for check in checks_for(tmp_path, LAB)]

    assert verdicts() == ["passed", "failed"]
    (tmp_path / "Pulumi.yaml").write_text("name: acme\nruntime: python\n")
    assert "not a Muster project" in checks_for(tmp_path, LAB)[-1].cause
    add_entry_points(tmp_path)
    assert verdicts() == ["passed", "unproven"]
    (tmp_path / "state").mkdir()
    assert "needs a passphrase" in checks_for(tmp_path, LAB)[-1].cause
    monkeypatch.setenv("PULUMI_CONFIG_PASSPHRASE", "testing")
    assert verdicts() == ["passed", "passed"]
    monkeypatch.delenv("PULUMI_CONFIG_PASSPHRASE")
    (tmp_path / "Pulumi.muster-lab.yaml").write_text("secretsprovider: gcpkms://projects/acme/keys/state\n")
    assert verdicts() == ["passed", "passed"]


def test_an_empty_cache_says_what_the_config_needs_and_fetches_nothing(machine, tmp_path):
    check = by_id(rehearsing.checks([cluster_of(only("kueue"))]))["rehearse.programs"]
    assert check.verdict == "skipped" and "fetch go" in check.cause and "build kueue" in check.cause
    assert "volcano" not in check.cause and "node" not in check.cause
    assert not (tmp_path / "cache").exists()


def test_a_cache_that_has_no_room_or_cannot_be_written_fails(machine, tmp_path, monkeypatch):
    for free, verdict in ((50e9, "passed"), (2e9, "failed")):
        monkeypatch.setattr(shutil, "disk_usage", lambda _, free=free: SimpleNamespace(free=free))
        assert by_id(rehearsing.checks(None))["rehearse.cache"].verdict == verdict
    (tmp_path / "cache").write_text("a file")
    assert "cannot be written" in by_id(rehearsing.checks(None))["rehearse.cache"].cause


def test_a_missing_slurm_fails_only_if_the_config_has_it_on(machine, monkeypatch):
    monkeypatch.setattr("twin.systems.slurm.host.find", lambda _: None)
    needed = by_id(rehearsing.checks([cluster_of(GCP)]))["rehearse.slurm"]
    assert needed.verdict == "failed" and "apt-get install" in needed.fix
    assert by_id(rehearsing.checks(None))["rehearse.slurm"].verdict == "skipped"
    assert "rehearse.slurm" not in by_id(rehearsing.checks([cluster_of(only("kueue"))]))


def test_another_platform_fails(machine, monkeypatch):
    monkeypatch.setattr("platform.system", lambda: "Darwin")
    (check,) = rehearsing.checks(None)
    assert check.verdict == "failed" and "Darwin" in check.cause


def existing_checks(kubeconfig, context):
    fleet = fleet_of(LAB, existing_clusters={"lab": {"context": context, "kubeconfig": str(kubeconfig)}})
    return examine_cluster(fleet, fleet.clusters[0]).checks


def test_a_misspelt_context_fails_and_a_silent_cluster_is_unproven(machine, tmp_path, nobody):
    kubeconfig = tmp_path / "kubeconfig"
    lab = {"name": "laboratory", "cluster": {"server": nobody}, "context": {"cluster": "laboratory"}}
    kubeconfig.write_text(json.dumps({"clusters": [lab], "contexts": [lab]}))
    context, access = existing_checks(kubeconfig, "labratory")
    assert (context.verdict, access.verdict) == ("failed", "unproven") and 'mean "laboratory"' in context.cause
    assert [check.verdict for check in existing_checks(kubeconfig, "laboratory")] == ["passed", "unproven"]


@pytest.mark.slow
def test_on_a_twin_only_the_administrator_may_deploy_and_nothing_is_missing_for_rehearsing(stage):
    for kubeconfig, verdict in ((stage.twin.kubeconfig, "passed"), (stage.validator_kubeconfig, "failed")):
        assert [check.verdict for check in existing_checks(kubeconfig, stage.twin.name)] == ["passed", verdict]
    assert {check.id: check.verdict for check in rehearsing.checks([stage.cluster])} == dict.fromkeys(
        ["rehearse.platform", "rehearse.programs", "rehearse.slurm"], "passed"
    )


def test_it_works_without_a_config_but_not_with_a_mistyped_one(machine, tmp_path):
    said = muster("doctor", cwd=tmp_path).stdout
    assert "for rehearsing: passed" in said and "for deploying: skipped" in said and "muster init" in said
    assert "cdk.jsn" in muster("doctor", "--config", "cdk.jsn", cwd=tmp_path, code=2).stderr


@pytest.mark.slow
def test_the_exit_code_is_1_for_what_is_missing_and_3_for_what_is_unknown(machine, aws, google):
    machine("node", "echo v24.0.0")
    machine("cdk", f"echo {programs.oldest_cdk()}")
    report = json.loads(muster("doctor", "--config", SHIPPED, "--json", code=1).stdout)
    assert [part["name"] for part in report["clusters"]] == [
        *("for rehearsing", "for deploying"),
        *("acme-us-east-1", "acme-us-west-2", "acme-us-east5"),
    ]

    one = ("doctor", "--config", SHIPPED, "--cluster", "acme-us-east-1")
    aws.quotas["L-7212CCBC"][1] = 768.0
    assert "acme-us-east-1: passed" in muster(*one).stdout
    aws.denied.add("ssm:GetParameter")
    assert "unproven  aws.bootstrap" in muster(*one, code=3).stdout
