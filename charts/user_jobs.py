"""The manifests that `validation.probes` lists: read them, and check them before anything is touched."""

import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from charts import volcano, yunikorn
from charts.jobset import JOBSET
from charts.kueue.api import QUEUE_LABEL
from charts.trainer.runtimes import TRAIN_JOB
from fleet import systems
from fleet.model import Cluster, Fleet
from fleet.rules.clusters import CLUSTER_SOURCES
from fleet.settings.context import Settings
from fleet.settings.validation import OwnProbe
from fleet.shared.errors import Mistake, UsageError, choices
from fleet.shared.kinds import JOB, Kind, Manifest
from fleet.shared.reading.files import parse_json, parse_yaml, read_text
from fleet.sites import by_name_or_region, sites_of

KINDS = (JOB, JOBSET, TRAIN_JOB, volcano.VOLCANO_JOB)
# A policy lets the validator create and delete nothing in a team's namespace but what has such a name.
NAME_PREFIX = "muster-own"

# It travels in a CloudFormation template, and in a request to a function.
_MAX_BYTES = 32 * 2**10
_SYSTEM_OF_KIND = {JOBSET: systems.JOBSET, TRAIN_JOB: systems.TRAINER, volcano.VOLCANO_JOB: systems.VOLCANO}
_SYSTEM_OF_SCHEDULER = {volcano.SCHEDULER_NAME: systems.VOLCANO, yunikorn.SCHEDULER_NAME: systems.YUNIKORN}


@dataclass(frozen=True)
class UserJob:
    settings: OwnProbe
    kind: Kind
    manifest: Manifest
    team: str

    @property
    def systems(self) -> list[str]:
        """Those that it goes through, the one that has most to say about it first."""
        named = (_SYSTEM_OF_SCHEDULER.get(each["spec"].get("schedulerName")) for each in pod_templates(self.manifest))
        queued = systems.KUEUE if QUEUE_LABEL in (self.manifest["metadata"].get("labels") or {}) else None
        own = _SYSTEM_OF_KIND.get(self.kind)
        return list(filter(None, [queued, *named, own] if self.kind == JOBSET else [own, queued, *named]))


def pod_templates(manifest: Manifest) -> list[Manifest]:
    """A TrainJob has none of its own: they are in its runtime."""
    spec = manifest["spec"]
    if JOB.describes(manifest):
        return [spec["template"]]
    if JOBSET.describes(manifest):
        return [job["template"]["spec"]["template"] for job in spec["replicatedJobs"]]
    return [task["template"] for task in spec["tasks"]] if volcano.VOLCANO_JOB.describes(manifest) else []


def user_jobs(cluster: Cluster) -> list[UserJob]:
    return [_load(probe, cluster.folder) for probe in _probes_for(cluster)]


def with_manifests(fleet: Fleet) -> Fleet:
    """The fleet with its files read. A cluster keeps only its own probes, so that equal ones can share a twin."""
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
    """The context with this cluster's manifests in it, for a place that does not have the files."""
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
    kind = next((kind for kind in KINDS if isinstance(manifest, dict) and kind.describes(manifest)), None)
    if kind is None or manifest is None:
        allowed = ", ".join(f"{kind.kind} ({kind.api_version})" for kind in KINDS)
        raise UsageError(f"{source} must have the apiVersion and kind of one of: {allowed}.")
    manifest = {**manifest, "metadata": manifest.get("metadata") or {}}
    _check_shape(manifest, source)
    return UserJob(probe, kind, manifest, probe.team or manifest["metadata"].get("namespace") or "")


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


def _check_shape(manifest: Manifest, source: object) -> None:
    """Only as far as Muster reads the manifest. The cluster checks the rest."""
    if len(json.dumps(manifest)) > _MAX_BYTES:
        raise UsageError(f"{source} is larger than the limit of {_MAX_BYTES // 2**10} KiB.")
    try:
        templates = pod_templates(manifest)
        metadata = [manifest["metadata"], *(template.get("metadata") or {} for template in templates)]
        marks = [each.get(field) or {} for each in metadata for field in ("labels", "annotations")]
        words = [manifest["metadata"].get("namespace") or "", *(value for each in marks for value in each.values())]
        words += (each["spec"].get("schedulerName") or "" for each in templates)
        if TRAIN_JOB.describes(manifest):
            whole = bool(manifest["spec"]["runtimeRef"]["name"])
        else:
            whole = bool(templates) and all(template["spec"]["containers"] for template in templates)
    except (AttributeError, KeyError, TypeError):
        whole = False
    if not whole:
        needed = "spec.runtimeRef.name" if TRAIN_JOB.describes(manifest) else "a pod template with containers"
        raise UsageError(f"{source} is not a whole {manifest['kind']}: it needs {needed}. Check its indentation.")
    for word in words:
        if not isinstance(word, str):
            raise UsageError(f"{source}: a label, annotation or name has the value {word!r}. Put it in quotes.")
    if any(volcano.GROUP_ANNOTATION in each for each in marks):
        fix = f"Use the annotation {volcano.GANG_SIZE_ANNOTATION}, or a Volcano Job."
        raise UsageError(f"{source} names a PodGroup, and a probe must not join other pods. {fix}")
