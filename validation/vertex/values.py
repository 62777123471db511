"""Which values Vertex AI takes, and what FLEX_START asks of a job."""

import re
from collections.abc import Iterator

STRATEGIES = ("FLEX_START", "SPOT", "STANDARD")
OUTDATED_STRATEGIES = ("ON_DEMAND", "LOW_COST", "STRATEGY_UNSPECIFIED")

_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,9})?)s")
_LONGEST_DURATION = 315_576_000_000
_LONGEST_FLEX_START = 7 * 86_400
_FLEX_START_HARDWARE = re.compile(r"_(L4|A100|H100|H200|G?B200)(_|$)|^TPU|^(a[234]x?|g2)-|^(ct[0-9]|tpu)")


def seconds_in(value: object) -> float | None:
    """Return the seconds of a protobuf Duration, or None if the value is not one or is negative."""
    match = _DURATION.fullmatch(value) if isinstance(value, str) else None
    return float(match[1]) if match and float(match[1]) <= _LONGEST_DURATION else None


def flex_start_obstacles(timeout: object, worker_pools: object) -> Iterator[str]:
    """Yield what keeps a job from using FLEX_START, judged only from values that are known before the run."""
    if (seconds_in(timeout) or 0) > _LONGEST_FLEX_START:
        yield f"a timeout of {timeout}, and FLEX_START allows 7 days at most"
    pools = worker_pools if isinstance(worker_pools, list) else []
    specs = [pool.get("machine_spec") for pool in pools if isinstance(pool, dict)]
    machines = {
        (str(spec.get("machine_type")), str(spec.get("accelerator_type") or ""))
        for spec in specs
        if isinstance(spec, dict) and "{{" not in str(spec)
    }
    if len(machines) > 1:
        yield "worker pools of different machines, and FLEX_START needs them all alike"
    for machine, accelerator in sorted(machines):
        if not any(map(_FLEX_START_HARDWARE.search, (machine, accelerator))):
            yield f"{machine} with {accelerator or 'no GPU'}, and FLEX_START is for L4, A100, H100, H200 and B200 GPUs"
