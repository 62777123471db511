"""Get the pipeline out of a file: JSON or YAML, alone, beside a platform spec or inside a PipelineJob."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from fleet.shared.errors import UsageError
from fleet.shared.reading.files import parse_json, parse_yaml, read_text
from validation.vertex.spec import Damaged, Data, Pipeline

_SPEC_KEYS = {"components", "deploymentSpec", "pipelineInfo"}
_YAML_OPENINGS = ("# PIPELINE DEFINITION", "components:\n  comp-")
_HOW = "Pass the file that kfp's Compiler().compile() writes."


def read_pipeline(path: Path) -> Pipeline:
    text = read_text(path).replace("\r\n", "\n")
    if not text or text.isspace():
        raise UsageError(f"{path} is empty. It may be truncated; compile it again.")
    documents = [each for each in _documents(text, path) if isinstance(each, dict)]
    found = [pipeline for document in documents if (pipeline := _pipeline_in(document, path))]
    if len(found) > 1:
        raise UsageError(f"{path} holds {len(found)} pipelines. Give each a file of its own.")
    if found:
        _check_whole(found[0], is_closed=_looks_like_json(text))
        return found[0]
    if text.startswith(_YAML_OPENINGS):
        raise _truncated(path, "root")
    raise UsageError(f"{path} is not a compiled pipeline{_what_else(documents)}. {_HOW}")


def _looks_like_json(text: str) -> bool:
    """Whether the text starts as JSON does. A // or /* comment counts, so that it is refused as a comment."""
    return re.match(r"\s*([{\[]|/[/*])", text) is not None


def _documents(text: str, path: Path) -> list[Any]:
    is_json = _looks_like_json(text) and path.suffix.lower() not in (".yaml", ".yml")
    try:
        return [parse_json(text, path)] if is_json else parse_yaml(text, path, unique_keys=True)
    except UsageError as error:
        if text.startswith(_YAML_OPENINGS) or any(f'"{key}"' in text for key in _SPEC_KEYS):
            raise UsageError(f"{path} is truncated or damaged; compile it again. {error}") from None
        raise UsageError(f"{path} is not a compiled pipeline. {error} {_HOW}") from None


def _pipeline_in(document: Data, path: Path) -> Pipeline | None:
    wrapped = _field(document, "pipelineSpec", "pipeline_spec")
    spec = wrapped or document
    components = _field(spec, "components")
    has_components = any(str(name).startswith("comp-") for name in components)
    if not (wrapped or has_components or spec.keys() & (_SPEC_KEYS - {"components"})):
        return None
    if not wrapped:
        return Pipeline(path, spec)
    runtime = _field(document, "runtimeConfig", "runtime_config")
    return Pipeline(path, spec, _field(runtime, "parameterValues", "parameter_values", "parameters"))


def _check_whole(pipeline: Pipeline, *, is_closed: bool) -> None:
    """Refuse a pipeline that lacks a part.

    YAML that was cut short still parses. The compiler sorts its keys, so the last of them shows that it is whole.
    """
    for key in ("root",) if is_closed else ("root", "components", "deploymentSpec", "schemaVersion"):
        if not pipeline.spec.get(key):
            raise Damaged(pipeline.path, f'it has no "{key}"') if is_closed else _truncated(pipeline.path, key)


def _field(data: Data, *spellings: str) -> Data:
    return next((data[key] for key in spellings if isinstance(data.get(key), dict)), {})


def _truncated(path: Path, key: str) -> UsageError:
    return UsageError(f'{path} is truncated: it starts as a pipeline but has no "{key}". Compile it again.')


def _what_else(documents: Sequence[Data]) -> str:
    for document in documents:
        if str(document.get("apiVersion")).startswith("argoproj.io"):
            return " for Vertex AI: it is an Argo Workflow, which kfp 1 wrote"
        if "templateUri" in document or "template_uri" in document:
            return ": it is a PipelineJob that only points to its template"
    return ""
