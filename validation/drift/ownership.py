"""Who owns which field of an object, as its `managedFields` tell.

Each entry there is a tree. `f:name` is a field, `k:{...}` an item of a keyed list and `v:...` a member of a set. A
node is owned if it is a leaf or has a `.`, and a value that can only be replaced whole is a leaf.
"""

import copy
import json
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from clouds.kube.client import FIELD_MANAGER
from clouds.kube.helm import HELM_MANAGER
from fleet.shared.kinds import Manifest

REPAIR_MANAGER = "muster-repair"

# Helm takes the name of the program that it is built into. Muster itself upgrades the CRDs that Helm leaves behind.
_DEPLOYERS = (HELM_MANAGER, "pulumi-resource-kubernetes", FIELD_MANAGER)
_CONTROL_PLANE = ("kube-apiserver", "kube-controller-manager")
_SELF = "."

Tree = dict[str, Any]


class Claim(NamedTuple):
    """The part of one manager's tree at some place in the object."""

    entry: Manifest
    tree: Tree
    path: tuple[str, ...] = ()
    # The place lies within a value that the manager owns whole.
    inside: bool = False

    @property
    def is_foreign(self) -> bool:
        return is_foreign(self.entry)

    @property
    def owns(self) -> bool:
        return not self.tree or _SELF in self.tree


@dataclass(frozen=True)
class Deployer:
    """The manager that a release's fields have to belong to."""

    name: str
    # "Apply" for Helm 4 and "Update" for Helm 3. The API server takes the two for different managers.
    operation: str


def is_foreign(entry: Manifest) -> bool:
    known = entry.get("manager", "").removesuffix(".exe") in (*_DEPLOYERS, *_CONTROL_PLANE)
    return not known and entry.get("subresource") != "status"


def entries_of(item: Manifest) -> list[Manifest]:
    return item["metadata"].get("managedFields") or []


def claims_on(item: Manifest) -> list[Claim]:
    return [Claim(entry, entry["fieldsV1"]) for entry in entries_of(item) if entry.get("fieldsV1")]


def latest(entries: Iterable[Manifest]) -> Manifest:
    """The likeliest author of a change, or an empty entry."""
    return max(entries, key=lambda entry: (is_foreign(entry), entry.get("time", "")), default={})


def descend(claims: Sequence[Claim], step: str | None) -> list[Claim]:
    if any(claim.tree for claim in claims):
        return [Claim(c.entry, c.tree[step], (*c.path, step)) for c in claims if step is not None and step in c.tree]
    return [claim._replace(inside=True) for claim in claims]


def item_keys(claims: Iterable[Claim]) -> Iterator[tuple[str, dict[str, Any]]]:
    """For a keyed list, the step to each item with the values that identify it."""
    return ((step, json.loads(step[2:])) for claim in claims for step in claim.tree if step.startswith("k:"))


def is_set(claims: Iterable[Claim]) -> bool:
    return any(step.startswith("v:") for claim in claims for step in claim.tree)


def deployer_of(item: Manifest | None, *, server_side: bool) -> Deployer:
    if server_side:
        return Deployer(HELM_MANAGER, "Apply")
    names = (entry.get("manager") for entry in (entries_of(item) if item else ()))
    return Deployer(next((name for name in names if name in _DEPLOYERS), HELM_MANAGER), "Update")


def handed_over(item: Manifest, claims: Iterable[Claim], deployer: Deployer) -> list[Manifest]:
    """The object's entries, with these claims and all that the repair wrote given to the deployer."""
    copies = {id(entry): copy.deepcopy(entry) for entry in entries_of(item)}
    entries = list(copies.values())
    identity = {"manager": deployer.name, "operation": deployer.operation, "apiVersion": item["apiVersion"]}
    heir = next((entry for entry in entries if identity.items() <= entry.items() and "subresource" not in entry), None)
    if heir is None:
        entries.append(heir := {**identity, "fieldsType": "FieldsV1", "fieldsV1": {}})
    for claim in claims:
        _disown(copies[id(claim.entry)]["fieldsV1"], claim.path)
        _own(heir["fieldsV1"], claim.path)
    for entry in entries:
        if entry.get("manager") == REPAIR_MANAGER:
            for path in _paths(entry.pop("fieldsV1", {})):
                _own(heir["fieldsV1"], path)
    return [entry for entry in entries if entry.get("fieldsV1")]


def _paths(tree: Tree) -> Iterator[tuple[str, ...]]:
    for step, below in tree.items():
        if step != _SELF:
            if not below or _SELF in below:
                yield (step,)
            yield from ((step, *path) for path in _paths(below))


def _own(tree: Tree, path: Sequence[str]) -> None:
    for step in path[:-1]:
        if tree.get(step) == {}:
            tree[step][_SELF] = {}
        tree = tree.setdefault(step, {})
    if tree.setdefault(path[-1], {}):
        tree[path[-1]][_SELF] = {}


def _disown(tree: Tree, path: Sequence[str]) -> None:
    step, *rest = path
    if step not in tree:
        return
    if rest:
        _disown(tree[step], rest)
    else:
        tree[step].pop(_SELF, None)
    # A node with nothing below it would mean that the whole value is owned.
    if tree[step].keys() <= {_SELF}:
        del tree[step]
