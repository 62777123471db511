"""Read the CRDs, webhook configurations and default settings that come with a controller's source."""

from collections.abc import Iterable
from pathlib import Path
from typing import Any

from fleet.shared.reading.files import parse_yaml, read_text
from twin.errors import TwinError

CRD = "CustomResourceDefinition"
WEBHOOK_KINDS = ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration")

_KEPT = (CRD, *WEBHOOK_KINDS, "ConfigMap")


def collect(source: Path, patterns: Iterable[str]) -> list[dict[str, Any]]:
    objects: list[dict[str, Any]] = []
    for pattern in patterns:
        files = sorted(source.glob(pattern))
        if not files:
            raise TwinError(f"{source} has no {pattern}.")
        for file in files:
            documents = parse_yaml(read_text(file), file, as_helm=True)
            objects += [document for document in documents if document.get("kind") in _KEPT]
    for crd in (each for each in objects if each["kind"] == CRD):
        for version in crd["spec"]["versions"]:
            _drop_descriptions(version["schema"]["openAPIV3Schema"])
    return objects


def _drop_descriptions(schema: Any) -> None:
    """Remove a schema's descriptions. They are most of a CRD's size, and the API server holds several copies."""
    if isinstance(schema, dict):
        schema.pop("description", None)
        for child in (*schema.get("properties", {}).values(), schema.get("items"), schema.get("additionalProperties")):
            _drop_descriptions(child)
