"""Each fault is injected into a real twin, and must get its verdict and its cause, once."""

import json
from collections import Counter

import pytest

from fleet.shared.kinds import MUTATING_WEBHOOKS
from tests.support.faults import FAULTS
from tests.support.stage import by_id, findings, staged
from tests.support.tpus import plain_pod
from tests.support.twins import get, in_own_network, kubectl

pytestmark = pytest.mark.slow

HALVES = ("faults-1", "faults-2")


class Removed:
    """The faults that were removed from a twin, and that no run has yet shown to be gone.

    A run under the next fault shows that for the groups in which it finds nothing bad, which saves a run for each.
    """

    def __init__(self, stage):
        self.stage, self.faults = stage, []

    def forget_those_healed_in(self, report):
        bad = {check.group for check in report.checks if check.verdict.is_bad}
        good = {check.group for check in report.checks if check.verdict == "passed"} - bad
        self.faults = [fault for fault in self.faults if not good.issuperset(fault.affects)]

    def assert_healed(self):
        faults, self.faults = self.faults, []
        if faults:
            report = self.stage.validate(*(group for fault in faults for group in fault.affects))
            assert report.verdict == "passed", f"after faults {[each.number for each in faults]}: {findings(report)}"


@pytest.fixture(scope="module")
def removed(stage):
    pending = Removed(stage)
    yield pending
    pending.assert_healed()


def on_the_stage():
    """Give the faults in two halves for two workers. The systems take turns, so that each run shows one healed."""
    turns, cases = Counter(), []
    for fault in (fault for fault in FAULTS if not fault.own_network):
        turns[fault.affects[0]] += 1
        cases.append((turns[fault.affects[0]], fault.number, fault))
    return [
        pytest.param(fault, id=name_of(fault), marks=pytest.mark.xdist_group(HALVES[number % 2]))
        for _, number, fault in sorted(cases)
    ]


def name_of(fault):
    return f"{fault.number:02}-{fault.check}"


def catch(stage, fault, removed, cut_short):
    # What is left of an earlier fault must not be taken for this one.
    if any(earlier.check == fault.check for earlier in removed.faults):
        removed.assert_healed()
    with fault.inject(stage) as arguments:
        report = stage.validate(**arguments, listener=cut_short(fault.hangs) if fault.hangs else None)
    removed.forget_those_healed_in(report)
    removed.faults.append(fault)

    assert fault.is_caught_by(report), findings(report)
    assert report.verdict == fault.verdict, findings(report)
    bad = [check for check in report.checks if check.verdict.is_bad]
    assert {check.blocked_by or check.id for check in bad} == {fault.check}, findings(report)
    assert {check.group for check in bad} <= set(fault.affects), findings(report)
    return report


@pytest.mark.parametrize("fault", on_the_stage())
def test_the_fault_is_caught_and_passes_again_once_removed(stage, removed, cut_short, fault):
    catch(stage, fault, removed, cut_short)


def scheduler_given(twin):
    pod = plain_pod("any", {}, schedulerName="volcano")
    created = kubectl(twin, "create", "--dry-run=server", "-o", "json", "-f", "-", stdin=pod)
    return json.loads(created.stdout)["spec"]["schedulerName"]


@pytest.mark.parametrize("fault", [fault for fault in FAULTS if fault.own_network], ids=name_of)
def test_a_scheduler_that_takes_every_pod_is_caught(request, tmp_path, cut_short, fault):
    if not in_own_network(request):
        return
    with staged(tmp_path) as stage:
        removed = Removed(stage)
        checks = by_id(catch(stage, fault, removed, cut_short))
        assert checks["volcano.gang-runs"].verdict == checks["volcano.gang-held"].verdict == "unproven"

        assert "yunikorn-admission" not in stage.twin.processes() and scheduler_given(stage.twin) == "volcano"
        assert "yunikorn" not in json.dumps(
            [each["metadata"]["name"] for each in get(stage.twin, MUTATING_WEBHOOKS.plural)["items"]]
        )
        removed.assert_healed()
