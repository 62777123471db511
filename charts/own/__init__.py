"""Muster's own chart, which is installed twice: the base first, and the queues last."""

from collections.abc import Iterable
from pathlib import Path

from charts.steps import OWN_SYSTEM, Chart, Release
from fleet.shared.kinds import Manifest

NAMESPACE = "muster-system"
BASE_RELEASE = "muster-base"
QUEUES_RELEASE = "muster-queues"

CHART = Chart("muster", path=Path(__file__).parent / "chart")
VERSION = "0.1.0"


def own_release(name: str, objects: Iterable[Manifest], images: Iterable[object] = ()) -> Release:
    return Release(name, NAMESPACE, OWN_SYSTEM, CHART, VERSION, {"objects": list(objects)}, tuple(map(str, images)))
