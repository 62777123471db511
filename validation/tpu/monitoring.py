"""Compare a JobSet's replica counts with those that Cloud Monitoring has, which come minutes late."""

import asyncio
from collections.abc import Mapping
from datetime import UTC, datetime

from validation.engine.probing import Concluded
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.result import failed, passed, unproven
from validation.tpu.counts import Counts, in_words
from validation.tpu.probe_jobset import ProbeJobSet

_AWAITED = "Cloud Monitoring"


def judge_metrics(found: Mapping[str, float | None], expected: Counts, when: str) -> Judgement:
    """Pass once Cloud Monitoring has the expected counts. A missing series is not a count of zero."""
    if found == expected:
        return passed(f"{when}, Cloud Monitoring had the same counts")
    if wrong := {state: f"{count:g}" for state, count in found.items() if count not in (None, expected[state])}:
        right = in_words({state: expected[state] for state in wrong})
        cause = f"{when}, Cloud Monitoring counts {in_words(wrong)}, and the JobSet {right}"
        outcome = failed(cause, "Check the cluster's kube-state-metrics. Alerts on these metrics cannot be trusted.")
    else:
        missing = next(state for state, count in found.items() if count is None)
        cause = f"{when}, Cloud Monitoring has no new point of kube_jobset_{missing}_replicas"
        outcome = unproven(cause, "Turn on the cluster's JOBSET monitoring component.")
    return Waiting(_AWAITED, Timeout.CAPACITY, outcome)


async def compare_with_monitoring(jobset: ProbeJobSet, expected: Counts, when: str) -> tuple[str, ...]:
    """Wait until Cloud Monitoring has these counts. The JobSet must stay in its state: only new points count."""
    probing, cluster, name = jobset.probing, jobset.probing.cluster, jobset.created.name
    if not cluster.settings.validation.tpu.cloud_monitoring:
        return ()
    if not cluster.cloud.has_gke_api:
        return (f"{when}, Cloud Monitoring was not asked: the config does not have this cluster's project",)
    from clouds.gcp import monitoring

    if probing.run.twin and not monitoring.is_redirected():
        return (f"{when}, Cloud Monitoring was not asked: it knows nothing of a twin",)
    since = datetime.now(UTC)
    metrics = await asyncio.to_thread(monitoring.JobSetMetrics, cluster)

    async def attempt() -> Judgement:
        try:
            found = {state: await asyncio.to_thread(metrics.replicas, name, state, since) for state in expected}
        except monitoring.Unwell as error:
            return jobset.unless_in_the_way(Waiting(_AWAITED, Timeout.CAPACITY, unproven(error.cause, error.fix)))
        return jobset.unless_in_the_way(judge_metrics(found, expected, when))

    with metrics:
        outcome = await probing.poll(attempt)
    if outcome.verdict.is_bad:
        raise Concluded(outcome)
    return outcome.evidence
