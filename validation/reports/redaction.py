"""Hide credentials. Every form of a report, the terminal's included, is made from what passes through here."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from functools import cache, lru_cache
from typing import Any

from validation.result import Check, Report

HIDDEN = "(redacted)"

# A shorter value would also match ordinary words, so it is hidden only beside its key.
_SHORTEST_LOOSE_SECRET = 8
_SHORTEST_FINDING_SECRET = 4

# How the name of a credential ends. An existingSecret or a pullSecret only names an object.
_NAME = (
    r"(?:passw(?:or)?d|passphrase|token|jwt|(?:api|access|private|secret)[-_]?key|key-data"
    r"|(?<!existing)(?<!existing_)(?<!pull)(?<!pull_)(?<!tls)secret|dockerconfigjson)"
)
_SECRET_KEY = re.compile(rf"{_NAME}$", re.IGNORECASE)
_SECRET_FIELD = re.compile(rf"""{_NAME}["'\]]*(?:\.value)?$""", re.IGNORECASE)
_SECRET_OBJECT = re.compile(r"(?:v1[/ ])?secrets?[/ :]", re.IGNORECASE)
_SECRET_DATA = re.compile(r"\.?(?:string)?data\b", re.IGNORECASE)

_WHOLE = re.compile(
    r"-----BEGIN [A-Z ]*PRIVATE KEY-----.*?(?:-----END [A-Z ]*PRIVATE KEY-----|\Z)"
    r"|LS0tLS1CRUdJTi[\w+/=]+"  # A PEM block in base64, as a Secret or a kubeconfig holds it.
    r"|(?<![\w-])eyJ[\w-]{5,}\.[\w-]{5,}(?:\.[\w-]*)?"  # A JWT, whole or cut short.
    r"|\b(?:k8s-aws-v1\.|ya29\.|gh[pousr]_|github_pat_|glpat-|xox[abprs]-|AIza)[\w.-]{16,}"
    r"|\b(?:pul-[0-9a-f]{40}|hf_[A-Za-z0-9]{30,}|A[KS]IA[A-Z0-9]{16})\b",
    re.DOTALL,
)
_BARE = r"""[^\s"'&,;\]}]"""
# The first group is kept, and the rest of the match is hidden.
_AFTER_A_LEAD = (
    r"""(authorization\\?["']?\s?[:=]\s?\[?\\?["']?(?:bearer|basic|token) )[\w.~+/=-]+""",
    r"(\bbearer )(?=[\w.~+/=-]{16})[\w.~+/=-]+",
    r"(://[^\s/:@]{0,256}:)[^\s/]{1,4096}(?=@)",
    rf"""({_NAME}\\"\s?:\s?\\")(?:(?!\\").)+""",
    rf"""({_NAME}["']?\s?[:=]\s?")(?:[^"\\]|\\.)+""",
    rf"""({_NAME}["']?\s?[:=]\s?')[^']+""",
    rf"((?:{_NAME}|signature)=|--[a-z-]{{0,40}}{_NAME} |passw(?:or)?d: ?)(?!true\b|false\b){_BARE}+",
    # "token: authentication failed" is prose, so here the value has to look generated.
    rf"({_NAME}: ?)(?={_BARE}{{8}})(?={_BARE}{{0,64}}\d){_BARE}+",
)
# Each of those needs one of these, and most lines have none.
_LEAD_HINT = re.compile("pass|token|jwt|key|secret|docker|authorization|bearer|signature|://")

_remembered: set[str] = set()


def remember_secrets(settings: object) -> None:
    """From now on, hide each value that these settings hold under the name of a credential, wherever it shows up."""
    _remembered.update(_loose_secrets(settings))


@cache
def _environment_secrets() -> frozenset[str]:
    """Return the credentials in the environment. It is read once, at the first redaction."""
    return _loose_secrets(os.environ)


def _loose_secrets(settings: object) -> frozenset[str]:
    """Return the credentials in these settings that are long enough to be hidden in any text."""
    return frozenset(value for value in _named_secrets(settings) if len(value) >= _SHORTEST_LOOSE_SECRET)


def redact(text: str, secrets: Collection[str] = ()) -> str:
    """Hide these secrets, the remembered ones, those of the environment, and anything in a credential's form."""
    for secret in sorted({*_environment_secrets(), *_remembered, *secrets}, key=len, reverse=True):
        text = text.replace(secret, HIDDEN)
    return _without_known_forms(text)


@lru_cache(maxsize=4096)
def _without_known_forms(text: str) -> str:
    text = _WHOLE.sub(HIDDEN, text)
    if _LEAD_HINT.search(text.lower()):
        for pattern in _AFTER_A_LEAD:
            text = re.sub(pattern, rf"\1{HIDDEN}", text, flags=re.IGNORECASE)
    return text


def redacted(report: Report) -> Report:
    clusters = (
        replace(each, checks=tuple(map(redacted_check, each.checks)), not_covered=tuple(map(redact, each.not_covered)))
        for each in report.clusters
    )
    return replace(report, clusters=tuple(clusters))


def redacted_check(check: Check) -> Check:
    # What the details mark as secret may be repeated in the check's words.
    secrets = {value for value in _named_secrets(check.details) if len(value) >= _SHORTEST_FINDING_SECRET}
    return replace(
        check,
        cause=redact(check.cause, secrets),
        fix=redact(check.fix, secrets),
        evidence=tuple(redact(line, secrets) for line in check.evidence),
        waiver=check.waiver and redact(check.waiver, secrets),
        details=_redacted_data(check.details, secrets),
    )


def redacted_data(data: Any) -> Any:
    return _redacted_data(data, ())


def _secret_keys(data: Mapping[Any, Any]) -> set[Any]:
    """Return the keys of one object whose values are secret."""
    keys = {key for key, value in data.items() if isinstance(value, str) and _SECRET_KEY.search(str(key))}
    if data.get("kind") == "Secret":
        keys |= {"data", "stringData"}
    if _SECRET_KEY.search(str(data.get("name", ""))):
        keys.add("value")
    field = str(data.get("field") or "")
    if _SECRET_FIELD.search(field) or (_SECRET_OBJECT.match(str(data.get("object"))) and _SECRET_DATA.match(field)):
        keys |= {"expected", "live"}
    return {key for key in keys if data.get(key) not in (None, "", True, False, "true", "false")}


def _named_secrets(data: object, *, secret: bool = False) -> Iterator[str]:
    if isinstance(data, Mapping):
        keys = _secret_keys(data)
        for key, value in data.items():
            yield from _named_secrets(value, secret=secret or key in keys)
    elif isinstance(data, list | tuple):
        for item in data:
            yield from _named_secrets(item, secret=secret)
    elif secret and isinstance(data, str) and data != HIDDEN:
        yield data


def _redacted_data(data: Any, secrets: Collection[str]) -> Any:
    if isinstance(data, Mapping):
        keys = _secret_keys(data)
        return {key: HIDDEN if key in keys else _redacted_data(value, secrets) for key, value in data.items()}
    if isinstance(data, list | tuple):
        return [_redacted_data(item, secrets) for item in data]
    return redact(data, secrets) if isinstance(data, str) else data
