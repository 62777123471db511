"""Decide what an audit has to bring, and which probes cannot be set up."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from charts import probe_pods, volcano
from charts.kueue import api as kueue_api
from charts.kueue.queues import small_queue
from charts.trainer.runtimes import CLUSTER_RUNTIME, probe_runtime_spec
from clouds.kube.objects import labels_of
from clouds.kube.selectors import matches
from fleet import systems
from fleet.cloud import Cloud
from fleet.model import Cluster, Pool
from fleet.names import NAMESPACE_NAME_LABEL
from fleet.resolver.resolve import resolve
from fleet.shared.kinds import NAMESPACE, Manifest
from validation.audit import kueue, pools, slurm, yunikorn
from validation.audit.found import installed, other_version
from validation.audit.survey import Survey
from validation.engine.inventory import RUN_LABEL
from validation.engine.targets import ProbeTargets
from validation.result import Outcome, skipped, unproven

_ALWAYS_THERE = "default"
# For the probes of the other systems, where Kueue holds every Job.
_PASSAGE_QUOTA = {"cpu": "2", "memory": "4Gi"}
_TURN_SECONDS = 300


@dataclass(frozen=True)
class Step:
    """What one group of checks needs, or why it cannot have it."""

    objects: Sequence[Manifest] = ()
    obstacle: Outcome | None = None


@dataclass(frozen=True)
class Layout:
    cluster: Cluster
    targets: ProbeTargets
    found: Mapping[str, str]
    steps: Mapping[str, Step]
    # TPU pools that cannot be checked, by name.
    odd_pools: Mapping[str, Outcome]
    # Why no TrainJob is sent through Kueue, if none is.
    unqueued_trainer: Outcome | None
    # Whether even the plain Job has to pass through Kueue.
    all_through_kueue: bool


def shared_targets(survey: Survey) -> ProbeTargets:
    """Runs have to find each other's Leases. Those of a cluster that Muster deployed are in its own namespaces."""
    plain, tpu = probe_pods.PLAIN_NAMESPACE, probe_pods.TPU_NAMESPACE
    leases = (plain, _ALWAYS_THERE) if plain in survey.namespaces else (_ALWAYS_THERE, plain)
    return ProbeTargets(leases=leases, turns=tpu if tpu in survey.namespaces else leases[0])


def bare_cluster(name: str, image: str | None = None) -> Cluster:
    context = {
        "project_name": "audit",
        "existing_clusters": {"audited": {"context": "audited", "system_node_selector": pools.LINUX}},
        "helm": {key: {"enabled": False} for key in systems.BATCH_SYSTEMS},
        "validation": {"capacity_timeout_seconds": _TURN_SECONDS, **({"image": image} if image else {})},
    }
    return replace(resolve(context, Path()).clusters[0], name=name)


