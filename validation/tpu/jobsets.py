"""The JobSets that probes put on a pool, derived from its topology."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from charts import jobset, probe_pods
from clouds.kube.objects import labels_of
from fleet import names
from fleet.shared.kinds import Manifest
from validation.engine.state import Run
from validation.probes.jobs import pod_labels, probe_name, probe_pod
from validation.probes.neighbours import TURN_LABEL
from validation.tpu.claims import Claim
from validation.tpu.hosts import shape_of

SLICE_JOB = "slice"


def jobset_name(run: Run, claim: Claim, purpose: str = "") -> str:
    """A pod's name adds up to 22 characters to this one and may have 63, so the pool is given by its number."""
    pools = run.cluster.tpu_pools
    return probe_name(run, f"tpu{pools.index(claim.pool) if claim.pool in pools else ''}{purpose}")


def slice_pod(
    run: Run,
    claim: Claim,
    command: Sequence[str],
    env: Mapping[str, str] | None = None,
    requests: Mapping[str, str] = probe_pods.REQUESTS,
) -> dict[str, Any]:
    """A pod that takes all chips of a host."""
    pool, shape = claim.pool, shape_of(claim.pool)
    pod = probe_pod(run, command, env, {**requests, names.TPU_RESOURCE: str(shape.chips_per_host)})
    return pod | {"nodeSelector": dict(pool.selector), "tolerations": pool.tolerations, "affinity": _affinity(claim)}


def only_on(label: str, operator: str, values: Iterable[str]) -> Manifest:
    """A pod's affinity."""
    terms = [{"matchExpressions": [{"key": label, "operator": operator, "values": sorted(set(values))}]}]
    return {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}}


def _affinity(claim: Claim) -> Manifest:
    usage, label = claim.usage, names.GKE_NODE_POOL_LABEL
    if not claim.waking:
        # A pod that finds no place must not have the autoscaler wake another slice.
        return only_on(label, "In", (labels_of(usage.slices[name][0])[label] for name in usage.idle))
    # Training may leave some hosts of its slice idle. A single host that is in use is full anyway.
    return only_on(label, "NotIn", usage.busy) if usage.busy and shape_of(claim.pool).multi_host else {}


def waiting_pod(run: Run, claim: Claim) -> dict[str, Any]:
    """Ready counts only Jobs that are still running. The pods end by themselves, should this run be killed."""
    return slice_pod(run, claim, ["sleep", str(_longest_seconds(run))])


def slice_jobset(
    run: Run,
    claim: Claim,
    pod: Mapping[str, Any],
    purpose: str = "",
    *,
    namespace: str | None = None,
    labels: Mapping[str, str] | None = None,
    replaces_pods: bool = True,
    hostnames: bool = False,
) -> Manifest:
    """Suspended, with one Job for each slice and one pod for each host."""
    shape = shape_of(claim.pool)
    own = {**pod_labels(run, "tpu"), TURN_LABEL: claim.pool.name}
    job = {
        "parallelism": shape.hosts,
        "completions": shape.hosts,
        "backoffLimit": shape.hosts if replaces_pods else 0,
        "activeDeadlineSeconds": _longest_seconds(run),
        "template": {"metadata": {"labels": own}, "spec": pod},
    }
    replicated = {"name": SLICE_JOB, "replicas": claim.replicas, "template": {"metadata": {"labels": own}, "spec": job}}
    spec = {"suspend": True, "network": {"enableDNSHostnames": hostnames}, "replicatedJobs": [replicated]}
    # One node pool can hold many single-host slices, and none of them can be split.
    exclusive = {jobset.EXCLUSIVE_ANNOTATION: names.GKE_NODE_POOL_LABEL} if shape.multi_host else None
    name = jobset_name(run, claim, purpose)
    return jobset.JOBSET(name, namespace or run.targets.tpu, labels=labels, annotations=exclusive, spec=spec)


def _longest_seconds(run: Run) -> int:
    """Enough to wait for capacity, for nodes and images, and for Cloud Monitoring."""
    settings = run.cluster.settings.validation
    return 2 * (settings.capacity_timeout_seconds + settings.start_timeout_seconds)
