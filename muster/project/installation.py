"""Which Muster this is, and where it was installed from."""

import json
from collections.abc import Mapping
from importlib import metadata
from typing import Any

DISTRIBUTION = "muster"
# Where a project says which Muster it uses.
REQUIREMENTS_FILE = "requirements.txt"


def version() -> str:
    return metadata.version(DISTRIBUTION)


def origin() -> str | None:
    """A URL from which pip installs this Muster again. None if the installer kept no record of one."""
    # A checkout can have a second set of metadata, which the build left and which lacks the record.
    records = (each.read_text("direct_url.json") for each in metadata.distributions(name=DISTRIBUTION))
    record = next(filter(None, records), None)
    return None if record is None else pinned_url(json.loads(record))


def pinned_url(record: Mapping[str, Any]) -> str:
    """The URL in a PEP 610 record. A branch or tag can move, so a repository is pinned by its commit."""
    url: str = record["url"]
    if repository := record.get("vcs_info"):
        url = f"{repository['vcs']}+{url}@{repository['commit_id']}"
    return f"{url}#subdirectory={record['subdirectory']}" if record.get("subdirectory") else url
