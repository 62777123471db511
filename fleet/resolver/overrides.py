"""`helm_enabled_overrides`, and the two flags that set it for one run."""

from collections.abc import Sequence

from fleet.shared.errors import Mistake, UsageError, choices
from fleet.systems import OPTIONAL_SCHEDULERS, SYSTEMS
from fleet.tables import gco

OVERRIDES_KEY = "helm_enabled_overrides"


def split_overrides(value: object) -> tuple[frozenset[str], list[Mistake]]:
    """Return the valid names in a list or a comma-separated string, and what is wrong with the rest."""
    parts = [] if value is None else value.split(",") if isinstance(value, str) else value
    if not isinstance(parts, list) or not all(isinstance(part, str) for part in parts):
        return frozenset(), [Mistake(OVERRIDES_KEY, "must be a list of names, or names joined by commas", value)]
    wanted = {part.strip() for part in parts} - {""}
    valid = {*SYSTEMS, *gco.HELM_KEYS}
    unknown = [
        Mistake(OVERRIDES_KEY, f"unknown system; {choices(name, valid)}", name) for name in sorted(wanted - valid)
    ]
    return frozenset(wanted & valid), unknown


def run_overrides(context_flags: Sequence[str], optional_schedulers: str | None = None) -> str | None:
    """Return the value that `-c` and `--optional-schedulers` give the overrides, or None if they give none."""
    value = None
    for flag in context_flags:
        key, equals, value = flag.partition("=")
        if not equals:
            raise UsageError(f'-c takes key=value, not "{flag}". Example: -c {OVERRIDES_KEY}=yunikorn,slurm')
        if key != OVERRIDES_KEY:
            raise UsageError(
                f'-c cannot set "{key}"; {choices(key, [OVERRIDES_KEY])}. '
                "Put any other setting in cdk.json, where CDK, Pulumi and validation all read it."
            )
    if optional_schedulers is None:
        return value
    return ",".join([*_optional_schedulers(optional_schedulers), value or ""])


def _optional_schedulers(flag: str) -> list[str]:
    wanted = {part.strip() for part in flag.split(",")} - {""}
    if wanted == {"all"}:
        return list(OPTIONAL_SCHEDULERS)
    if not wanted or not wanted <= set(OPTIONAL_SCHEDULERS):
        allowed = ", ".join(OPTIONAL_SCHEDULERS)
        raise UsageError(f'--optional-schedulers takes {allowed}, or "all" on its own, not "{flag}".')
    return sorted(wanted)
