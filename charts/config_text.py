"""Controller configuration that a chart takes as one YAML string."""

from collections.abc import Mapping
from typing import Any

from fleet.shared.merge import merged


def config_text(ours: Mapping[str, Any], custom: Mapping[str, Any]) -> str:
    """Return Muster's configuration as YAML, with the user's merged in as data. A string would replace all of it."""
    import yaml

    return yaml.dump(merged(ours, custom), Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False)
