"""The fixed timeouts in real time, side by side in one run. Other tests cut them short.

The two that the config sets run in real time in tests/tpu/test_pools.py.
"""

import pytest

from charts.kueue.api import LOCAL_QUEUE
from tests.support.faults import deleted, stopped
from tests.support.stage import by_id, findings
from tests.support.tpus import scaled_to_zero
from validation.engine.waiting import Timeout

pytestmark = pytest.mark.slow

WAITS = {
    Timeout.STATED: ("kueue.team-research", "failed", "is missing"),
    Timeout.REFUSED_CONNECTION: ("volcano.webhook", "failed", "does not answer"),
    Timeout.SILENCE: ("yunikorn.gang-runs", "failed", "nothing picks the pods up"),
    Timeout.AUTOSCALER: ("tpu.ready-v6e", "unproven", "no autoscaler woke pool v6e"),
}


def test_a_fault_gets_its_verdict_only_once_its_timeout_is_over(stage):
    with (
        deleted(stage, LOCAL_QUEUE, "research", "research"),
        stopped(stage, "volcano-admission"),
        stopped(stage, "yunikorn"),
        scaled_to_zero(stage, "v6e"),
    ):
        report = stage.validate("kueue", "volcano", "yunikorn", "tpu")

    for timeout, (check_id, verdict, words) in WAITS.items():
        check = by_id(report)[check_id]
        assert check.verdict == verdict and words in check.cause, findings(report)
        assert check.seconds >= timeout.seconds(stage.cluster.settings.validation)
