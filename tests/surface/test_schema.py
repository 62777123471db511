"""`muster schema` agrees with the loader. tests/docs tries it on the configs that the docs show."""

import json
import subprocess

import pytest
from jsonschema import Draft7Validator

from fleet.shared.errors import ConfigError
from fleet.shared.merge import merged
from muster.project.config_schema import config_schema
from tests.stacks.aws.synthesis import EVERY_POOL
from tests.support import stage
from tests.support.configs import AWS, H100, SHIPPED, fleet_of, muster
from twin import tools

VALIDATOR = Draft7Validator(config_schema(), format_checker=Draft7Validator.FORMAT_CHECKER)
WAIVER = {"check": "kueue.admits", "cluster": "acme-us-east-1", "reason": "known", "until": "2099-01-01"}
LIBERTIES = {
    "_comment": ["free", "text"],
    "@aws-cdk/core:checkSecretUsage": True,
    "helm_enabled_overrides": "yunikorn, slurm",
    "helm": {"_comment_why": "x", "kueue": {"values": {"any": [{"thing": None}]}}},
    "node_pools": {"_comment": "x", "h100": {**H100, "zone": None}},
    "teams": {"research": {"quota": {"h100": 8, "cpu": 0.5, "memory": "4Ti"}}},
    "validation": {"waivers": [WAIVER]},
}


def test_a_new_project_refers_to_the_schema_that_the_command_prints(tmp_path):
    muster("init", tmp_path)
    config, printed = json.loads((tmp_path / "cdk.json").read_text()), muster("schema").stdout
    assert (tmp_path / config["$schema"]).read_text() == printed
    Draft7Validator.check_schema(json.loads(printed))
    Draft7Validator(json.loads(printed)).validate(config)


@pytest.mark.parametrize(
    "context", [json.loads(SHIPPED.read_text())["context"], EVERY_POOL, stage.CONTEXT, {**AWS, **LIBERTIES}]
)
def test_what_loads_is_accepted(context):
    assert fleet_of(context).clusters
    VALIDATOR.validate({"app": "python3 app.py", "watch": {}, "context": context})


@pytest.mark.parametrize(
    "mistake",
    [
        {"project_name": "Acme"},
        {"node_pool": {}},
        {"kubernetes_version": 1.34},
        {"kubernetes_version": "v1.34"},
        {"deployment_regions": {"regional": ["us-east1"]}},
        {"aws": {"account": "1111"}},
        {"aws": {"admin_roles": ["Platform"]}},
        {"gcp": {"regions": ["us-east5"]}},
        {"helm": {"kueu": {}}},
        {"helm": {"kueue": None}},
        {"helm": {"kueue": {"enabled": "false"}}},
        {"helm": {"kueue": {"enabled": None}}},
        {"helm_enabled_overrides": ["yunicorn"]},
        {"helm_enabled_overrides": True},
        {"node_pools": {"H100": H100}},
        {"node_pools": {"h100": {"max": 4}}},
        {"node_pools": {"h100": {**H100, "max": 0}}},
        {"node_pools": {"h100": {**H100, "min": -1}}},
        {"node_pools": {"h100": {**H100, "capacity": "cheap"}}},
        {"teams": {"research": {"scheduler": "slurm"}}},
        {"teams": {"research": {"quota": {"cpu": True}}}},
        {"validation": {"gate": "on"}},
        {"validation": {"waivers": [{**WAIVER, "until": "soon"}]}},
    ],
    ids=json.dumps,
)
def test_a_mistake_in_one_value_is_rejected_as_by_the_loader(mistake):
    context = merged(AWS, mistake)
    with pytest.raises(ConfigError):
        fleet_of(context)
    assert not VALIDATOR.is_valid({"context": context})


@pytest.mark.slow
def test_every_pattern_is_one_that_editors_can_read():
    program = """
        let count = 0;
        JSON.parse(fs.readFileSync(0, "utf8"), (key, value) => {
            const patterns = key === "pattern" ? [value] : key === "patternProperties" ? Object.keys(value) : [];
            count += patterns.map(each => new RegExp(each, "u")).length;
            return value;
        });
        count
    """
    command = [tools.node(), "--print", program]
    result = subprocess.run(command, input=json.dumps(config_schema()), capture_output=True, text=True)
    assert result.returncode == 0 and int(result.stdout) > 0, result.stderr
