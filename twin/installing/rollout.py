"""Take a plan's steps on a running control plane."""

from collections.abc import Callable, Sequence
from functools import partial
from itertools import groupby

from charts.plan import Plan
from charts.steps import Release, Step, WebhookWait
from twin.cluster import control_plane, kubelets, nodes
from twin.cluster.api import path_of
from twin.installing import helm
from twin.installing.releases import Releases
from twin.site import Program, Site
from twin.systems.catalog import installations
from twin.tools import Progress

CORE: dict[str, Callable[[Site], Program]] = {
    "etcd": control_plane.etcd,
    "kube-apiserver": control_plane.api_server,
    "kube-controller-manager": control_plane.controller_manager,
    "kube-scheduler": control_plane.scheduler,
    kubelets.KWOK.name: kubelets.kwok,
    kubelets.EXECUTOR: kubelets.executor,
}
"""The programs of every twin."""


class Rollout:
    """The same for a new twin and a running one: whatever is already as planned is left alone."""

    def __init__(self, site: Site, plan: Plan, progress: Progress) -> None:
        self._site = site
        self._plan = plan
        self._progress = progress
        self._releases = Releases(site)
        self._installations = {release.name: release for release in installations(plan)}

    def run(self) -> None:
        self._ensure("etcd")
        self._ensure("kube-apiserver")
        beside = (partial(self._ensure, name) for name in ("kube-scheduler", kubelets.KWOK.name, kubelets.EXECUTOR))
        self._site.together([self._take_steps, partial(nodes.sync, self._site.api, self._plan.cluster), *beside])
        self._ensure("kube-controller-manager")
        # Last, as on a real cluster: the queues' finalizers need their controller.
        for name, release in self._releases.planned.read().items():
            if name not in self._installations:
                self._progress(f"Removing {name}")
                self._releases.remove(release)
        self._site.together(partial(self._releases.settle, release) for release in self._installations.values())

    def _ensure(self, name: str) -> None:
        if name not in self._site.supervisor.processes():
            self._site.run(CORE[name](self._site))

    def _take_steps(self) -> None:
        for own, group in groupby(self._plan.steps, key=lambda step: isinstance(step, Release) and step.own):
            steps = list(group)
            if not own:
                self._take_upstream_steps(steps)
                continue
            for release in (step for step in steps if isinstance(step, Release)):
                self._progress(f"Installing {release.name}")
                helm.install(self._site, release)

    def _take_upstream_steps(self, steps: Sequence[Step]) -> None:
        """Once every CRD is there, no upstream controller needs another to start, so they start together."""
        releases = [step for step in steps if isinstance(step, Release)]
        here = [self._installations[release.name] for release in releases if release.name in self._installations]
        self._progress(f"Starting {', '.join(release.name for release in here) or 'the controllers'}")
        for namespace in {release.namespace for release in releases}:
            self._releases.ensure_namespace(namespace)
        if self._releases.define(here):
            # Its garbage collector would take up to 30 s to notice new kinds.
            self._site.supervisor.stop("kube-controller-manager")
        upgrades = (partial(self._releases.upgrade, release) for release in here)
        self._site.together([partial(self._ensure, "kube-controller-manager"), *upgrades])
        self._site.together(partial(self._wait, step) for step in steps if isinstance(step, WebhookWait))

    def _wait(self, step: WebhookWait) -> None:
        if programs := self._releases.program_names(self._installations.get(step.name)):
            path = path_of(step.kind, step.manifest["metadata"].get("namespace"))
            dry_run = partial(self._site.api.call, "POST", path, step.manifest, dryRun="All")
            self._site.wait(f"The webhook of {step.name}", dry_run, programs)
