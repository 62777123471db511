"""Controller configuration that a chart takes as one YAML string."""

from collections.abc import Mapping
from typing import Any

from fleet.shared.merge import merged


def config_text(ours: Mapping[str, Any], custom: Mapping[str, Any]) -> str:
    """The config's settings are merged as data, since a string of their own would drop ours."""
    import yaml

    return yaml.dump(merged(ours, custom), Dumper=getattr(yaml, "CSafeDumper", yaml.SafeDumper), sort_keys=False)
