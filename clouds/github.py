"""What the clouds' login steps in a GitHub workflow have in common."""

from typing import Any

Step = dict[str, Any]

# GitHub's limit for a job. These logins cannot be renewed, and one that ended in mid-deploy would leave it half done.
LOGIN_SECONDS = 6 * 3600


def variable(name: str) -> str:
    """The expression that reads a variable. Each GitHub environment has its own values, and so its own identities."""
    return "${{ vars." + name + " }}"
