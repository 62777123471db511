"""Find each cluster and its credentials from the config alone, and ask it to perform a task."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from functools import partial
from typing import TypeVar

from clouds.errors import Unreachable
from clouds.existing import existing_endpoint
from clouds.kube.endpoint import Endpoint
from fleet.cloud import Cloud
from fleet.model import Cluster, Fleet
from validation.options import Listener, Options
from validation.result import ClusterReport
from validation.tasks import catalog as tasks

T = TypeVar("T")


async def _ask_cloud(call: Callable[[], T], stop: asyncio.Event | None = None) -> T:
    """On a thread of its own: a call can take minutes, and must hold up neither other clusters nor Ctrl-C."""
    answer: Future[T] = Future()

    def work() -> None:
        try:
            answer.set_result(call())
        except Exception as error:
            answer.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    while not answer.done():
        if stop and stop.is_set():
            raise Unreachable("the run was stopped before the cloud answered", "Run again.")
        await asyncio.sleep(0.05)
    return answer.result()


async def endpoint_for(cluster: Cluster, stop: asyncio.Event | None = None) -> Endpoint:
    if cluster.cloud == Cloud.AWS:
        from clouds.aws.access import eks_endpoint

        return await _ask_cloud(partial(eks_endpoint, cluster), stop)
    if cluster.cloud == Cloud.GCP:
        from clouds.gcp.access import gke_endpoint

        return await _ask_cloud(partial(gke_endpoint, cluster), stop)
    return existing_endpoint(cluster)


async def run_task(
    task: str,
    fleet: Fleet,
    cluster: Cluster,
    options: Options | None = None,
    listener: Listener | None = None,
    endpoint: Endpoint | None = None,
) -> ClusterReport:
    """`endpoint` stands in for the cluster's own, as a twin's does."""
    options, listener = options or Options(), listener or Listener()
    try:
        if endpoint is None and cluster.cloud == Cloud.AWS:
            from clouds.aws.access import call_function, is_private

            if await _ask_cloud(partial(is_private, cluster), options.stop):
                call = partial(call_function, cluster, tasks.request(task, fleet, cluster, options))
                return ClusterReport.from_json(await _ask_cloud(call, options.stop))
        endpoint = endpoint or await endpoint_for(cluster, options.stop)
    except Unreachable as error:
        return tasks.finished(task, cluster, tasks.not_reached(cluster, error))
    return await tasks.perform_on(task, cluster, endpoint, options, listener)
