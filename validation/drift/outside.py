"""What acts on the systems from outside any release: run-time settings, and queues that nobody declared."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass, replace

from charts.catalog import BY_KEY
from charts.record import Record
from clouds.kube.client import Kube
from clouds.kube.objects import dig, name_of
from fleet.shared.kinds import CONFIG_MAP, Kind, Manifest
from fleet.systems import CHECK_GROUP, TITLES
from validation.drift import ownership
from validation.drift.findings import Finding, FindingKind, Repair, Rules, object_label
from validation.result import Check, passed
from validation.systems.catalog import SYSTEMS

QUEUES_CHECK = "drift.queues"
# By key, the id of the check of each system that something can act on from outside its release.
STRAY_CHECKS = {key: f"drift.{CHECK_GROUP.get(key, key)}" for key, system in SYSTEMS.items() if system.drift.strays}


@dataclass(frozen=True)
class Stray:
    kind: Kind
    live: Manifest

    @property
    def label(self) -> str:
        return label_of(self.live)

    def finding(self, fix: str, kind: FindingKind = FindingKind.DRIFT) -> Finding:
        author = ownership.latest(ownership.entries_of(self.live))
        keys = (key for part in ("data", "binaryData") for key in self.live.get(part) or ())
        found = f"sets {', '.join(keys)}" if self.kind == CONFIG_MAP else "present"
        return Finding(self.label, "", None, found, fix, author.get("manager"), author.get("time"), kind)


def label_of(item: Manifest) -> str:
    return object_label(item["kind"], dig(item, "metadata", "namespace"), name_of(item))


async def find_strays(kube: Kube, record: Record, key: str) -> list[Stray]:
    """List what acts on one system from outside its release."""
    find = SYSTEMS[key].drift.strays
    return [Stray(*each) for each in await find(kube, record)] if find else []


def check_strays(key: str, strays: Sequence[Stray], fix: str, rules: Rules) -> Check:
    outcome = passed(f"{TITLES[key]} has no settings and no webhooks outside its release")
    findings = [replace(stray.finding(fix), repair=Repair.DELETE) for stray in strays]
    return rules.check(STRAY_CHECKS[key], findings, outcome)


def queue_kinds(record: Record) -> list[Kind]:
    return [kind for key, system in SYSTEMS.items() if key in record.systems for kind in system.drift.queues]


async def check_queues(kube: Kube, record: Record, rules: Rules) -> Check:
    """Note each queue that the config does not declare."""
    known = {label_of(item) for release in record.releases if release.own for item in release.values["objects"]}
    known |= {object_label(kind.kind, None, name) for system in BY_KEY.values() for kind, name in system.built_in}
    kinds = queue_kinds(record)
    # Without its CRD there are none, and those that the config declares are reported as deleted.
    listed = await asyncio.gather(*map(kube.list_if_served, kinds))
    queues = [Stray(kind, item) for kind, items in zip(kinds, listed, strict=True) for item in items]
    notes = [
        queue.finding("Declare a team for it, or delete it.", FindingKind.NOTE)
        for queue in queues
        if queue.label not in known
    ]
    return rules.check(QUEUES_CHECK, notes, passed(f"{len(notes)} of {len(queues)} queues are not in the config"))
