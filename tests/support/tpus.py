"""A twin with many small TPU pools, and the training and the autoscaler that tests play on it."""

from contextlib import contextmanager
from dataclasses import replace

from charts import jobset, probe_pods
from charts.plan import build_plan
from clouds.kube.client import Kube, path_of
from clouds.kube.kubeconfig import endpoint_of
from fleet import names
from fleet.resolver.resolve import resolve
from fleet.shared import kinds
from fleet.shared.merge import merged
from tests.support.twins import eventually, only
from twin.cluster import nodes
from validation.catalog import select_probes
from validation.engine.runner import perform_run
from validation.engine.state import Run
from validation.options import Listener, Options
from validation.probes.jobs import only_on

# Each machine type, with one host and, where it can, with several.
SHAPES = {
    "v4-one": ("ct4p-hightpu-4t", "2x2x1"),
    "v4-two": ("ct4p-hightpu-4t", "2x2x2"),
    "v5e-1t": ("ct5lp-hightpu-1t", "1x1"),
    "v5e-one": ("ct5lp-hightpu-4t", "2x2"),
    "v5e-two": ("ct5lp-hightpu-4t", "2x4"),
    "v5e-8t": ("ct5lp-hightpu-8t", "2x4"),
    "v5p-one": ("ct5p-hightpu-4t", "2x2x1"),
    "v5p-block": ("ct5p-hightpu-4t", "4x4x4"),
    "v6e-1t": ("ct6e-standard-1t", "1x1"),
    "v6e-one": ("ct6e-standard-4t", "2x2"),
    "v6e-8t": ("ct6e-standard-8t", "2x4"),
    "v7-1t": ("tpu7x-standard-1t", "1x1x1"),
    "v7-one": ("tpu7x-standard-4t", "2x2x1"),
    "v7-four": ("tpu7x-standard-4t", "2x2x4"),
}
_V6E = {"zone": "us-east5-a", "machine_type": "ct6e-standard-4t", "topology": "2x4"}
CONTEXT = {
    **only("kueue", "kubeflow_trainer"),
    "node_pools": {
        "v6e": {**_V6E, "slices": 2},
        "flex": {**_V6E, "capacity": "flex-start"},
        "queued": {**_V6E, "capacity": "queued"},
        "l4": {"zone": "us-east5-a", "machine_type": "g2-standard-24", "max": 2},
        **{name: {**_V6E, "machine_type": machine, "topology": shape} for name, (machine, shape) in SHAPES.items()},
    },
}
TRAINING = "default"


def context_with(pool, settings=None, **validation):
    """The twin's config with one of its pools, so that a run leaves the others alone."""
    chosen = merged(CONTEXT["node_pools"][pool], settings or {})
    return {**CONTEXT, "node_pools": {pool: chosen}, "validation": validation}


def cluster_with(stage, pool, settings=None, **validation):
    return resolve(context_with(pool, settings, **validation), stage.config).clusters[0]


def listed(stage, kind, namespace=None, labels=""):
    return stage.twin.workspace.api.call("GET", path_of(kind, namespace), labelSelector=labels)["items"]


def probe_pods_of(stage):
    return listed(stage, kinds.POD, probe_pods.TPU_NAMESPACE)


def add_hosts(stage, pool, change=lambda node: None):
    """As the autoscaler does. The twin makes them Ready."""
    present = {node["metadata"]["name"] for node in listed(stage, kinds.NODE)}
    for node in nodes.planned_nodes(replace(stage.cluster, pools=(pool,))):
        if node["metadata"]["name"] not in present:
            change(node)
            stage.twin.workspace.api.create(node)


def remove_hosts(stage, label, value):
    for node in listed(stage, kinds.NODE, labels=f"{label}={value}"):
        stage.twin.workspace.api.delete(path_of(kinds.NODE, name=node["metadata"]["name"]))


@contextmanager
def scaled_to_zero(stage, name, node_pool=None):
    """The pool, or one of its slices. Gives the pool."""
    where = (names.GKE_NODE_POOL_LABEL, node_pool) if node_pool else (names.POOL_LABEL, name)
    remove_hosts(stage, *where)
    try:
        yield next(pool for pool in stage.cluster.pools if pool.name == name)
    finally:
        remove_hosts(stage, *where)
        nodes.sync(stage.twin.workspace.api, stage.cluster)


def plain_pod(name, limits, labels=None, **spec):
    container = {"name": "work", "image": "work", "resources": {"limits": limits}}
    return kinds.POD(name, TRAINING, labels=labels, spec={"containers": [container], **spec})


def on_hosts(*hosts):
    return only_on(names.HOSTNAME_LABEL, "In", hosts)


def training_jobset(name, *, slices=1, hosts=2, exclusive=True, **pod):
    container = {"name": "train", "image": "train", "command": ["sleep", "3600"]}
    spec = {
        "containers": [{**container, "resources": {"limits": {names.TPU_RESOURCE: "4"}}}],
        "nodeSelector": {names.POOL_LABEL: "v6e"},
        "tolerations": [{"key": names.TPU_RESOURCE, "operator": "Exists"}],
        **pod,
    }
    job = {"parallelism": hosts, "completions": hosts, "template": {"spec": spec}}
    annotations = {jobset.EXCLUSIVE_ANNOTATION: names.GKE_NODE_POOL_LABEL} if exclusive else {}
    jobs = [{"name": "workers", "replicas": slices, "template": {"spec": job}}]
    return jobset.JOBSET(name, TRAINING, annotations=annotations, spec={"replicatedJobs": jobs})


@contextmanager
def training(stage, manifest, *, ready):
    """Gives a function that lists its pods, once this many of its replicas are Ready."""
    api, name = stage.twin.workspace.api, manifest["metadata"]["name"]
    path = path_of(jobset.JOBSET, TRAINING, name)

    def pods():
        return listed(stage, kinds.POD, TRAINING, f"{jobset.NAME_LABEL}={name}")

    def counts():
        return [each["ready"] for each in api.get(path).get("status", {}).get("replicatedJobsStatus", ())]

    api.create(manifest)
    try:
        eventually(lambda: counts() == [ready] and pods())
        yield pods
    finally:
        api.delete(path)
        eventually(lambda: not pods())


async def run_alone(stage, cluster, *check_ids, deep=False):
    """Only these checks, and as if the twin were a real cluster."""
    async with Kube(endpoint_of(stage.validator_kubeconfig)) as kube:
        run = Run(kube, build_plan(cluster), Options(deep=deep), Listener())
        chosen = [probe for probe in select_probes(run) if probe.id in check_ids]
        return {check.id: check for check in await perform_run(run, chosen)}
