"""Kubernetes label selectors."""

from collections.abc import Iterator, Mapping, Sequence

from fleet.shared.kinds import Manifest


def requirements(selector: Manifest) -> Iterator[tuple[str, str, Sequence[str]]]:
    for key, value in (selector.get("matchLabels") or {}).items():
        yield key, "In", [value]
    for each in selector.get("matchExpressions") or ():
        yield each["key"], each["operator"], each.get("values") or []


def matches(selectors: Sequence[Manifest], labels: Mapping[str, str]) -> bool:
    return all(
        (key in labels if operator.endswith(("Exists", "Exist")) else labels.get(key) in values)
        == (operator in ("In", "Exists"))
        for selector in selectors
        for key, operator, values in requirements(selector)
    )
