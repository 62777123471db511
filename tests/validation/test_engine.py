"""What the engine does when the API server lets it down, and what it logs."""

import asyncio
import logging

import pytest

from charts.plan import Plan
from charts.record import record_of
from clouds.kube.client import ApiError
from clouds.kube.views import Pod
from fleet.shared.kinds import POD
from validation.audit.layout import bare_cluster
from validation.engine.informer import Informer
from validation.engine.probing import Probe
from validation.engine.runner import run_probes
from validation.engine.state import Run
from validation.engine.waiting import Timeout, Waiting, silence
from validation.options import Listener, Options
from validation.result import Fix, failed, passed


class Listing:
    """An API server with one pod. From its second list on, the second page fails."""

    def __init__(self):
        self._lists = 0

    async def pages(self, *_, **__):
        self._lists += 1
        pod = POD(f"pod-{self._lists}", "space")
        pod["metadata"]["uid"] = str(self._lists)
        yield {"items": [pod], "metadata": {"resourceVersion": str(self._lists)}}
        if self._lists > 1:
            raise ApiError(500, "InternalError", "etcd is unwell")

    async def watch(self, *_, **__):
        yield await asyncio.Future()

    async def create(self, _, manifest):
        return {**manifest, "metadata": {**manifest["metadata"], "uid": "lease"}}

    async def delete(self, *_):
        pass


def checked(perform, **options):
    cluster = bare_cluster("lab")

    async def work():
        run = Run(Listing(), Plan(cluster, (), record_of(cluster, (), None)), Options(), Listener(), **options)
        return (await run_probes(run, [Probe("cluster.example", perform)]))[0]

    return asyncio.run(work())


def test_a_list_that_fails_half_way_leaves_the_cache_at_its_version():
    informer = Informer(Listing(), POD, Pod, None, "", lambda: None)
    asyncio.run(informer.load())
    with pytest.raises(ApiError):
        asyncio.run(informer.load())
    assert (informer.version, [pod.name for pod in informer.live]) == ("1", ["pod-1"])


def test_silence_is_no_failure_when_the_objects_cannot_be_listed_again(monkeypatch):
    monkeypatch.setattr(Timeout, "seconds", lambda *_: 0)

    async def perform(probing):
        await probing.watch(Pod)
        return await probing.wait_for(lambda: silence("a scheduler", failed("nothing happens", "Start it.")))

    check = checked(perform)
    assert check.verdict == "unproven" and "etcd is unwell" in check.cause


def test_each_change_of_a_judgement_is_logged_once(caplog):
    unbound = Waiting("a node", Timeout.STARTING, failed("no node takes it", "Add one."))
    states = iter([unbound, unbound, passed("it is bound")])

    async def perform(probing):
        return await probing.wait_for(lambda: next(states))

    with caplog.at_level(logging.DEBUG, logger="validation"):
        checked(perform)

    assert caplog.messages == [
        "lab cluster.example: waits up to 300 s for a node; then failed: no node takes it",
        "lab cluster.example: step passed: it is bound",
        "lab cluster.example: passed: it is bound",
    ]


@pytest.mark.parametrize(("has_config", "words"), [(True, "Stop it, or edit cdk.json."), (False, "Stop it.")])
def test_a_fix_names_the_config_only_where_there_is_one(has_config, words):
    async def perform(_):
        return failed("it runs", Fix.join("Stop it", Fix(", or edit cdk.json", ""), "."))

    assert checked(perform, has_config=has_config).fix == words
