"""Find what acts on YuniKorn from outside its release: run-time settings, and its admission controller's webhooks."""

from charts import yunikorn
from charts.record import Record
from clouds.kube.client import Kube
from fleet.shared.kinds import CONFIG_MAP, Kind, Manifest


async def find_strays(kube: Kube, record: Record) -> list[tuple[Kind, Manifest]]:
    release = next((each for each in record.releases if each.name == yunikorn.PIN.release), None)
    if release is None:
        return []
    overrides = await kube.get(CONFIG_MAP, yunikorn.OVERRIDE_CONFIG_MAP, release.namespace)
    # YuniKorn also reads settings that are compressed.
    strays = [(CONFIG_MAP, overrides)] if overrides and (overrides.get("data") or overrides.get("binaryData")) else []
    for name, kind in () if release.values.get("embedAdmissionController") else yunikorn.ADMISSION_WEBHOOKS.items():
        if live := await kube.get(kind, name):
            strays.append((kind, live))
    return strays
