"""The verdict on its way from the function in the VPC, through the stack's outputs, to `muster deploy`."""

import json

import pytest

from muster.workflows.deployment import judge_outputs
from stacks.aws.function import cluster, validator
from stacks.aws.function.events import DeployStopped
from tests.support.configs import fleet_of
from validation.result import Check, ClusterReport, failed, passed, skipped
from validation.tasks.request import Request, Task

FLEET = fleet_of()
EAST = FLEET.clusters[0]
SOUND, BROKEN = Check.of("a.b", passed("seen")), failed("it broke", "Mend it.")


def attributes(monkeypatch, gate, checks):
    monkeypatch.setattr(cluster, "perform", lambda *_: ClusterReport(EAST.name, checks))
    properties = {"Gate": gate, "Request": json.dumps(Request.for_function(Task.VALIDATE, FLEET, EAST).to_json())}
    return validator.handle({"RequestType": "Create", "ResourceProperties": properties}, None)["Data"]


@pytest.mark.parametrize(
    ("checks", "verdict", "remark"),
    [
        ((SOUND,), "passed", ""),
        ((SOUND, Check.of("c.d", BROKEN, waiver="known")), "passed", "c.d failed, waived: known"),
        ((SOUND, Check.of("c.d", BROKEN)), "failed", "c.d failed: it broke. Mend it."),
        ((Check.of("a.b", skipped("off")),), "unproven", "No check passed."),
    ],
)
def test_the_verdict_and_its_remark_arrive(monkeypatch, checks, verdict, remark):
    data = attributes(monkeypatch, "warn", checks)
    sentence = f"Validation of {EAST.name}: {verdict}."
    assert data == {"Verdict": verdict, "Result": f"warning: {sentence} {remark}" if remark else sentence}
    validation = judge_outputs(EAST, {"verdict": data["Verdict"], "validation": data["Result"]})
    assert (validation.verdict, validation.remark) == (verdict, remark)


def test_under_the_default_gate_a_bad_verdict_fails_the_stack(monkeypatch):
    with pytest.raises(DeployStopped, match=r"failed\. c\.d failed: it broke"):
        attributes(monkeypatch, "enforce", (SOUND, Check.of("c.d", BROKEN)))
