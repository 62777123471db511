"""The configs that the docs show load, and the page on the config leaves nothing out."""

import json

import pytest
from jsonschema import Draft7Validator

from charts.load import load_config
from fleet.settings.context import Settings
from fleet.settings.helm import ConfigurableSettings, HelmSettings, SlurmSettings
from fleet.settings.pools import Capacity, PoolSettings, SystemPoolSettings
from fleet.settings.teams import TeamSettings
from fleet.tables.machines import ACCELERATED
from muster.project.config_schema import config_schema
from tests.docs.pages import PAGES, contexts
from tests.support.configs import ROOT, write

SHOWN = {f"{page} {number}": context for page in PAGES for number, context in enumerate(contexts(page), 1)}
VALIDATOR = Draft7Validator(config_schema())
POD = {"restartPolicy": "Never", "containers": [{"name": "train", "image": "registry.example.com/train"}]}
JOB = {
    "apiVersion": "batch/v1",
    "kind": "Job",
    "metadata": {"name": "train", "namespace": "research"},
    "spec": {"template": {"spec": POD}},
}


@pytest.mark.parametrize("example", SHOWN)
def test_each_config_loads_and_fits_the_schema(example, tmp_path):
    context = SHOWN[example]
    for probe in context.get("validation", {}).get("probes", ()):
        (tmp_path / probe["file"]).parent.mkdir(exist_ok=True)
        (tmp_path / probe["file"]).write_text(json.dumps(JOB))
    assert load_config(write(tmp_path, context), need_charts=False).clusters
    VALIDATOR.validate({"context": context})


def test_whole_configs_and_parts_of_one_are_both_found():
    assert SHOWN["docs/config.md 1"]["project_name"] and SHOWN["docs/existing-cluster.md 1"]["existing_clusters"]


def test_every_key_capacity_and_accelerated_machine_is_named():
    blocks = (
        Settings,
        HelmSettings,
        ConfigurableSettings,
        SlurmSettings,
        PoolSettings,
        SystemPoolSettings,
        TeamSettings,
    )
    words = {*(key for block in blocks for key in block.model_fields), *Capacity, *ACCELERATED}
    page = (ROOT / "docs/config.md").read_text()
    assert {word for word in words if f"`{word}`" not in page} == set()
