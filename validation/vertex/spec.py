"""The parts of Kubeflow's PipelineSpec that the check needs."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleet.shared.errors import UsageError

Data = Mapping[str, Any]


class Damaged(UsageError):
    """The file is a pipeline, but not one that a compiler would have written."""

    def __init__(self, path: Path, problem: str) -> None:
        super().__init__(f"{path} is a damaged pipeline: {problem}. Compile it again.")


@dataclass(frozen=True)
class Parameter:
    name: str
    type: str
    # None if it has none.
    default: object
    optional: bool
    # What a PipelineJob gives it, or None.
    job_value: object


@dataclass(frozen=True)
class Pipeline:
    path: Path
    spec: Data
    # None unless the file is a PipelineJob.
    job_values: Data | None = None

    def part(self, data: Data, *keys: str) -> Data:
        """Return the object under these keys, which is empty if absent. Raises Damaged for any other type."""
        for key in keys:
            inner = data.get(key)
            if inner is None:
                return {}
            if not isinstance(inner, dict):
                raise Damaged(self.path, f'"{key}" is not an object')
            data = inner
        return data

    def parameter(self, name: str) -> Parameter | None:
        declared = self.part(self.spec, "root", "inputDefinitions", "parameters")
        if name not in declared:
            return None
        its = self.part(declared, name)
        kind = str(its.get("parameterType") or its.get("type") or "no type")
        default = plain(its.get("defaultValue"))
        optional = its.get("isOptional") is True or default is not None
        return Parameter(name, kind, default, optional, plain((self.job_values or {}).get(name)))


def plain(value: object) -> object:
    """Strip the wrapper of schema 2.0 from a value, and the fraction that protobuf adds from a whole number."""
    if isinstance(value, dict) and len(value) == 1 and value.keys() <= {"stringValue", "intValue", "doubleValue"}:
        (value,) = value.values()
    return int(value) if isinstance(value, float) and value.is_integer() else value
