"""Load a fleet from cdk.json."""

import re
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

from fleet.model import Fleet
from fleet.resolver.overrides import OVERRIDES_KEY
from fleet.resolver.resolve import ClusterRules, resolve
from fleet.settings.context import Settings
from fleet.shared.errors import ConfigError, MissingFile, Mistake, UsageError
from fleet.shared.reading.files import file_at, parse_json, read_text
from fleet.shared.reading.json_places import dotted, places

CONFIG_FILE = "cdk.json"


def load_fleet(path: Path, overrides: object = None, rules: ClusterRules = lambda _: ()) -> Fleet:
    """Read and resolve the file at `path`. `overrides` is the run's `helm_enabled_overrides`, if it has any."""
    path = file_at(path, CONFIG_FILE)
    try:
        text = read_text(path)
    except MissingFile as error:
        fix = f"Run Muster in the folder of your {CONFIG_FILE}, pass --config, or start one with `muster init`."
        raise UsageError(f"{error} {fix}") from None
    document = parse_json(text, path)
    if not isinstance(document, dict) or not isinstance(document.get("context"), dict):
        raise UsageError(f'{path} has no "context" object. Muster\'s settings belong in it.')

    mistakes = list(_misplaced(document))
    try:
        # A link is not followed: `cdk` and `pulumi` work in the folder that holds it.
        fleet = resolve(document["context"], path.parent.resolve() / path.name, overrides, rules)
    except ConfigError as error:
        mistakes += error.mistakes
    if mistakes:
        raise ConfigError(mistakes, _line_finder(text, overridden=overrides is not None))
    return fleet


def _misplaced(document: Mapping[str, Any]) -> Iterator[Mistake]:
    """Refuse Muster's keys outside `context`, where one brace too early puts them. CDK itself reads `tags` there."""
    for key in document:
        if key in Settings.model_fields and key != "tags":
            yield Mistake(key, 'stands outside "context", where nothing reads it; move it inside')


def _line_finder(text: str, *, overridden: bool) -> Callable[[str], int | None]:
    lines = {dotted(place[1:] if place[0] == "context" else place): line for place, line in places(text)}
    if overridden:
        lines.pop(OVERRIDES_KEY, None)

    def line_of(path: str) -> int | None:
        """Return the line of a key or, if the key is missing, that of the block which lacks it."""
        ends = [len(path), *reversed([match.start() for match in re.finditer(r"[.\[]", path)])]
        return next((lines[path[:end]] for end in ends if path[:end] in lines), None)

    return line_of
