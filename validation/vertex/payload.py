"""Tell from a container's command line whether it starts a CustomJob, and read what it asks for."""

import json
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import lru_cache
from typing import Any

CUSTOM_JOB = "CustomJob"
# Stands for a part of the payload that cannot be known before the run.
UNKNOWN = object()

_STRING_OR_PLACEHOLDER = re.compile(r'"[^"\\]*(?:\\.[^"\\]*)*"?|(\{\{\$[^{}]*\}\})', re.DOTALL)
_DOUBLE_QUOTED_NAME = re.compile(r'(\{\{\$\.[\w.]+\[)\\?"([^"\\]+)\\?"\]')
# Each is a way to start a CustomJob in which the job's settings cannot be read. A comment is none.
_JOB_CLASS = r"\b(?<!class )(?:Custom(?:Container|PythonPackage)?TrainingJob|CustomJob)"
_CALLED = r"(?:\(|\.from_local_script\()"
_OWN_CODE = re.compile(
    rf"{_JOB_CLASS}(?={_CALLED})|{_JOB_CLASS} as (\w+)(?=(?s:.*)\b\1{_CALLED})"
    r"|(?<=\.)create_custom_job(?=\()|\bai\W+custom-jobs\W+create\b|--cls_name[ =]Custom\w*TrainingJob"
    r"|\bcustom_job\.launcher\b|--type[ =]CustomJob(?= .*--payload\b)"
)
# The same address also lists jobs, so it counts only in code that posts.
_REST_ADDRESS = re.compile(r"/customJobs\b(?!/)")
_POSTS = re.compile(r"\bpost\b", re.IGNORECASE)
_COMMENT = re.compile(r"(?:^|\s)#\s.*")


@dataclass(frozen=True)
class Payload:
    """What a CustomJob asks for.

    Each field is its text, with placeholders; None if the payload lacks it; or UNKNOWN.
    """

    strategy: object
    max_wait_duration: object
    timeout: object
    worker_pool_specs: object
    # The placeholders that stand in it without quotes.
    unquoted: frozenset[str]


def flag(words: Sequence[str], name: str) -> str | None:
    """Return a flag's value as argparse reads it: the last one counts."""
    found = None
    for word, following in zip(words, [*words[1:], None], strict=False):
        if word == name:
            found = following
        elif word.startswith(f"{name}="):
            found = word[len(name) + 1 :]
    return found


def own_way_to_a_job(words: Sequence[str]) -> str | None:
    """Return the code by which a container that is no launcher starts a CustomJob, or None."""
    if not any("ustom" in word for word in words):
        return None
    code = " ".join(_COMMENT.sub("", word) for word in words)
    found = _OWN_CODE.search(code) or (_POSTS.search(code) and _REST_ADDRESS.search(code))
    return found[0] if found else None


@lru_cache(maxsize=256)
def read_payload(text: str) -> Payload:
    # The payload becomes JSON only at run time: placeholders for lists and numbers stand in it without quotes.
    text = _DOUBLE_QUOTED_NAME.sub(r"\1'\2']", _joined(text))
    unquoted = frozenset(filter(None, _STRING_OR_PLACEHOLDER.findall(text)))
    quoted = _STRING_OR_PLACEHOLDER.sub(lambda match: json.dumps(match[1]) if match[1] else match[0], text)
    try:
        job = json.loads(quoted, strict=False)
    except (ValueError, RecursionError):
        job = UNKNOWN
    spec = _inside(job, "job_spec", "jobSpec")
    scheduling = _inside(spec, "scheduling")
    return Payload(
        _inside(scheduling, "strategy"),
        _inside(scheduling, "max_wait_duration", "maxWaitDuration"),
        _inside(scheduling, "timeout"),
        _inside(spec, "worker_pool_specs", "workerPoolSpecs"),
        unquoted,
    )


def _joined(text: str) -> str:
    """Return the text that a ConcatPlaceholder stands for, which is empty if it depends on the run."""
    if not text.startswith(('{"Concat"', '{"IfPresent"')):
        return text
    with suppress(KeyError, RecursionError, TypeError, ValueError):
        parts = [
            _joined(each if isinstance(each, str) else json.dumps(each)) for each in json.loads(text)["Concat"] if each
        ]
        return "".join(parts) if all(parts) else ""
    return ""


def _inside(data: Any, *spellings: str) -> object:
    if isinstance(data, dict):
        return next((data[key] for key in spellings if key in data), None)
    return None if data is None else UNKNOWN
