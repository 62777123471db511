"""The manifests that `validation.probes` lists: read them, and check them before anything is touched."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Any

from charts.catalog import BY_KEY, SCHEDULERS
from charts.system import JobKind
from fleet.model import Cluster, Fleet
from fleet.rules.clusters import CLUSTER_SOURCES
from fleet.settings.context import Settings
from fleet.settings.validation import OwnProbe
from fleet.shared.errors import Mistake, UsageError, choices
from fleet.shared.kinds import JOB, Kind, Manifest
from fleet.shared.reading.files import parse_json, parse_yaml, read_text
from fleet.sites import by_name_or_region, sites_of

_PLAIN_JOB = JobKind(
    kind=JOB,
    pod_templates=lambda job: [job["spec"]["template"]],
    # The policies have a case of their own for it, since its template can change.
    pod_templates_cel=None,
    template_reference=None,
    leads=False,
)
_JOB_KINDS = {job.kind: job for job in (_PLAIN_JOB, *(job for system in BY_KEY.values() for job in system.job_kinds))}
KINDS = tuple(_JOB_KINDS)
# A policy lets the validator create and delete nothing in a team's namespace but what has such a name.
NAME_PREFIX = "muster-own"

# It travels in a CloudFormation template, and in a request to a function.
_MAX_BYTES = 32 * 2**10
_SYSTEM_OF_KIND = {job.kind: key for key, system in BY_KEY.items() for job in system.job_kinds}
_SYSTEM_OF_SCHEDULER = {system.scheduler_name: key for key, system in BY_KEY.items() if system.scheduler_name}


@dataclass(frozen=True)
class UserJob:
    settings: OwnProbe
    kind: Kind
    manifest: Manifest
    team: str

    @property
    def systems(self) -> list[str]:
        """The keys of the systems that the job goes through, first the one that has most to say about it."""
        labels = self.manifest["metadata"].get("labels") or {}
        queued = [key for key, each in SCHEDULERS.items() if each.queue_label and each.queue_label in labels]
        named = (_SYSTEM_OF_SCHEDULER.get(each["spec"].get("schedulerName")) for each in pod_templates(self.manifest))
        own = _SYSTEM_OF_KIND.get(self.kind)
        return list(filter(None, [own, *queued, *named] if _JOB_KINDS[self.kind].leads else [*queued, *named, own]))


def pod_templates(manifest: Manifest) -> list[Manifest]:
    """Return a job's own pod templates. A kind that takes them from a runtime has none."""
    job_kind = _job_kind_of(manifest)
    return job_kind.pod_templates(manifest) if job_kind else []


def _job_kind_of(manifest: Manifest) -> JobKind | None:
    return next((job for kind, job in _JOB_KINDS.items() if kind.describes(manifest)), None)


def user_jobs(cluster: Cluster) -> list[UserJob]:
    return [_load(probe, cluster.folder) for probe in _probes_for(cluster)]


def with_manifests(fleet: Fleet) -> Fleet:
    """Return the fleet with its probes' files read.

    A cluster keeps only its own probes, so that equal clusters can share a twin.
    """
    if not fleet.settings.validation.probes:
        return fleet
    read = {
        probe.name: probe.model_copy(update={"file": None, "manifest": _load(probe, fleet.path.parent).manifest})
        for probe in fleet.settings.validation.probes
    }

    def keeping(probes: list[OwnProbe]) -> Settings:
        validation = fleet.settings.validation.model_copy(update={"probes": [read[probe.name] for probe in probes]})
        return fleet.settings.model_copy(update={"validation": validation})

    clusters = tuple(replace(cluster, settings=keeping(_probes_for(cluster))) for cluster in fleet.clusters)
    return replace(fleet, settings=keeping(fleet.settings.validation.probes), clusters=clusters)


def portable_context(fleet: Fleet, cluster: Cluster) -> dict[str, Any]:
    """Return the context with this cluster's manifests in it, for a place that does not have the files."""
    if not fleet.settings.validation.probes:
        return dict(fleet.context)
    probes = [
        {**job.settings.model_dump(exclude={"file"}, exclude_none=True), "manifest": job.manifest}
        for job in user_jobs(cluster)
    ]
    return {**fleet.context, "validation": {**fleet.context["validation"], "probes": probes}}


