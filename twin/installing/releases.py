"""Do for an upstream release what Helm would: install, upgrade and remove it."""

import json
from collections.abc import Callable, Collection
from dataclasses import asdict
from functools import partial

from fleet.shared.kinds import CRD, MUTATING_WEBHOOKS, NAMESPACE, VALIDATING_WEBHOOKS
from twin.cluster.api import Object, location, path_of
from twin.files import write_private
from twin.site import Program, Site
from twin.systems.base import Installation, System
from twin.systems.catalog import SYSTEMS
from twin.systems.webhooks import owner_label

_WEBHOOKS = (MUTATING_WEBHOOKS, VALIDATING_WEBHOOKS)


class Ledger:
    """A set of installations on disk, so that a later command can pick up a running twin."""

    def __init__(self, site: Site, name: str) -> None:
        self._folder = site.data / name

    def read(self) -> dict[str, Installation]:
        stored = (Installation(**json.loads(file.read_text())) for file in sorted(self._folder.glob("[!.]*.json")))
        return {release.name: release for release in stored}

    def write(self, release: Installation) -> None:
        write_private(self._folder / f"{release.name}.json", json.dumps(asdict(release)))

    def drop(self, name: str) -> None:
        (self._folder / f"{name}.json").unlink(missing_ok=True)


class Releases:
    def __init__(self, site: Site) -> None:
        self._site = site
        self.planned = Ledger(site, "planned")
        self.running = Ledger(site, "running")
        """Differs from `planned` after a program was started from other values."""

    def system(self, release: Installation) -> System:
        return SYSTEMS[release.system](self._site, release)

    def program_names(self, release: Installation | None) -> list[str]:
        if release is None or self.system(release).unavailable():
            return []
        return [name for wave in self.system(release).programs() for name in wave]

    def ensure_namespace(self, name: str) -> None:
        if self._site.api.get(path_of(NAMESPACE, name=name)) is None:
            self._site.api.apply(NAMESPACE(name))

    def define(self, releases: Collection[Installation]) -> bool:
        """Create the CRDs that are missing, and say whether there were any. Trainer exits if it starts before them."""
        api = self._site.api
        wanted = [crd for release in releases for crd in self.system(release).definitions()]
        missing = [crd for crd in wanted if api.get(location(crd)) is None]

        def create(crd: Object) -> None:
            api.create(crd)
            self._site.wait(crd["metadata"]["name"], lambda: _is_established(api.call("GET", location(crd))))

        self._site.together(partial(create, crd) for crd in missing)
        return bool(missing)

    def upgrade(self, release: Installation) -> None:
        """Restart the programs if the values changed, and otherwise start those that are not running."""
        unchanged = self.running.read().get(release.name) == _as_stored(release)
        alive = self._site.supervisor.processes() if unchanged else {}
        self.planned.write(release)
        self.configure(release, [name for name in self.program_names(release) if name not in alive])

    def configure(self, release: Installation, restart: Collection[str]) -> None:
        """Put the release's objects in place, stop the programs it no longer has, and start `restart` and new ones."""
        system = self.system(release)
        if system.unavailable():
            return
        before, after = self.program_names(self.running.read().get(release.name)), self.program_names(release)
        objects = system.objects()
        for item in objects:
            if any(kind.describes(item) for kind in _WEBHOOKS):
                item["metadata"]["labels"] = owner_label(release.name)
            self._site.api.apply(item)
        self._prune_webhooks(release, keep={*system.own_webhooks(), *(item["metadata"]["name"] for item in objects)})
        started = {*restart, *(set(after) - set(before))}
        # All stop first, so that after a failure none is left running on the old values.
        for name in {*started, *(set(before) - set(after))}:
            self._site.supervisor.stop(name)
        self.running.write(release)
        for wave in system.programs():
            self._site.together(partial(self._run, program) for name, program in wave.items() if name in started)
        if set(after) <= set(self._site.supervisor.processes()):
            self.settle(release)

    def settle(self, release: Installation) -> None:
        if programs := self.program_names(release):
            self._site.wait(release.name, self.system(release).settled, programs)

    def remove(self, release: Installation) -> None:
        api = self._site.api
        self._prune_webhooks(release, keep=())
        for name in self.program_names(self.running.read().get(release.name)):
            self._site.supervisor.stop(name)
        for crd in self.system(release).definitions():
            # With the controller gone nothing would lift its finalizers, so do not wait for its objects.
            if api.get(path_of(CRD, name=crd["metadata"]["name"])):
                self._release_objects(crd)
                api.delete(location(crd))
        self.running.drop(release.name)
        self.planned.drop(release.name)

    def _release_objects(self, crd: Object) -> None:
        spec, api = crd["spec"], self._site.api
        version = next(each["name"] for each in spec["versions"] if each["storage"])
        root, plural = f"/apis/{spec['group']}/{version}", spec["names"]["plural"]
        for metadata in (item["metadata"] for item in api.call("GET", f"{root}/{plural}")["items"]):
            if metadata.get("finalizers"):
                scope = f"/namespaces/{metadata['namespace']}" if "namespace" in metadata else ""
                path = f"{root}{scope}/{plural}/{metadata['name']}"
                api.call("PATCH", path, {"metadata": {"finalizers": None}}, "application/merge-patch+json")

    def _run(self, program: Callable[[], Program]) -> None:
        self._site.run(program())

    def _prune_webhooks(self, release: Installation, keep: Collection[str]) -> None:
        selector = ",".join(map("=".join, owner_label(release.name).items()))
        for kind in _WEBHOOKS:
            for item in self._site.api.call("GET", path_of(kind), labelSelector=selector)["items"]:
                if item["metadata"]["name"] not in keep:
                    self._site.api.delete(path_of(kind, name=item["metadata"]["name"]))


def _as_stored(release: Installation) -> Installation:
    return Installation(**json.loads(json.dumps(asdict(release))))


def _is_established(crd: Object) -> bool:
    conditions = crd.get("status", {}).get("conditions") or []
    return any(each["type"] == "Established" and each["status"] == "True" for each in conditions)
