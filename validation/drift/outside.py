"""What acts on the schedulers from outside any release: YuniKorn's run-time settings, and queues nobody declared."""

import asyncio
from collections.abc import Sequence
from dataclasses import dataclass

from charts import volcano, yunikorn
from charts.catalog import BY_KEY
from charts.kueue import api as kueue
from charts.record import Record
from clouds.kube.client import Kube
from clouds.kube.objects import dig, name_of
from fleet.shared.kinds import CONFIG_MAP, Kind, Manifest
from fleet.systems import KUEUE, VOLCANO
from validation.drift import ownership
from validation.drift.findings import Finding, Nature, Rules, object_label
from validation.result import Check, passed

YUNIKORN_CHECK = "drift.yunikorn"
QUEUES_CHECK = "drift.queues"

_QUEUES = {KUEUE: (kueue.CLUSTER_QUEUE, kueue.LOCAL_QUEUE), VOLCANO: (volcano.QUEUE,)}


@dataclass(frozen=True)
class Stray:
    kind: Kind
    live: Manifest

    @property
    def label(self) -> str:
        return label_of(self.live)

    def finding(self, fix: str, kind: Nature = Nature.DRIFT) -> Finding:
        author = ownership.latest(ownership.entries_of(self.live))
        found = f"sets {', '.join(_keys_of(self.live))}" if self.kind == CONFIG_MAP else "present"
        return Finding(self.label, "", None, found, fix, author.get("manager"), author.get("time"), kind)


def label_of(item: Manifest) -> str:
    return object_label(item["kind"], dig(item, "metadata", "namespace"), name_of(item))


async def yunikorn_strays(kube: Kube, record: Record) -> list[Stray]:
    release = next((each for each in record.releases if each.name == yunikorn.PIN.release), None)
    if release is None:
        return []
    overrides = await kube.get(CONFIG_MAP, yunikorn.OVERRIDE_CONFIG_MAP, release.namespace)
    strays = [Stray(CONFIG_MAP, overrides)] if overrides and _keys_of(overrides) else []
    for name, kind in () if release.values.get("embedAdmissionController") else yunikorn.ADMISSION_WEBHOOKS.items():
        if live := await kube.get(kind, name):
            strays.append(Stray(kind, live))
    return strays


def check_yunikorn(strays: Sequence[Stray], fix: str, rules: Rules) -> Check:
    outcome = passed("YuniKorn has no settings and no webhooks outside its release")
    return rules.check(YUNIKORN_CHECK, (stray.finding(fix) for stray in strays), outcome)


async def check_queues(kube: Kube, record: Record, rules: Rules) -> Check:
    known = {label_of(item) for release in record.releases if release.own for item in release.values["objects"]}
    known |= {object_label(kind.kind, None, name) for system in BY_KEY.values() for kind, name in system.built_in}
    kinds = [kind for system, queues in _QUEUES.items() if system in record.systems for kind in queues]
    # Without its CRD there are none, and those that the config declares are reported as deleted.
    listed = await asyncio.gather(*map(kube.list_if_served, kinds))
    queues = [Stray(kind, item) for kind, items in zip(kinds, listed, strict=True) for item in items]
    notes = [
        queue.finding("Declare a team for it, or delete it.", Nature.NOTE)
        for queue in queues
        if queue.label not in known
    ]
    return rules.check(QUEUES_CHECK, notes, passed(f"{len(notes)} of {len(queues)} queues are not in the config"))


def _keys_of(config_map: Manifest) -> list[str]:
    """YuniKorn also reads settings that are compressed."""
    return [key for part in ("data", "binaryData") for key in config_map.get(part) or ()]
