import pytest

from muster.doctor.examination import examine_cluster
from tests.clouds.aws.fake_aws import ACCOUNT
from tests.support.configs import AWS, H100, fleet_of

BOOTSTRAP = ("us-east-1", "/cdk-bootstrap/hnb659fds/version")
RESERVED = {"reservation": "cr-0123456789abcdef0", "zone": "us-east-1a"}


def checks(**settings):
    fleet = fleet_of(AWS, **settings)
    return {check.id: check for check in examine_cluster(fleet, fleet.clusters[0]).checks}


def verdicts(found):
    return {name: check.verdict for name, check in found.items()}


def test_a_ready_account_passes_and_is_only_read(aws):
    aws.quotas["L-417A185B"][1] = 768.0
    found = checks(aws={"account": ACCOUNT}, node_pools={"h100": H100})
    assert verdicts(found) == dict.fromkeys(
        ["aws.credentials", "aws.bootstrap", "aws.quota-system", "aws.quota-h100"], "passed"
    )
    assert set(aws.actions) == {"ssm:GetParameter", "servicequotas:GetServiceQuota"}


@pytest.mark.parametrize(
    ("variables", "cause"),
    [
        ({"AWS_ACCESS_KEY_ID": "stale"}, "InvalidClientTokenId"),
        ({"AWS_ACCESS_KEY_ID": "", "AWS_SECRET_ACCESS_KEY": ""}, "Unable to locate credentials"),
        ({"AWS_PROFILE": "misspelt"}, "misspelt"),
        ({"AWS_ACCESS_KEY_ID": "other"}, f"account 999999999999, and aws.account is {ACCOUNT}"),
    ],
)
def test_without_the_right_credentials_nothing_else_is_asked_or_passes(aws, monkeypatch, variables, cause):
    aws.accounts["other"] = "999999999999"
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    found = checks(aws={"account": ACCOUNT})
    login = found.pop("aws.credentials")
    assert login.verdict == "failed" and cause in login.cause and "AWS_PROFILE" in login.fix
    assert {(check.verdict, check.blocked_by) for check in found.values()} == {("unproven", "aws.credentials")}
    assert aws.actions == []


def test_no_answer_is_unproven(aws, monkeypatch, nobody):
    monkeypatch.setattr("time.sleep", lambda _: None)
    for address in (nobody, "not an address"):
        monkeypatch.setenv("AWS_ENDPOINT_URL", address)
        assert set(verdicts(checks()).values()) == {"unproven"}


@pytest.mark.parametrize(("version", "cause"), [(None, "not bootstrapped"), ("5", "version 5"), ("x", "version x")])
def test_a_missing_or_old_bootstrap_gives_the_command(aws, version, cause):
    aws.parameters[BOOTSTRAP] = version
    check = checks()["aws.bootstrap"]
    assert (check.verdict, check.fix) == ("failed", f"cdk bootstrap aws://{ACCOUNT}/us-east-1") and cause in check.cause


def test_the_bootstrap_is_that_of_the_region_and_the_qualifier(aws):
    assert checks(deployment_regions={"regional": ["us-west-2"]})["aws.bootstrap"].fix.endswith("/us-west-2")
    ours = {"@aws-cdk/core:bootstrapQualifier": "acme"}
    assert checks(**ours)["aws.bootstrap"].fix.endswith("--qualifier acme")
    aws.parameters["us-east-1", "/cdk-bootstrap/acme/version"] = "6"
    assert checks(**ours)["aws.bootstrap"].verdict == "passed"


@pytest.mark.parametrize(
    ("action", "check"), [("ssm:GetParameter", "aws.bootstrap"), ("servicequotas:GetServiceQuota", "aws.quota-system")]
)
def test_what_is_forbidden_is_unproven_and_costs_the_others_nothing(aws, action, check):
    aws.denied.add(action)
    found = checks()
    assert found[check].verdict == "unproven" and action in found.pop(check).cause
    assert set(verdicts(found).values()) == {"passed"}


def test_a_quota_without_a_value_is_unproven(aws):
    aws.quotas["L-1216C47A"][1] = None
    del aws.quotas["L-417A185B"]
    found = checks(node_pools={"h100": H100})
    assert (found["aws.quota-system"].verdict, found["aws.quota-h100"].verdict) == ("unproven", "unproven")


@pytest.mark.parametrize(
    ("pool", "code", "vcpus"),
    [
        (H100, "L-417A185B", 768),
        ({**H100, "capacity": "spot"}, "L-7212CCBC", 768),
        ({**H100, "capacity": "reservation", **RESERVED}, "L-417A185B", 768),
        ({"machine_type": "g6e.12xlarge", "max": 2}, "L-DB2E81BA", 96),
        ({"machine_type": "g5.xlarge", "max": 3, "capacity": "spot"}, "L-3819A6DF", 12),
        ({"machine_type": "c7i.2xlarge", "max": 2, "capacity": "spot"}, "L-34B43A08", 16),
    ],
)
def test_each_pool_is_held_against_its_own_quota(aws, pool, code, vcpus):
    aws.quotas[code][1] = vcpus - 1
    short = checks(node_pools={"a": pool})["aws.quota-a"]
    assert short.verdict == "failed" and short.fix.endswith(f"--quota-code {code} --desired-value {vcpus}")
    aws.quotas[code][1] = vcpus
    assert checks(node_pools={"a": pool})["aws.quota-a"].verdict == "passed"


def test_pools_that_share_a_quota_are_added_up_but_for_a_capacity_block(aws):
    aws.quotas["L-417A185B"][1] = 768.0
    block = {**H100, "capacity": "capacity-block", **RESERVED}
    found = checks(node_pools={"a": H100, "block": block})
    assert (found["aws.quota-a"].verdict, found["aws.quota-block"].verdict) == ("passed", "skipped")

    found = checks(node_pools={"a": H100, "b": {"machine_type": "p4d.24xlarge", "max": 1}})
    assert found["aws.quota-a"].verdict == "failed" and "a, b can take 864 vCPUs" in found["aws.quota-a"].cause


def test_a_quota_below_the_minimum_says_that_the_deploy_fails(aws):
    aws.quotas["L-1216C47A"][1] = 5.0
    assert checks()["aws.quota-system"].cause.endswith("allows 5: the minimum alone is 12, so a deploy fails")


def test_p5_does_not_pass_on_a_spot_quota_that_is_only_for_p4(aws):
    aws.quotas["L-7212CCBC"] = ["All P4, P3 and P2 Spot Instance Requests", 10_000.0]
    aws.quotas["L-C4BD4855"] = ["All P5 Spot Instance Requests", 0.0]
    machines = {"p4": "p4d.24xlarge", "p5": "p5.48xlarge", "p6": "p6-b200.48xlarge"}
    found = checks(node_pools={name: {"machine_type": each, "capacity": "spot"} for name, each in machines.items()})
    assert [found[f"aws.quota-{name}"].verdict for name in machines] == ["passed", "failed", "unproven"]
    assert "L-C4BD4855 --desired-value 192" in found["aws.quota-p5"].fix
