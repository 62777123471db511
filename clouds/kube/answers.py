"""Read what an API server answers, and tell it from what a proxy or another server answers in its place."""

import json
import re
from typing import Any

from fleet.shared.kinds import Manifest

_VERSION_DISCOVERY = re.compile(r"/api/[^/]+|/apis/[^/]+/[^/]+")
_UNSERVED_TEXT = "404 page not found"


class ApiError(Exception):
    """The API server answered, and said no."""

    def __init__(self, status: int, reason: str, message: str) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.message = message


def json_object(text: str | bytes) -> dict[str, Any]:
    """Parse a JSON object. Anything else gives an empty one."""
    try:
        value = json.loads(text)
    except (RecursionError, ValueError):
        return {}
    return value if isinstance(value, dict) else {}


def refusal(status: int, text: str) -> ApiError:
    """Make the error for an answer, with the server's message or else with the start of its text."""
    answer = json_object(text)
    if isinstance(answer.get("message"), str):
        return ApiError(status, answer.get("reason", ""), answer["message"])
    return ApiError(status, "", f"HTTP {status}: {text[:200].strip()}")


def status_message(text: str) -> str | None:
    """Return the message of a Kubernetes Status, or None if the text is anything else."""
    answer = json_object(text)
    return str(answer.get("message", "")) if answer.get("kind") == "Status" else None


def means_absent(path: str, text: str) -> bool:
    """Tell whether the text of a 404 is Kubernetes' own, and so proves that nothing is at this path.

    It sends a Status, except for a group or version that it does not serve. That gets Go's plain text, or a list of
    paths from an aggregated server. Proxies written in Go send the same text, so it counts only under /apis/.
    """
    if status_message(text) is not None:
        return True
    is_unserved = text.strip() == _UNSERVED_TEXT or "paths" in json_object(text)
    return is_unserved and path.startswith("/apis/")


def fits_path(path: str, answer: Manifest) -> bool:
    """Tell whether a successful answer has the field that Kubernetes always sends for this path."""
    if path == "/version":
        return "gitVersion" in answer
    if path == "/apis":
        return isinstance(answer.get("groups"), list)
    if _VERSION_DISCOVERY.fullmatch(path):
        return holds_objects(answer, "resources")
    return isinstance(answer.get("metadata"), dict)


def holds_objects(answer: Manifest, field: str) -> bool:
    """Tell whether a field is a list of objects. Go may write an empty list as null."""
    if field not in answer:
        return False
    value = [] if answer[field] is None else answer[field]
    return isinstance(value, list) and all(isinstance(each, dict) for each in value)