class _Drawing:
    def __init__(self, survey: Survey, bare: Cluster, run_id: str) -> None:
        self.survey = survey
        self.run_id = run_id
        self.found = installed(survey)
        self.tpus = pools.tpu_pools(survey.nodes)
        self.cluster = self._cluster(bare)
        self.reach = kueue.reach_of(survey) if systems.KUEUE in self.found else kueue.Reach()
        # Namespaces in which Kueue holds even a Job that names no queue.
        self.held: list[str] = []
        own = self.name()
        self.targets = replace(
            shared_targets(survey),
            plain=own,
            kueue=self.name("kueue"),
            volcano=self.name("volcano"),
            yunikorn=self.name("yunikorn"),
            trainer=self.name("trainer"),
            queued_trainer=self.name("queued"),
            tpu=self.name("tpu"),
            queue=own,
            runtime=own,
            priority_class=own,
            hosts=pools.probe_hosts(survey.nodes),
        )

    def name(self, *words: str) -> str:
        return "-".join(("muster-audit", *words, self.run_id))

    def _cluster(self, bare: Cluster) -> Cluster:
        tpus = tuple(pool for pool in self.tpus.values() if isinstance(pool, Pool))
        chosen = {
            key: replace(choice, enabled=key in self.found, source=self.found.get(key, "not found"))
            for key, choice in bare.systems.items()
        }
        if tpus or systems.TRAINER in self.found:
            chosen[systems.JOBSET] = replace(chosen[systems.JOBSET], enabled=True)
        return replace(bare, systems=chosen, pools=(bare.system_pool, *tpus), cloud=Cloud.GCP if tpus else bare.cloud)

    def namespace(self, name: str, *, queued: bool = False, pod_security: str = "restricted") -> Manifest:
        labels = self.reach.opt_in(name) if queued else self.reach.opt_out(name)
        if labels is None and not queued:
            self.held.append(name)
        made = probe_pods.probe_namespace(name, pod_security=pod_security, labels=labels)
        # YuniKorn may take every pod of a cluster that is its own. Beside Volcano that is a fault, and has to show.
        if yunikorn.takes_every_pod(self.survey) and systems.VOLCANO not in self.found:
            made["metadata"]["annotations"] = yunikorn.OPT_OUT_ANNOTATION
        return made

    def base(self) -> Step:
        if not self.targets.hosts and any(map(pools.takes_pods, self.survey.nodes)):
            return Step(obstacle=unproven("every Ready Linux node has a taint", "Give the probes one without."))
        priority = probe_pods.priority_class(self.targets.priority_class)
        return Step([priority, self.namespace(self.targets.plain)])

    def volcano(self) -> Step:
        return Step([self.namespace(self.targets.volcano), volcano.probe_queue(self.targets.queue)])

    def yunikorn(self) -> Step:
        place = yunikorn.placement(self.survey)
        if isinstance(place, Outcome):
            return Step(obstacle=place)
        name = place.namespace or self.targets.yunikorn
        self.targets = replace(self.targets, yunikorn=name, yunikorn_parent=place.parent)
        standing = self.survey.namespaces.get(name)
        if standing and RUN_LABEL not in labels_of(standing):
            if probe_pods.NAMESPACE_LABEL in labels_of(standing):
                return Step()
            return Step(obstacle=unproven(f"namespace {name} is not Muster's", "Leave YuniKorn out with --only."))
        made = self.namespace(name, pod_security="baseline")
        made["metadata"]["annotations"] = yunikorn.QUOTA_ANNOTATION
        return Step([made])

    def slurm(self) -> Step:
        way = slurm.entrance(self.survey, self.name("token"))
        if isinstance(way, Outcome):
            return Step(obstacle=way)
        self.targets = replace(self.targets, slurm=way.access)
        home = way.access.namespace
        if self.reach.takes_all and matches(self.reach.namespace_selectors, {NAMESPACE_NAME_LABEL: home}):
            return Step(obstacle=_held_by_kueue(f"Slurm's namespace, {home}"))
        return Step([way.token])

    def trainer(self) -> Step:
        spec = probe_runtime_spec(self.cluster)
        pod = spec["template"]["spec"]["replicatedJobs"][0]["template"]["spec"]["template"]["spec"]
        pod |= self.targets.pod_fields
        runtime = CLUSTER_RUNTIME(self.targets.runtime, spec=spec)
        return Step([self.namespace(self.targets.trainer), runtime], other_version(self.survey, systems.JOBSET))

    def tpu(self) -> Step:
        if systems.JOBSET not in self.found:
            return Step(obstacle=unproven("JobSet, which places the slices, is not installed", "Install JobSet."))
        if self.reach.opt_out(self.targets.tpu) is None:
            return Step(obstacle=_held_by_kueue("the namespace of the TPU probe"))
        return Step([self.namespace(self.targets.tpu)], other_version(self.survey, systems.JOBSET))

    def kueue(self) -> Step:
        """Drawn last, since it also lets the probes of the other systems through."""
        targets, flavor = self.targets, self.name("any-node")
        spaces = [targets.kueue, *([targets.queued_trainer] if not self.unqueued_trainer() else [])]
        objects = [
            *(self.namespace(name, queued=True) for name in spaces),
            kueue_api.RESOURCE_FLAVOR(flavor),
            *small_queue(targets.queue, spaces, flavor, probe_pods.QUOTA),
        ]
        if self.held:
            objects += small_queue(self.name("passage"), self.held, flavor, _PASSAGE_QUOTA, kueue.DEFAULT_QUEUE)
        return Step(objects, self.reach.obstacle(targets.kueue, targets.queue))

    def unqueued_trainer(self) -> Outcome | None:
        if systems.TRAINER in self.found and self.reach.takes_train_jobs:
            return None
        return skipped("Kueue's TrainJob integration is off")


def _held_by_kueue(where: str) -> Outcome:
    cause = f"Kueue holds every Job in {where}, since manageJobsWithoutQueueName is on"
    return unproven(cause, kueue.CHOOSE_BY_LABEL)


def lay_out(survey: Survey, bare: Cluster, run_id: str) -> Layout:
    drawing = _Drawing(survey, bare, run_id)
    steps = {"cluster": drawing.base(), **({"tpu": drawing.tpu()} if drawing.cluster.tpu_pools else {})}
    for group, draw in (
        ("volcano", drawing.volcano),
        ("yunikorn", drawing.yunikorn),
        ("slurm", drawing.slurm),
        ("trainer", drawing.trainer),
        ("kueue", drawing.kueue),
    ):
        if systems.SYSTEM_OF_GROUP[group] in drawing.found:
            obstacle = other_version(survey, systems.SYSTEM_OF_GROUP[group])
            step = Step(obstacle=obstacle) if obstacle else draw()
            steps[group] = Step(obstacle=step.obstacle) if step.obstacle else step
    return Layout(
        cluster=drawing.cluster,
        targets=drawing.targets,
        found=drawing.found,
        steps=_with_queues_beside_namespaces(steps, drawing.held),
        odd_pools={name: pool for name, pool in drawing.tpus.items() if isinstance(pool, Outcome)},
        unqueued_trainer=drawing.unqueued_trainer(),
        all_through_kueue=bool(drawing.held),
    )


def _with_queues_beside_namespaces(steps: Mapping[str, Step], held: Sequence[str]) -> dict[str, Step]:
    """A namespace in which Kueue holds every Job is made by Kueue's step, together with its LocalQueue."""

    def is_held(item: Manifest) -> bool:
        return NAMESPACE.describes(item) and item["metadata"]["name"] in held

    moved = [item for step in steps.values() for item in step.objects if is_held(item)]
    rest = {
        group: replace(step, objects=[item for item in step.objects if not is_held(item)])
        for group, step in steps.items()
    }
    if moved and not rest["kueue"].obstacle:
        made = {item["metadata"]["name"] for item in (*moved, *rest["kueue"].objects)}
        own = [item for item in rest["kueue"].objects if item["metadata"].get("namespace") in (None, *made)]
        rest["kueue"] = Step([*moved, *own])
    return rest
