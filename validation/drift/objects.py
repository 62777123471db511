"""The layer of live objects: each is compared with the manifest that its release installed."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace

from clouds.kube.objects import is_leaving, name_of
from fleet.model import Cluster
from fleet.shared.kinds import CRD, SECRET, Kind, Manifest
from validation.drift import ownership
from validation.drift.compare import Change, Comparison, Difference, compare
from validation.drift.declared import Declared
from validation.drift.findings import Finding, FindingKind, Repair, Rules, object_label, repair_command
from validation.drift.live import UNREADABLE, Reader, Unreadable, or_error, read_failure
from validation.reports.redaction import HIDDEN
from validation.result import Check, passed

# The id of each release's check starts with this.
OBJECTS = "drift.objects"

OWNERSHIP = "metadata.managedFields"
DELETION = "metadata.deletionTimestamp"

# A CRD of another version can differ in thousands.
_MOST_OF_A_CRD = 5


@dataclass(frozen=True)
class Observed:
    """A declared object, its live counterpart, and the differences between them."""

    declared: Declared
    # None if the cluster does not serve it.
    kind: Kind | None
    live: Manifest | Unreadable | None
    schema: Manifest | None = None
    differences: Sequence[Difference] = ()

    @property
    def label(self) -> str:
        manifest = self.declared.manifest
        namespace = manifest["metadata"].get("namespace") if self.kind and self.kind.namespaced else None
        return object_label(manifest["kind"], namespace, name_of(manifest))

    def compared_with(self, live: Manifest, keep: Callable[[str], bool] = lambda _: False) -> Comparison:
        manifest = self.declared.manifest
        if self.kind != SECRET:
            return compare(manifest, live, self.schema, keep)
        # A Secret, or a key of one, that a chart leaves empty is for a controller to fill.
        given, data = {key: value for key, value in manifest["data"].items() if value}, live.get("data") or {}
        filled = {key: data[key] for key in data.keys() - given.keys() if key in manifest["data"] or not given}
        rest = {key: value for key, value in data.items() if key not in filled}
        comparison = compare({**manifest, "data": given}, {**live, "data": rest}, None, keep)
        comparison.restored["data"] = {**comparison.restored.get("data", {}), **filled}
        return comparison


async def observe(reader: Reader, declared: Sequence[Declared]) -> list[Observed]:
    """Fetch the live object of each declared one, and compare the two."""
    found = await reader.fetch([each.manifest for each in declared])
    return [
        await _compared(reader, Observed(each, reader.kind_of(each.manifest), live))
        for each, live in zip(declared, found, strict=True)
    ]


def check_objects(check_id: str, observed: Sequence[Observed], cluster: Cluster, rules: Rules) -> Check:
    outcome = passed(f"{len(observed)} objects are as the release installed them")
    errors = [(each.label, each.live) for each in observed if isinstance(each.live, UNREADABLE)]
    if errors:
        label, error = errors[0]
        outcome = read_failure(label + (f" and {len(errors) - 1} more" if errors[1:] else ""), error)
    fix = repair_command(cluster)
    return rules.check(check_id, (finding for each in observed for finding in findings_on(each, fix, rules)), outcome)


def findings_on(observed: Observed, fix: str, rules: Rules) -> Iterator[Finding]:
    """Yield an object's drift or, if it has none, a note on a field that another manager has taken from Helm."""
    live = observed.live
    if live is None:
        yield Finding(observed.label, "", "present", None, fix, repair=Repair.RESTORE)
    if not isinstance(live, dict):
        return
    if is_leaving(live):
        since = live["metadata"]["deletionTimestamp"]
        fix_later = f"Wait until it is gone, then run: {fix}"
        yield Finding(observed.label, DELETION, None, since, fix_later, changed_at=since)
    if not ownership.entries_of(live):
        # Without them, a field that was added cannot be told from a default.
        yield Finding(observed.label, OWNERSHIP, "present", None, fix, repair=Repair.RESTORE)

    changes = [each for each in observed.differences if each.change != Change.FOREIGN_OWNER]
    if observed.kind == CRD:
        changes = sorted(changes, key=lambda each: rules.ignores(observed.label, each.field))[:_MOST_OF_A_CRD]
    yield from (finding_of(observed, each, fix) for each in changes)
    taken_over = [each for each in observed.differences if each.change == Change.FOREIGN_OWNER and each.is_atomic]
    taken_over = [each for each in taken_over if not rules.ignores(observed.label, each.field)]
    if taken_over and not changes and observed.declared.release.server_side and not observed.declared.unmanaged:
        note = finding_of(observed, taken_over[0], fix)
        yield replace(note, kind=FindingKind.NOTE, expected="owned by Helm", live=f"owned by {note.changed_by}")


def finding_of(observed: Observed, difference: Difference, fix: str) -> Finding:
    """Turn a difference into a finding that names its likely author and shows nothing of a Secret."""
    values = [difference.expected, difference.live]
    # Some tools keep a copy of the whole object in an annotation.
    if observed.kind == SECRET and difference.keys[:2] != ("metadata", "labels"):
        values = [None if value is None else HIDDEN for value in values]
    author = ownership.latest(field_set.entry for field_set in difference.field_sets)
    expected, live = values
    manager, time = author.get("manager"), author.get("time")
    return Finding(observed.label, difference.field, expected, live, fix, manager, time, repair=Repair.RESTORE)


async def _compared(reader: Reader, observed: Observed) -> Observed:
    """Fill in the differences. The schema is fetched only if a field that looks added may be a default."""
    live = observed.live
    if not isinstance(live, dict) or observed.kind is None:
        return observed
    differences = observed.compared_with(live).differences
    if any(each.change == Change.ADDED for each in differences):
        schema = await or_error(reader.schema(observed.kind))
        if isinstance(schema, UNREADABLE):
            return replace(observed, live=schema)
        observed = replace(observed, schema=schema)
        differences = observed.compared_with(live).differences
    return replace(observed, differences=differences)
