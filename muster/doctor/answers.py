"""An answer about readiness as a check of the doctor's report."""

from typing import assert_never

from clouds.readiness import Answer, State
from validation.result import Check, failed, passed, skipped, unproven


def check_of(check_id: str, answer: Answer) -> Check:
    match answer.state:
        case State.READY:
            outcome = passed(answer.reason)
        case State.NOT_READY:
            outcome = failed(answer.reason, answer.fix)
        case State.UNKNOWN:
            outcome = unproven(answer.reason, answer.fix)
        case State.NOT_NEEDED:
            outcome = skipped(answer.reason, answer.fix)
        case _:
            assert_never(answer.state)
    return Check.of(check_id, outcome, blocked_by=answer.blocked_by)