def user_job_rules(cluster: Cluster) -> Iterator[Mistake]:
    probes = cluster.settings.validation.probes
    known = by_name_or_region(sites_of(cluster.settings) if probes else ())
    for index, probe in enumerate(probes):
        path = f"validation.probes[{index}]"
        if any(earlier.name == probe.name for earlier in probes[:index]):
            yield Mistake(f"{path}.name", "is given twice; each probe needs a name of its own", probe.name)
        for name in sorted(set(probe.clusters or ()) - known.keys()):
            yield Mistake(f"{path}.clusters", f"no such cluster; {choices(name, known)}", name, CLUSTER_SOURCES)
        try:
            job = _load(probe, cluster.folder)
        except UsageError as error:
            yield Mistake(path, str(error))
            continue
        if probe in _probes_for(cluster):
            yield from _fit(job, cluster, path)


def _fit(job: UserJob, cluster: Cluster, path: str) -> Iterator[Mistake]:
    if job.team not in cluster.settings.teams:
        problem = f"the job's namespace must be a team's; set team; {choices(job.team, cluster.settings.teams)}"
        yield Mistake(f"{path}.team", problem, job.team, depends_on=("teams",))
    for key in job.systems:
        if not cluster.enabled(key):
            yield Mistake(path, f"the job needs {key}, which is off in {cluster.name}; turn it on, or set clusters")


def _probes_for(cluster: Cluster) -> list[OwnProbe]:
    return [
        probe
        for probe in cluster.settings.validation.probes
        if probe.clusters is None or {cluster.name, cluster.region} & set(probe.clusters)
    ]


def _load(probe: OwnProbe, folder: Path) -> UserJob:
    source = folder / probe.file if probe.file else "the manifest"
    manifest = _read(source) if isinstance(source, Path) else probe.manifest
    job_kind = _job_kind_of(manifest) if isinstance(manifest, dict) else None
    if job_kind is None or manifest is None:
        allowed = ", ".join(f"{kind.kind} ({kind.api_version})" for kind in KINDS)
        raise UsageError(f"{source} must have the apiVersion and kind of one of: {allowed}.")
    manifest = {**manifest, "metadata": manifest.get("metadata") or {}}
    _check_shape(manifest, job_kind, source)
    return UserJob(probe, job_kind.kind, manifest, probe.team or manifest["metadata"].get("namespace") or "")


def _read(path: Path) -> Any:
    text = read_text(path)
    is_json = path.suffix.lower() == ".json"
    documents: Any = [parse_json(text, path)] if is_json else parse_yaml(text, path, unique_keys=True)
    # As `kubectl get -o yaml` writes it.
    if len(documents) == 1 and isinstance(documents[0], dict) and documents[0].get("kind") == "List":
        documents = documents[0].get("items")
    if not isinstance(documents, list) or len(documents) != 1:
        raise UsageError(f"{path} must hold exactly one object. Give each job a file of its own.")
    try:
        # YAML has sets, bytes and keys that are not strings, and JSON does not.
        return json.loads(json.dumps(documents[0], allow_nan=False))
    except (TypeError, ValueError):
        raise UsageError(f"{path} holds a value that Kubernetes cannot take. Put it in quotes.") from None


def _check_shape(manifest: Manifest, job_kind: JobKind, source: object) -> None:
    """Check the parts of the manifest that Muster reads. The cluster checks the rest."""
    if len(json.dumps(manifest)) > _MAX_BYTES:
        raise UsageError(f"{source} is larger than the limit of {_MAX_BYTES // 2**10} KiB.")
    try:
        templates = job_kind.pod_templates(manifest)
        metadata = [manifest["metadata"], *(template.get("metadata") or {} for template in templates)]
        marks = [each.get(field) or {} for each in metadata for field in ("labels", "annotations")]
        words = [manifest["metadata"].get("namespace") or "", *(value for each in marks for value in each.values())]
        words += (each["spec"].get("schedulerName") or "" for each in templates)
        if job_kind.template_reference:
            whole = bool(reduce(getitem, job_kind.template_reference.split("."), manifest))
        else:
            whole = bool(templates) and all(template["spec"]["containers"] for template in templates)
    except (AttributeError, KeyError, TypeError):
        whole = False
    if not whole:
        needed = job_kind.template_reference or "a pod template with containers"
        raise UsageError(f"{source} is not a whole {manifest['kind']}: it needs {needed}. Check its indentation.")
    for word in words:
        if not isinstance(word, str):
            raise UsageError(f"{source}: a label, annotation or name has the value {word!r}. Put it in quotes.")
    for system in BY_KEY.values():
        for mark, problem in system.config.refused_in_probes.items():
            if any(mark in each for each in marks):
                raise UsageError(f"{source} {problem}")
