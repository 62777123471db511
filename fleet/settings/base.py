"""What all blocks of the config share: strictness, and the forms of common values."""

import ast
import inspect
import re
from dataclasses import dataclass
from datetime import date
from itertools import pairwise
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    GetJsonSchemaHandler,
    model_validator,
)
from pydantic_core import CoreSchema

from fleet.shared.errors import choices
from fleet.shared.quantity import parse_quantity

_KUBERNETES_VERSION = r"1\.[1-9][0-9]"


def is_comment(key: str) -> bool:
    return key.startswith("_comment")


def without_comments(block: Any) -> Any:
    return {key: value for key, value in block.items() if not is_comment(key)} if isinstance(block, dict) else block


def _without_nested_comments(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nested_comments(inner) for key, inner in without_comments(value).items()}
    return [_without_nested_comments(item) for item in value] if isinstance(value, list) else value


def _describe_keys(schema: dict[str, Any], model: type) -> None:
    """Describe each key of a schema by the docstring under its field.

    Pydantic's own setting for this would parse the source at every start.
    """
    for block in reversed([each for each in model.__mro__ if issubclass(each, Block)]):
        definition: Any = ast.parse(inspect.getsource(block)).body[0]
        for pair in pairwise(definition.body):
            match pair:
                case ast.AnnAssign(target=ast.Name(id=key)), ast.Expr(value=ast.Constant(value=str(text))):
                    schema["properties"][key]["description"] = text


class Block(BaseModel):
    """A JSON object with known keys. Nothing is coerced: "false" is not a boolean and 1.30 is not a version."""

    model_config = ConfigDict(
        strict=True, frozen=True, extra="forbid", defer_build=True, json_schema_extra=_describe_keys
    )

    @model_validator(mode="before")
    @classmethod
    def _drop_comments(cls, block: Any) -> Any:
        return without_comments(block)


@dataclass(frozen=True, eq=False)
class _Rule(AfterValidator):
    """A check, and the keywords that say the same in a JSON Schema."""

    keywords: dict[str, Any]

    def __get_pydantic_json_schema__(self, core: CoreSchema, handler: GetJsonSchemaHandler) -> dict[str, Any]:
        return {**handler(core), **self.keywords}


def matching(pattern: str, description: str) -> AfterValidator:
    """Accept only strings of this form, and describe the form in words otherwise."""

    def check(value: str) -> str:
        if not re.fullmatch(pattern, value, re.ASCII):
            raise ValueError(f"must be {description}")
        return value

    return _Rule(check, {"pattern": f"^(?:{pattern})$"})


def _kubernetes_version(value: Any) -> Any:
    if not isinstance(value, str) or not re.fullmatch(_KUBERNETES_VERSION, value):
        raise ValueError('must be a major.minor version in quotes, such as "1.34" (as a number, 1.30 reads as 1.3)')
    return value


def _quantity(value: Any) -> str:
    try:
        if type(value) in (int, float, str) and 0 <= parse_quantity(value) < 2**60:
            return str(value)
    except ValueError:
        pass
    raise ValueError('must be a Kubernetes quantity that is not negative, such as 16, "500m" or "64Gi"')


def _day(value: Any) -> date:
    try:
        return date.fromisoformat(value)
    except (TypeError, ValueError):
        raise ValueError('must be a date such as "2027-03-31"') from None


def one_of(*allowed: str) -> AfterValidator:
    def check(value: str) -> str:
        if value not in allowed:
            raise ValueError(choices(value, allowed))
        return value

    return _Rule(check, {"enum": list(allowed)})


# Marks an object whose keys are names that the user chose.
Named = BeforeValidator(without_comments)

Count = Annotated[int, Field(ge=0, le=10_000)]
Day = Annotated[date, BeforeValidator(_day)]
KubernetesVersion = Annotated[str, Field(pattern=f"^{_KUBERNETES_VERSION}$"), BeforeValidator(_kubernetes_version)]
Quantity = Annotated[str, BeforeValidator(_quantity, json_schema_input_type=str | float)]
Text = Annotated[str, matching(r"(?=\s*\S)[^\0]*", "some text")]
# Passed on as it is, to a program that Muster does not know the settings of.
FreeForm = Annotated[dict[str, Any], BeforeValidator(_without_nested_comments)]
Name = Annotated[
    str,
    matching(
        r"(?=.{1,31}$)[a-z][a-z0-9]*(-[a-z0-9]+)*",
        "1 to 31 lower-case letters, digits and single inner hyphens, starting with a letter",
    ),
]
ObjectName = Annotated[str, matching(r"[a-z0-9]([-.a-z0-9]{0,251}[a-z0-9])?", "the name of a Kubernetes object")]
ImageName = Annotated[str, matching(r"[a-zA-Z0-9][-\w.:/@]*", "an image such as registry.example.com/python:3.13")]
_LabelKey = Annotated[str, matching(r"([-.a-z0-9]{1,253}/)?[a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?", "a label key")]
_LabelValue = Annotated[str, matching(r"([a-zA-Z0-9]([-\w.]{0,61}[a-zA-Z0-9])?)?", "a label value")]
Labels = Annotated[dict[_LabelKey, _LabelValue], Named]
