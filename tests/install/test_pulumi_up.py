"""The real Pulumi engine deploys a project of `muster init`, whose program and providers work in a subfolder."""

import shutil

import pytest

from tests.drift.lab import NOTHING_ON, bare_twin
from tests.install.installing import add_decoys
from tests.support.configs import muster, write
from tests.support.pulumi_engine import Stack, pulumi_environment
from tests.support.stand_in_charts import write_stand_in_charts
from tests.support.twins import get

pytestmark = [pytest.mark.slow, pytest.mark.ecosystem]


def test_hooks_run_beside_the_users_folders_and_another_checkout_changes_no_release(tmp_path):
    project, environment = tmp_path / "My fleet", pulumi_environment(tmp_path / "engine")
    muster("init", project)
    add_decoys(project)
    with bare_twin(project) as twin:
        helm = {**NOTHING_ON["helm"], "yunikorn": {"enabled": True}}
        write_stand_in_charts(write(project, NOTHING_ON, helm=helm, charts_dir="charts", validation={"gate": "off"}))
        stack = Stack(project, "muster-lab", environment)
        stack.run("stack", "init")
        stack.up()

        elsewhere = shutil.move(project, tmp_path / "another checkout")
        Stack(elsewhere, stack.name, environment).up()
        records = get(twin, "secrets", "--namespace", "yunikorn", "--selector", "owner=helm")["items"]
        assert [each["metadata"]["labels"]["version"] for each in records] == ["1"]
