"""Find labels that put a new namespace inside or outside other people's label selectors."""

from collections.abc import Iterator, Sequence

from clouds.kube.selectors import matches, requirements
from fleet.names import NAMESPACE_NAME_LABEL
from fleet.shared.kinds import Manifest


def _options(selectors: Sequence[Manifest]) -> Iterator[tuple[str, str, str]]:
    for selector in selectors:
        for key, operator, values in requirements(selector):
            yield from ((key, operator, value) for value in values or ["true"] if key != NAMESPACE_NAME_LABEL)


def labels_inside(selectors: Sequence[Manifest], name: str) -> dict[str, str] | None:
    """Labels with which all the selectors choose a namespace of this name. None if its name rules that out."""
    labels: dict[str, str] = {}
    for key, operator, value in _options(selectors):
        about_key = [
            {"matchExpressions": [{"key": key, "operator": how, "values": values}]}
            for selector in selectors
            for other, how, values in requirements(selector)
            if other == key
        ]
        if operator in ("In", "Exists") and matches(about_key, {key: value}):
            labels.setdefault(key, value)
    return labels if matches(selectors, {**labels, NAMESPACE_NAME_LABEL: name}) else None


def labels_outside(selectors: Sequence[Manifest], name: str) -> dict[str, str] | None:
    """Labels with which one of the selectors passes over a namespace of this name. None if there are none."""
    tries = [{}, *({key: value} for key, _, value in _options(selectors))]
    return next((labels for labels in tries if not matches(selectors, {**labels, NAMESPACE_NAME_LABEL: name})), None)
