"""Read what a cluster has installed. Nothing here writes."""

import asyncio
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from charts import jobset, probe_pods, slurm, volcano, yunikorn
from charts.kueue import api as kueue
from charts.trainer.runtimes import TRAIN_JOB
from clouds.kube.client import Kube
from clouds.kube.objects import dig, name_of
from fleet import systems
from fleet.shared import kinds
from fleet.shared.kinds import Kind, Manifest

# The kind whose API the probes of each system speak.
APIS = {
    systems.KUEUE: kueue.WORKLOAD,
    systems.VOLCANO: volcano.POD_GROUP,
    systems.SLURM: slurm.TOKEN,
    systems.TRAINER: TRAIN_JOB,
    systems.JOBSET: jobset.JOBSET,
}
# A word in the names of each system's images. A mirror changes only what comes before it.
_IMAGES = {
    systems.KUEUE: "kueue",
    systems.VOLCANO: "vc-scheduler",
    systems.YUNIKORN: "yunikorn",
    systems.SLURM: "slurm-operator",
    systems.TRAINER: "trainer-controller-manager",
    systems.JOBSET: "jobset",
}
_MUSTERS_NAMESPACES = (probe_pods.PLAIN_NAMESPACE, probe_pods.TPU_NAMESPACE, yunikorn.PROBE_NAMESPACE)


@dataclass(frozen=True)
class Survey:
    # The versions that are served of each API group.
    apis: Mapping[str, Sequence[str]]
    # For each system, its Deployments as namespace/name.
    controllers: Mapping[str, Sequence[str]]
    # The single hooks of all mutating configurations.
    webhooks: Sequence[Manifest]
    nodes: Sequence[Manifest]
    # Those of a deploy's probe namespaces that exist, by name.
    namespaces: Mapping[str, Manifest]
    # The text of Kueue's Configuration, if it could be found.
    kueue_config: str
    yunikorn_configs: Sequence[Manifest]
    slurm_services: Sequence[Manifest]
    slinky: Mapping[Kind, Sequence[Manifest]]

    def has(self, system: str) -> bool:
        return APIS[system].group in self.apis

    def speaks(self, system: str) -> bool:
        return APIS[system].api_version in self.apis.get(APIS[system].group, ())


def hooks_of(webhooks: Sequence[Manifest], owner: str, kind: Kind) -> list[Manifest]:
    """The hooks for a kind whose name or address has the word `owner`."""
    return [
        hook
        for hook in webhooks
        if any(
            owner in str(word)
            for word in (hook["name"], hook["configuration"], dig(hook, "clientConfig", "service", "name"))
        )
        and any(
            kind.group in rule.get("apiGroups", ()) and kind.plural in rule.get("resources", ())
            for rule in hook.get("rules") or ()
        )
    ]


async def survey(kube: Kube) -> Survey:
    # On its own first, so that a cluster out of reach gives one error.
    discovery = await kube.request("GET", "/apis")
    configurations = await kube.list(kinds.MUTATING_WEBHOOKS)
    nodes, controllers = await asyncio.gather(_nodes(kube), _controllers(kube))
    namespaces = await asyncio.gather(*(kube.get(kinds.NAMESPACE, name) for name in _MUSTERS_NAMESPACES))
    overrides, defaults = await asyncio.gather(
        kube.list(kinds.CONFIG_MAP, fields=f"metadata.name={yunikorn.OVERRIDE_CONFIG_MAP}"),
        kube.list(kinds.CONFIG_MAP, fields=f"metadata.name={yunikorn.DEFAULTS_CONFIG_MAP}"),
    )
    apis = {group["name"]: [each["groupVersion"] for each in group["versions"]] for group in discovery["groups"]}
    webhooks = [
        {**hook, "configuration": name_of(each)} for each in configurations for hook in each.get("webhooks") or ()
    ]
    has_slinky = slurm.TOKEN.group in apis
    return Survey(
        apis=apis,
        controllers=controllers,
        webhooks=webhooks,
        nodes=nodes,
        namespaces={name_of(each): each for each in namespaces if each},
        kueue_config=await _kueue_config(kube, webhooks, controllers[systems.KUEUE]),
        yunikorn_configs=[*overrides, *defaults],
        slurm_services=[
            service
            for service in (await kube.list(kinds.SERVICE) if has_slinky else ())
            if name_of(service).endswith(slurm.REST_SUFFIX)
        ],
        slinky={
            kind: await kube.list_if_served(kind) if has_slinky else []
            for kind in (slurm.CONTROLLER, slurm.NODE_SET, slurm.REST_API)
        },
    )


async def _nodes(kube: Kube) -> list[Manifest]:
    """Only what is read of them, since a large cluster's nodes are bulky."""
    return [
        {
            "metadata": {key: node["metadata"].get(key) for key in ("name", "labels", "deletionTimestamp")},
            "spec": node.get("spec"),
            "status": {key: dig(node, "status", key) for key in ("conditions", "allocatable")},
        }
        async for page in kube.pages(kinds.NODE)
        for node in page["items"]
    ]


async def _controllers(kube: Kube) -> dict[str, list[str]]:
    found: dict[str, list[str]] = {system: [] for system in _IMAGES}
    async for page in kube.pages(kinds.DEPLOYMENT):
        for item in page["items"]:
            images = {
                container.get("image", "").rpartition("/")[2].partition("@")[0].partition(":")[0]
                for container in item["spec"]["template"]["spec"]["containers"]
            }
            for system, image in _IMAGES.items():
                if image in images:
                    found[system].append(f"{item['metadata']['namespace']}/{name_of(item)}")
    return found


async def _kueue_config(kube: Kube, webhooks: Sequence[Manifest], controllers: Sequence[str]) -> str:
    homes = [dig(hook, "clientConfig", "service", "namespace") for hook in hooks_of(webhooks, "kueue", kinds.JOB)]
    for namespace in dict.fromkeys(filter(None, [*homes, *(each.partition("/")[0] for each in controllers)])):
        for item in await kube.list(kinds.CONFIG_MAP, namespace):
            for text in (item.get("data") or {}).values():
                if f"config.{kueue.WORKLOAD.group}/" in text:
                    return str(text)
    return ""
