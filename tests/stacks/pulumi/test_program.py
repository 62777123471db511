"""The entry points: `pulumi` itself, and the offline build."""

import json
import subprocess
import sys

import pytest

from tests.support.pulumi_engine import Stack, add_entry_points, pulumi_environment
from tests.support.twins import write_config

pytestmark = pytest.mark.slow

CONTEXT = {
    "project_name": "acme",
    "deployment_regions": {"regional": ["us-east-1"]},
    "gcp": {"project": "acme-ml", "regions": ["us-east5"]},
    "existing_clusters": {"lab": {"context": "kind-lab"}},
    "helm": {"yunikorn": {"enabled": False}},
}


def offline(folder, *arguments, context=CONTEXT):
    command = [sys.executable, "-m", "stacks.pulumi", "--config", write_config(folder, context), *arguments]
    return subprocess.run(command, capture_output=True, text=True)


def test_the_offline_build_counts_the_resources_of_each_pulumi_stack(tmp_path):
    counts = json.loads(offline(tmp_path).stdout)
    assert list(counts) == ["acme-us-east5", "lab"]
    assert counts["acme-us-east5"] > counts["lab"] > 10
    overridden = offline(tmp_path, "--overrides", "yunikorn", "--cluster", "lab", "--cluster", "acme-us-east-1")
    assert json.loads(overridden.stdout) == {"lab": counts["lab"] + 1}


def test_the_offline_build_refuses_a_bad_config(tmp_path):
    result = offline(tmp_path, context={**CONTEXT, "helm": {"kueue": {"enabled": "false"}}})
    assert (result.returncode, result.stdout) == (2, "")
    assert result.stderr.startswith("error: The config has 1 mistake:\n  helm.kueue.enabled")


@pytest.fixture(scope="module")
def environment(tmp_path_factory):
    return pulumi_environment(tmp_path_factory.mktemp("pulumi"))


@pytest.mark.ecosystem
@pytest.mark.parametrize(
    ("stack_name", "config", "message"),
    [
        ("muster-lab", {"config_file": "bad/cdk.json"}, 'helm.kueue.enabled = "false": must be true or false'),
        ("muster-lab", {"helm_enabled_overrides": "yunikron"}, 'did you mean "yunikorn"?'),
        ("muster-lab", {"helm_enabled_overrides": ["slurm", "volcan"]}, 'did you mean "volcano"?'),
        ("muster-lab", {"helm_enabled_override": "slurm"}, 'did you mean "helm_enabled_overrides"?'),
        ("muster-lab", {}, 'There is no context "kind-lab"'),
        ("lab", {}, 'has the stack "lab"; allowed: muster-acme-us-east5, muster-lab'),
        ("muster-acme-us-east-1", {}, "cdk deploy muster-acme-us-east-1"),
    ],
)
def test_pulumi_gives_a_mistake_as_a_message(tmp_path, environment, stack_name, config, message):
    write_config(tmp_path, CONTEXT)
    write_config(tmp_path / "bad", {**CONTEXT, "helm": {"kueue": {"enabled": "false"}}})
    add_entry_points(tmp_path)
    settings = {"config": {f"muster:{key}": value for key, value in config.items()}}
    (tmp_path / f"Pulumi.{stack_name}.yaml").write_text(json.dumps(settings))
    stack = Stack(tmp_path, stack_name, environment)
    stack.run("stack", "select", "--create")
    output = stack.run("preview", succeeds=False)
    assert message in output
    assert "Traceback" not in output
