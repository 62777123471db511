"""Put live objects back as their releases installed them, and give their fields back to Helm.

Writing the right value is not enough. Its writer would own it, and Helm 4 refuses to change what another owns.
"""

from collections.abc import Awaitable, Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

from charts.record import Record
from clouds.kube.client import APPLY, ApiError, Kube, path_of
from clouds.kube.objects import is_leaving, name_of
from fleet.model import Cluster
from fleet.shared.kinds import CRD, NAMESPACE, SECRET, Kind, Manifest
from validation.drift import outside, ownership
from validation.drift.compare import Change
from validation.drift.declared import Declared
from validation.drift.findings import Finding, FindingKind, Repair, Rules
from validation.drift.live import UNREADABLE, Reader, or_error
from validation.drift.objects import DELETION, OBJECTS, Observed, observe
from validation.drift.ownership import REPAIR_MANAGER
from validation.drift.state import declared_in, find_record, read_releases
from validation.options import Options
from validation.result import Check, ClusterReport, Outcome, failed, passed, unproven

REPAIR = "drift.repair"

_MAX_ATTEMPTS = 5
# Restored first, since other objects live in these, or are of a kind that they define.
_FIRST = (NAMESPACE, CRD)


class _Step(NamedTuple):
    label: str
    is_secret: bool
    run: Callable[[], Awaitable[None]]


def repairable(report: ClusterReport, rules: Rules) -> list[Finding]:
    """Return the findings of a drift report that a repair would act on, each with its `repair` set."""
    findings = []
    for check in report.checks:
        for stored in check.details.get("findings", ()):
            finding = Finding.from_json(stored)
            if "repair" not in stored:
                finding = replace(finding, repair=_implied_repair(check.id, finding, rules))
            if finding.repair:
                findings.append(finding)
    return findings


def _implied_repair(check_id: str, finding: Finding, rules: Rules) -> Repair | None:
    """Work out the repair of a finding that has no `repair` key.

    A private cluster's drift is read by the function that was last deployed there, which may be older than that key.
    """
    # A note is either drift that a rule ignores, or a field that has the right value and the wrong manager.
    if finding.kind != FindingKind.DRIFT and rules.ignores(finding.object, finding.field):
        return None
    if check_id.startswith(f"{OBJECTS}."):
        return None if finding.field == DELETION else Repair.RESTORE
    is_stray = check_id in outside.STRAY_CHECKS.values()
    return Repair.DELETE if is_stray and finding.kind == FindingKind.DRIFT else None


async def repair(kube: Kube, cluster: Cluster, options: Options, *_: object) -> ClusterReport:
    """Restore or delete the objects in `options.approved`, and touch no others."""
    record = await find_record(kube, cluster)
    if not isinstance(record, Record):
        outcome = record or unproven("there is no deploy record to repair from", "Run `muster deploy`.")
        return ClusterReport(cluster.name, (Check.of(REPAIR, outcome),))
    rules, approved = Rules(cluster), set(options.approved)
    declared = [declared_in(state) for state in await read_releases(kube, record)]
    observed = await observe(Reader(kube), [item for items in declared if isinstance(items, list) for item in items])
    chosen = [each for each in observed if each.label in approved]
    chosen.sort(key=lambda each: each.kind not in _FIRST)

    steps = [
        _Step(stray.label, stray.kind == SECRET, partial(kube.delete, stray.kind, stray.live))
        for key in outside.STRAY_CHECKS
        for stray in await outside.find_strays(kube, record, key)
        if stray.label in approved
    ]
    for each in chosen:
        is_secret = SECRET.describes(each.declared.manifest)
        steps.append(_Step(each.label, is_secret, partial(_restore, kube, each.declared, rules)))
    done, problems = [], []
    for step in steps:
        if options.stop.is_set():
            problems.append(unproven(f"{step.label} was not restored: the run was stopped", "Run it again."))
        elif isinstance(error := await or_error(step.run()), UNREADABLE):
            problems.append(_refused(step, error))
        else:
            done.append(f"restored {step.label}")
    outcome = passed(*done, f"{len(done)} objects were restored")
    if problems:
        first, *rest = problems
        outcome = Outcome(first.verdict, first.cause, first.fix, (*(each.cause for each in rest), *done))
    return ClusterReport(cluster.name, (Check.of(REPAIR, outcome),))


def _refused(step: _Step, error: Exception) -> Outcome:
    status = error.status if isinstance(error, ApiError) else None
    # What the server says about a Secret can quote it.
    said = f"HTTP {status}" if status and step.is_secret else str(error)
    cause = f"{step.label} was not restored: {said}"
    if status == 422:
        return failed(cause, "If the field cannot be changed, delete the object and repair again.")
    if status == 403:
        return unproven(cause, "Run as a member of the group muster-repairer, or as an administrator.")
    return unproven(cause, "Remove the cause, and repair again.")


async def _restore(kube: Kube, declared: Declared, rules: Rules) -> None:
    """Restore one object, and retry on a conflict.

    Every write names the resource version that it was made from, so a change in between makes it start again.
    """
    for attempts_left in reversed(range(_MAX_ATTEMPTS)):
        (observed,) = await observe(Reader(kube), [declared])
        try:
            return await _restore_once(kube, observed, rules)
        except ApiError as error:
            if error.status != 409 or not attempts_left:
                raise
    return None


async def _restore_once(kube: Kube, observed: Observed, rules: Rules) -> None:
    kind, live, manifest = observed.kind, observed.live, observed.declared.manifest
    if isinstance(live, UNREADABLE):
        raise live
    if kind is None:
        raise ApiError(404, "NotFound", f"the cluster does not serve {manifest['kind']} in {manifest['apiVersion']}")
    if live and is_leaving(live):
        raise ApiError(410, "Gone", "it is being deleted, and can be made again once it is gone")
    deployer = ownership.deployer_of(live, server_side=observed.declared.release.server_side)
    if live is None:
        return await _create(kube, kind, manifest, deployer)

    write = partial(kube.request, path=path_of(kind, live["metadata"].get("namespace"), name_of(live)))
    as_repair, keep = {"fieldManager": REPAIR_MANAGER}, partial(rules.ignores, observed.label)
    if not ownership.entries_of(live):
        # Only an apply makes the server track the fields again.
        nothing = kind(name_of(live), live["metadata"].get("namespace"))
        live = await write("PATCH", params=as_repair, body=nothing, content_type=APPLY)
    live = await write("PUT", params=as_repair, body=observed.compared_with(live, keep).restored)

    # Whatever still looks added, the server has just put back, so it is a default.
    left = (
        each for each in observed.compared_with(live).differences if each.change in (Change.FOREIGN_OWNER, Change.ADDED)
    )
    field_sets = [field_set for each in left if not keep(each.field) for field_set in each.foreign]
    entries = ownership.transfer_to_deployer(live, field_sets, deployer)
    if entries != ownership.entries_of(live):
        await write("PUT", params=as_repair, body={**live, "metadata": {**live["metadata"], "managedFields": entries}})
    return None


async def _create(kube: Kube, kind: Kind, manifest: Manifest, deployer: ownership.Deployer) -> None:
    metadata = {key: value for key, value in manifest["metadata"].items() if kind.namespaced or key != "namespace"}
    body, namespace = {**manifest, "metadata": metadata}, metadata.get("namespace")
    params = {"fieldManager": deployer.name}
    if deployer.operation == "Apply":
        await kube.request(
            "PATCH", path_of(kind, namespace, name_of(body)), params=params, body=body, content_type=APPLY
        )
    else:
        await kube.request("POST", path_of(kind, namespace), params=params, body=body)
