import dataclasses
import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from charts import system as parts
from charts.catalog import BY_KEY, SCHEDULERS, SYSTEMS
from fleet.providers.provider import Provider
from tests.support.configs import AWS, H100, ROOT, write

ROW = '    SystemName("tetris", "tetris", "Tetris", Role.SCHEDULER),\n'
PRINT_PLAN = """
import json, pathlib
from charts.load import load_config
from charts.plan import build_plan
plan = build_plan(load_config(pathlib.Path("cdk.json")).clusters[0])
print(json.dumps({release.name: release.values for release in plan.releases}))
"""


@pytest.fixture(scope="module")
def with_tetris(tmp_path_factory):
    """A copy of the two packages, with one more row and one more folder."""
    tree = tmp_path_factory.mktemp("tree")
    for package in ("charts", "fleet"):
        shutil.copytree(ROOT / package, tree / package)
    names = tree / "fleet/systems.py"
    before, after = names.read_text().split("\nNAMES = (\n")
    names.write_text(f"{before}\nNAMES = (\n{ROW}{after}")
    (tree / "charts/tetris").mkdir()
    shutil.copy(Path(__file__).with_name("made_up_home.py"), tree / "charts/tetris/__init__.py")
    return tree


def plan_in(tree, **settings):
    write(tree, AWS, node_pools={"h100": H100}, **settings)
    return subprocess.run([sys.executable, "-c", PRINT_PLAN], cwd=tree, capture_output=True, text=True, timeout=120)


def test_a_row_and_a_folder_give_a_scheduler_that_holds_teams(with_tetris):
    teams = {"games": {"scheduler": "tetris", "quota": {"h100": 8}}}
    result = plan_in(with_tetris, teams=teams, helm={"tetris": {"values": {"replicas": 2}}})
    assert result.returncode == 0, result.stderr
    releases = json.loads(result.stdout)
    assert releases["tetris"] == {"queues": {"games": {"nvidia.com/gpu": "8"}}, "replicas": 2}
    assert list(releases).index("tetris") < list(releases).index("kubeflow-trainer")

    objects = [*releases["muster-base"]["objects"], *releases["muster-queues"]["objects"]]
    found = {(each["kind"], each["metadata"]["name"]): each for each in objects}
    rules = found["ValidatingAdmissionPolicy", "muster-team-tetris"]["spec"]["validations"]
    own, other_queues, pools, runtime = (rule["messageExpression"] for rule in rules)
    assert own == "'team ' + request.namespace + ' needs schedulerName tetris'"
    assert "has no Volcano queue" in other_queues and "muster/pool" in pools and "runtimeRef.kind" in runtime
    (job,) = found["TrainingRuntime", "muster-torch"]["spec"]["template"]["spec"]["replicatedJobs"]
    assert job["template"]["spec"]["template"]["spec"]["schedulerName"] == "tetris"


def test_a_team_cannot_take_the_namespace_of_a_new_system(with_tetris):
    assert "teams.tetris: this name is taken" in plan_in(with_tetris, teams={"tetris": {}}).stderr


def test_the_order_of_installation():
    keys = ["cert_manager", "jobset", "volcano", "yunikorn", "kubeflow_trainer", "slurm", "kueue"]
    assert [system.key for system in SYSTEMS if system.key in keys] == keys


@pytest.mark.parametrize("key", BY_KEY)
def test_a_system_agrees_with_its_row_and_with_itself(key):
    system = BY_KEY[key]
    assert {pin.system for pin in system.pins} == {key}
    assert (system.teams is not None) == (key in SCHEDULERS)
    special = {*system.passive_workloads, *system.read_only_workloads, *(job.kind for job in system.job_kinds)}
    assert special <= set(system.workloads)
    assert set(system.borrowed_namespaces) <= {pin.namespace for pin in system.pins}
    # Otherwise the policies would not see what a job of this kind asks for.
    assert all(job.pod_templates_cel or job.template_reference for job in system.job_kinds)


def test_no_member_of_a_system_or_a_cloud_has_a_default():
    classes = [each for each in vars(parts).values() if isinstance(each, type) and each.__module__ == parts.__name__]
    fields = [
        field for each in (*filter(dataclasses.is_dataclass, classes), Provider) for field in dataclasses.fields(each)
    ]
    assert "teams" in {field.name for field in fields}
    assert [f.name for f in fields if (f.default, f.default_factory) != (dataclasses.MISSING,) * 2] == []
