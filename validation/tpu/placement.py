"""Judge a TPU JobSet: how many slices are Ready, and whether each sits whole on a pool of its own."""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from charts.jobset import JOB_KEY_LABEL, NAME_LABEL
from clouds.kube.objects import dig, labels_of, name_of
from fleet import names
from fleet.shared.kinds import Manifest
from fleet.shared.text import some
from fleet.tables.tpu import SliceShape
from validation.engine.waiting import Judgement, Timeout, Waiting
from validation.probes.capacity import judge_all_bound, judge_waking
from validation.probes.neighbours import has_ended
from validation.probes.pods import PodsView, in_turn, node_of
from validation.result import Outcome, failed, passed
from validation.tpu.claims import Claim
from validation.tpu.hosts import REPAIR, Slices, faults_of, shape_of, slice_of_host

INDEX_ANNOTATION = "batch.kubernetes.io/job-completion-index"

_FIX = "Check that JobSet's two webhooks for pods are registered."


def replica_count(jobset: Manifest | None, replicated_job: str, state: str) -> int | None:
    """None, and never 0, when the JobSet or its status is missing."""
    for status in dig(jobset, "status", "replicatedJobsStatus") or ():
        if status.get("name") == replicated_job and isinstance(status.get(state), int):
            return int(status[state])
    return None


def pods_by_slice(pods: Iterable[Manifest]) -> dict[str, list[Manifest]]:
    """Each Job of a JobSet is one slice."""
    slices = defaultdict(list)
    for pod in pods:
        slices[labels_of(pod).get(names.JOB_NAME_LABEL, "")].append(pod)
    return dict(sorted(slices.items()))


def judge_spread(slices: Mapping[str, Sequence[Manifest]], pool_of: Mapping[str, str]) -> Outcome:
    """`pool_of` maps each host to its node pool. A wrong placement shows before all pods are bound."""
    taken: dict[str, str] = {}
    for name, pods in slices.items():
        pools = sorted({pool_of[node_of(pod)] for pod in pods if node_of(pod) in pool_of})
        if len(pools) > 1:
            where = (f"pod {name_of(pod)} is on {node_of(pod)}" for pod in pods[:8] if node_of(pod))
            return failed(
                f"slice {name} spans {len(pools)} pools, {some(pools)}, so its chips cannot work together", _FIX, *where
            )
        if pools and taken.setdefault(pools[0], name) != name:
            sharing = f"slice {taken[pools[0]]} and slice {name} share pool {pools[0]}"
            return failed(f"{sharing}, so at least one has to span two pools", _FIX)
    return passed()


def _is_pinned(pod: Manifest) -> bool:
    """A leader keeps other slices off its pool, and a follower is tied to its leader's."""
    if dig(pod, "metadata", "annotations", INDEX_ANNOTATION) != "0":
        return names.GKE_NODE_POOL_LABEL in (dig(pod, "spec", "nodeSelector") or {})
    terms = dig(pod, "spec", "affinity", "podAntiAffinity", "requiredDuringSchedulingIgnoredDuringExecution") or ()
    return any(
        term.get("topologyKey") == names.GKE_NODE_POOL_LABEL
        and any(each["key"] == JOB_KEY_LABEL for each in dig(term, "labelSelector", "matchExpressions") or ())
        for term in terms
    )


def judge_exclusive(slices: Mapping[str, Sequence[Manifest]]) -> Outcome:
    """Placement can be right by luck."""
    for name, pods in slices.items():
        if loose := [name_of(pod) for pod in pods if not _is_pinned(pod)]:
            cause = (
                f"exclusive placement is off, so slice {name} may span two pools: nothing ties {some(loose, 1)} to one"
            )
            return failed(cause, _FIX, f"its JobSet is {labels_of(pods[0]).get(NAME_LABEL)}")
    return passed()


def is_misplaced(view: PodsView, claim: Claim, hosts: Slices) -> bool:
    """Whether the pods show a fault that no lack of hosts would explain."""
    slices = pods_by_slice(view.pods)
    is_loose = shape_of(claim.pool).multi_host and judge_exclusive(slices).verdict.is_bad
    return is_loose or judge_spread(slices, slice_of_host(hosts)).verdict.is_bad


def judge_whole(slices: Mapping[str, Sequence[Manifest]], pool_of: Mapping[str, str], shape: SliceShape) -> Outcome:
    evidence = []
    for name, pods in slices.items():
        hosts = {node_of(pod) for pod in pods if node_of(pod) in pool_of}
        chips = sum(
            int(dig(each, "resources", "limits", names.TPU_RESOURCE) or 0)
            for pod in pods
            for each in pod["spec"]["containers"]
        )
        if (len(hosts), chips) != (shape.hosts, shape.chips):
            cause = (
                f"slice {name} holds {chips} of {shape.chips} chips, on {len(hosts)} of the pool's {shape.hosts} hosts"
            )
            return failed(cause, "Check what changes the pods' resources or node selectors.")
        evidence.append(f"slice {name} sits whole on pool {pool_of[min(hosts)]}: {len(hosts)} hosts, {chips} chips")
    return passed(*evidence)


def judge_woken(view: PodsView, claim: Claim, hosts: Slices) -> Judgement:
    """Slices that were not there to be compared with the config. Their hosts come one by one."""
    woken = {name: each for name, each in hosts.items() if name not in claim.usage.slices}
    if faults := [fault for name, each in woken.items() for fault in faults_of(name, each, claim.pool)]:
        return Waiting("a slice that is starting", Timeout.STARTING, failed(some(faults, 2), REPAIR, *faults[:10]))
    if len(woken) < claim.waking:
        return judge_waking(view, claim.pool)
    return passed(*(f"pool {name} was woken, and its hosts are as the config has them" for name in woken))


def judge_placement(view: PodsView, claim: Claim, hosts: Slices) -> Judgement:
    """Passes once every pod of a probe is bound, and bound right."""
    # A pod that has ended frees its host, which a later pod of its slice may then get.
    some_ended = any(map(has_ended, view.pods))
    slices, pool_of, shape = pods_by_slice(view.pods), slice_of_host(hosts), shape_of(claim.pool)

    def judge_unpinned() -> Judgement:
        # Given the time to be bound, such pods usually show the slice that is split.
        outcome = judge_exclusive(slices) if shape.multi_host else passed()
        return Waiting("pods to be bound", Timeout.STATED, outcome) if outcome.verdict.is_bad else outcome

    return in_turn(
        lambda: judge_spread(slices, pool_of),
        judge_unpinned,
        lambda: judge_woken(view, claim, hosts) if claim.waking else passed(),
        lambda: judge_all_bound(view, claim.pool),
        lambda: passed() if some_ended else judge_whole(slices, pool_of, shape),
    )
