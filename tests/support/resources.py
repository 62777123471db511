"""Read a twin's objects by the names that kubectl takes, straight from its API server.

Tests poll, and each start of kubectl costs a tenth of a processor-second.
"""

from argparse import ArgumentParser
from itertools import product
from weakref import WeakKeyDictionary

from clouds.kube.client import path_of
from fleet.shared.kinds import Kind

FLAGS = ArgumentParser(add_help=False, allow_abbrev=False)
FLAGS.add_argument("resources")
FLAGS.add_argument("name", nargs="?")
FLAGS.add_argument("-n", "--namespace", default="default")
FLAGS.add_argument("-A", "--all-namespaces", action="store_true")
FLAGS.add_argument("-l", "--selector", default="")
FLAGS.add_argument("--field-selector", default="")

_discovered = WeakKeyDictionary()


def read(twin, asked):
    """Give what `kubectl get -o json` prints for these parsed FLAGS."""
    api, items = twin.workspace.api, []
    for resource in asked.resources.split(","):
        kind = _kind_called(twin, resource.lower())
        namespace = asked.namespace if kind.namespaced and not asked.all_namespaces else None
        if asked.name:
            return _as_printed(kind, api.call("GET", path_of(kind, namespace, asked.name)))
        selectors = {"labelSelector": asked.selector, "fieldSelector": asked.field_selector}
        items += (_as_printed(kind, item) for item in api.call("GET", path_of(kind, namespace), **selectors)["items"])
    return {"apiVersion": "v1", "kind": "List", "items": items}


def _as_printed(kind, item):
    item["metadata"].pop("managedFields", None)
    return {"apiVersion": kind.api_version, "kind": kind.kind, **item}


def _kind_called(twin, name):
    if name not in _discovered.get(twin, ()):
        _discovered[twin] = _discover(twin.workspace.api)
    assert name in _discovered[twin], f"the server has no resource {name}"
    return _discovered[twin][name]


def _discover(api):
    """Give each kind by each of its names.

    As in kubectl, a name goes to the first group and version that has it, and a full name wins over a short one.
    """
    versions = [
        version["groupVersion"] for group in api.call("GET", "/apis")["groups"] for version in group["versions"]
    ]
    full, short = {}, {}
    for api_version in ("v1", *versions):
        group, _, version = api_version.rpartition("/")
        # A group whose last CRD has just been deleted is listed for a moment longer.
        served = api.get(f"/apis/{api_version}" if group else "/api/v1") or {"resources": []}
        for resource in (each for each in served["resources"] if "/" not in each["name"]):
            kind = Kind(api_version, resource["kind"], resource["name"], namespaced=resource["namespaced"])
            for kinds, names in ((full, (kind.plural, kind.kind.lower())), (short, resource.get("shortNames", ()))):
                for name, suffix in product(names, ("", f".{group}", f".{version}.{group}")):
                    kinds.setdefault(name + suffix, kind)
    return short | full
