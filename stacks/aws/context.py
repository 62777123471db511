"""What `cdk` hands its app. It merges `-c` and two more files into the context, and Pulumi and validation see none."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

from fleet.model import Fleet
from fleet.resolver.overrides import OVERRIDES_KEY
from fleet.settings.context import Settings
from fleet.shared.errors import ConfigError, Mistake, UsageError, closest
from fleet.shared.reading.files import parse_json, read_text


def cdk_context(environment: Mapping[str, str]) -> dict[str, Any]:
    context = parse_json(environment.get("CDK_CONTEXT_JSON") or "{}", "CDK_CONTEXT_JSON")
    # What does not fit into a variable comes in a file.
    overflow = environment.get("CONTEXT_OVERFLOW_LOCATION_ENV")
    return {**context, **(parse_json(read_text(Path(overflow)), overflow) if overflow else {})}


def run_overrides(context: Mapping[str, Any], path: Path) -> object:
    """The overrides that were given for this run. None if they are only the file's own."""
    given = context.get(OVERRIDES_KEY)
    if given is None:
        return None
    document = parse_json(read_text(path), path)
    written = document.get("context") if isinstance(document, dict) else None
    return None if isinstance(written, dict) and written.get(OVERRIDES_KEY) == given else given


def refuse_disagreement(context: Mapping[str, Any], fleet: Fleet) -> None:
    if mistakes := list(_disagreements(context, fleet.context)):
        raise ConfigError(mistakes)


def _disagreements(context: Mapping[str, Any], written: Mapping[str, Any]) -> Iterator[Mistake]:
    for key, value in context.items():
        if key == OVERRIDES_KEY or (key in written and written[key] == value) or ":" in key:
            continue
        setting = key.partition(".")[0]
        if setting in Settings.model_fields:
            problem = (
                "comes from -c, cdk.context.json or ~/.cdk.json, and disagrees with cdk.json. "
                f"Set it in cdk.json alone, where Pulumi and validation read it too; only {OVERRIDES_KEY} may differ"
            )
            yield Mistake(key, problem, value)
        elif guess := closest(setting, Settings.model_fields, cutoff=0.75):
            yield Mistake(key, f'unknown CDK context; did you mean "{guess}"?', value)


def refuse_other_account(environment: Mapping[str, str], fleet: Fleet) -> None:
    wanted, found = fleet.settings.aws.account, environment.get("CDK_DEFAULT_ACCOUNT")
    if wanted and found and found != wanted:
        raise UsageError(
            f"The AWS credentials are for account {found}, and aws.account is {wanted}. "
            f"Use credentials for account {wanted}, for example with --profile."
        )
