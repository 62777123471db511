"""Give a YAML scalar its type, by the rules of sigs.k8s.io/yaml, with which kubectl and Helm read.

Dates, times such as 12:30 and a bare `=` are strings there, and are not to PyYAML.
"""

import base64
import math
import re
from functools import lru_cache
from typing import Any

import yaml

STANDARD_TAG = "tag:yaml.org,2002:"

_WORDS: dict[str, bool | float | None] = {
    spelling: value
    for value, spellings in (
        (None, ("", "~", "null", "Null", "NULL")),
        (True, ("true", "True", "TRUE", "yes", "Yes", "YES", "on", "On", "ON", "y", "Y")),
        (False, ("false", "False", "FALSE", "no", "No", "NO", "off", "Off", "OFF", "n", "N")),
        (math.inf, (".inf", ".Inf", ".INF", "+.inf", "+.Inf", "+.INF")),
        (-math.inf, ("-.inf", "-.Inf", "-.INF")),
        (math.nan, (".nan", ".NaN", ".NAN")),
    )
    for spelling in spellings
}
_NUMBER_STARTS = "+-.0123456789"
_OCTAL = re.compile(r"[-+]?0[0-7]{1,64}")
_INTEGER = re.compile(r"[-+]?(0|[1-9][0-9]{0,30}|0[xX][0-9a-fA-F]{1,64}|0[oO][0-7]{1,64}|0[bB][01]{1,64})")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_TYPES_OF_TAGS = {"bool": (bool,), "int": (int,), "float": (float, int)}


@lru_cache(maxsize=4096)
def kubernetes_value(text: str) -> Any:
    """Return what Kubernetes makes of a scalar that has no quotes and no tag."""
    if text in _WORDS:
        return _WORDS[text]
    if text[0] not in _NUMBER_STARTS:
        return text
    digits = text if text[0] == "." else text.replace("_", "")
    if _OCTAL.fullmatch(digits):
        return int(digits, 8)
    if _INTEGER.fullmatch(digits):
        return int(digits, 0)
    return float(digits) if _FLOAT.fullmatch(digits) and math.isfinite(float(digits)) else text


@lru_cache(maxsize=4096)
def portable_value(text: str) -> Any:
    """Return the same as `kubernetes_value`, but keep as a string what PyYAML writes strings as.

    Python's tools, such as kfp and the AWS CLI, put no quotes around the strings `y`, `n`, `1e3`, `0o17` and `08`.
    """
    value = kubernetes_value(text)
    if isinstance(value, str):
        return value
    patterns = yaml.SafeLoader.yaml_implicit_resolvers.get(text[:1], ())
    return value if any(pattern.match(text) for _, pattern in patterns) else text


def tagged_value(tag: str, text: str) -> Any:
    """Return the value of a scalar with a tag such as `!!int`. Raises ValueError if it is not of that type."""
    name = tag.removeprefix(STANDARD_TAG) if tag.startswith(STANDARD_TAG) else None
    if name == "null":
        return None
    if name == "binary":
        return base64.b64decode(text)
    if name not in _TYPES_OF_TAGS:
        return text
    value = kubernetes_value(text)
    if type(value) not in _TYPES_OF_TAGS[name]:
        raise ValueError(tag)
    return float(value) if name == "float" else value
