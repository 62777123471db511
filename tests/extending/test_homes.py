"""Each system keeps to its homes, and a home cannot leave anything out."""

import dataclasses
import re

import pytest

from charts import system as parts
from charts.catalog import BY_KEY, SCHEDULERS, SYSTEMS
from fleet.providers.provider import Provider
from fleet.systems import NAMES, Role
from tests.support.configs import ROOT
from validation.systems import catalog
from validation.systems.protocol import System
from validation.systems.protocol.drift import DriftExtras
from validation.systems.protocol.jobs import JobHandling
from validation.systems.protocol.removal import RemovalRisks

BATCH = [name for name in NAMES if name.role != Role.SUPPORT]
# The probe programs are shipped to the pods by their file names, one of which is Slurm's client.
NOT_SEARCHED = {"programs", *(name.home for name in NAMES)}


@pytest.mark.parametrize("package", ["charts", "validation"])
def test_nothing_outside_the_homes_names_a_scheduler(package):
    """import-linter sees only imports. A table of keys, or a comparison with one, has none."""
    named = re.compile("|".join(name.home for name in BATCH), re.IGNORECASE)
    files = [path for path in (ROOT / package).rglob("*.py") if NOT_SEARCHED.isdisjoint(path.relative_to(ROOT).parts)]
    assert len(files) > 10
    assert [f"{path}: {line}" for path in files for line in path.read_text().splitlines() if named.search(line)] == []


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
    assert [job.kind for job in catalog.SYSTEMS[key].job_kinds] == [job.kind for job in system.job_kinds]


def test_no_member_of_a_system_or_a_cloud_has_a_default():
    classes = [each for each in vars(parts).values() if isinstance(each, type) and each.__module__ == parts.__name__]
    classes = [*filter(dataclasses.is_dataclass, classes), Provider, System, DriftExtras, JobHandling, RemovalRisks]
    fields = [field for each in classes for field in dataclasses.fields(each)]
    assert "teams" in {field.name for field in fields}
    assert [f.name for f in fields if (f.default, f.default_factory) != (dataclasses.MISSING,) * 2] == []
