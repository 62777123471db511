"""Find the way into a Slurm cluster that Slinky runs, whatever its names."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from charts import slurm
from clouds.kube.objects import dig, name_of
from fleet.shared.kinds import Manifest
from validation.audit.survey import Survey
from validation.engine.targets import SlurmAccess
from validation.result import Outcome, unproven

_PARTITION = re.compile(r"^\s*PartitionName=(\S+)(.*)", re.MULTILINE | re.IGNORECASE)
_CLOSED = re.compile(r"\bState=(DOWN|DRAIN|INACTIVE)\b", re.IGNORECASE)


@dataclass(frozen=True)
class Entrance:
    access: SlurmAccess
    token: Manifest


def rest_services(survey: Survey) -> list[Manifest]:
    declared = {_place(each) for each in survey.slinky[slurm.REST_API]}
    return [
        service
        for service in survey.slurm_services
        if (service["metadata"]["namespace"], name_of(service).removesuffix(slurm.REST_SUFFIX)) in declared
        or any(port["port"] == slurm.REST_PORT for port in dig(service, "spec", "ports") or ())
    ]


def is_running(survey: Survey) -> bool:
    return bool(survey.slinky[slurm.CONTROLLER] or rest_services(survey))


def entrance(survey: Survey, name: str) -> Entrance | Outcome:
    """To the first Slurm cluster that has a REST API. `name` is that of the Token and its Secret."""
    if not (services := rest_services(survey)):
        return unproven("Slurm has no slurmrestd Service, and the probe needs one", "Add a RestApi for the Controller.")
    service = services[0]
    home, release = service["metadata"]["namespace"], name_of(service).removesuffix(slurm.REST_SUFFIX)
    rest_api = next((each for each in survey.slinky[slurm.REST_API] if _place(each) == (home, release)), None)
    place = _controller_of(rest_api) if rest_api else (home, release)
    controller = next((each for each in survey.slinky[slurm.CONTROLLER] if _place(each) == place), None)
    node_sets = [each for each in survey.slinky[slurm.NODE_SET] if _controller_of(each) == place]

    # Before 1.1, Slinky had only the second name.
    keys = {field: key for field in ("jwtKeyRef", "jwtHs256KeyRef") if (key := dig(controller, "spec", field))}
    spec = {
        "username": slurm.USER,
        "lifetime": "15m",
        "refresh": False,
        "secretRef": {"name": name, "key": slurm.TOKEN_KEY},
        **(keys or {"jwtKeyRef": slurm.signing_key(release)}),
    }
    access = SlurmAccess(
        # The operator reads the signing key beside the Token, and writes the token's Secret there.
        namespace=place[0],
        host=f"{name_of(service)}.{home}",
        port=service["spec"]["ports"][0]["port"],
        token_secret=name,
        partition=_partition(dig(controller, "spec", "extraConf") or "", node_sets),
        planned=False,
    )
    return Entrance(access, slurm.TOKEN(name, place[0], spec=spec))


def _place(item: Manifest) -> tuple[str, str]:
    return item["metadata"]["namespace"], name_of(item)


def _controller_of(item: Manifest) -> tuple[str, str]:
    reference = dig(item, "spec", "controllerRef") or {}
    return reference.get("namespace") or item["metadata"]["namespace"], reference.get("name", "")


def _partition(config: str, node_sets: Sequence[Manifest]) -> str:
    """Muster's own if there is one, or else the default one, or else any."""
    listed = {name: rest for name, rest in _PARTITION.findall(config) if name.upper() != "DEFAULT"}
    for node_set in sorted(node_sets, key=lambda each: -(dig(each, "status", "slurmIdle") or 0)):
        if dig(node_set, "spec", "partition", "enabled"):
            name = (dig(node_set, "spec", "template", "spec", "hostname") or name_of(node_set)).strip("-")
            listed.setdefault(name, dig(node_set, "spec", "partition", "config") or "")
    return min(
        (name for name, rest in listed.items() if not _CLOSED.search(rest)),
        key=lambda name: (name != slurm.PROBE_PARTITION, "default=yes" not in listed[name].lower()),
        default=slurm.PROBE_PARTITION,
    )
