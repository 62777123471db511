"""Whether a GitHub environment really waits for a reviewer.

GitHub creates an environment that a workflow names, with no rule at all. Its jobs then run without asking anyone.
"""

import logging
import os
from http import HTTPStatus
from urllib.parse import quote

import httpx2

from fleet.shared.errors import UsageError
from validation.result import Outcome, failed, passed, unproven

_log = logging.getLogger(__name__)

_VARIABLES = ("GITHUB_API_URL", "GITHUB_REPOSITORY", "GITHUB_TOKEN")
_TIMEOUT_SECONDS = 30
_ADD_REVIEWERS = (
    "Give it required reviewers under the repository's Settings, Environments. "
    "To release without approvals, set pipeline.approvals to false."
)


def check_approval(environment: str) -> Outcome:
    if missing := [name for name in _VARIABLES if not os.environ.get(name)]:
        raise UsageError(f"This command is a step of a GitHub workflow. It needs {', '.join(missing)}.")
    api, repository, token = (os.environ[name] for name in _VARIABLES)
    try:
        response = httpx2.get(
            f"{api}/repos/{repository}/environments/{quote(environment, safe='')}",
            headers={"Authorization": f"Bearer {token}", "Accept": "application/vnd.github+json"},
            timeout=_TIMEOUT_SECONDS,
        )
    except (httpx2.RequestError, httpx2.InvalidURL) as error:
        return unproven(f"GitHub's API did not answer: {type(error).__name__}", "Run the job again.")
    _log.debug("GitHub GET environment %s of %s: %s", environment, repository, response.status_code)
    return _judge(environment, response)


def _judge(environment: str, response: httpx2.Response) -> Outcome:
    if response.status_code == HTTPStatus.NOT_FOUND:
        return failed(f"the repository has no environment {environment}", f"Create it. {_ADD_REVIEWERS}")
    try:
        rules = response.raise_for_status().json().get("protection_rules", ())
        reviewed = any(rule["type"] == "required_reviewers" and rule.get("reviewers") for rule in rules)
    except (httpx2.HTTPStatusError, AttributeError, KeyError, TypeError, ValueError):
        cause = f"GitHub did not show the rules of {environment} (HTTP {response.status_code})"
        return unproven(cause, "The job needs the permission `actions: read`. If it has that, run it again.")
    if not reviewed:
        return failed(f"a job in the environment {environment} would start without an approval", _ADD_REVIEWERS)
    return passed(f"a job in the environment {environment} waits for a reviewer")
