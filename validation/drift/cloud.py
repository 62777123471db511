"""The cloud layer. It runs where the command does, with the caller's credentials, and every call blocks."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

from clouds.aws import names
from clouds.errors import Unreachable
from clouds.programs import refresh
from fleet.cloud import Cloud
from fleet.model import Cluster, Fleet
from fleet.names import CLOUD_PREFIX
from validation.drift.cloudformation import CLOUD, judge_stack
from validation.drift.findings import Finding, Rules
from validation.drift.refresh import judge_refresh
from validation.result import Check, passed, unproven

STACKS = "drift.stacks"

_REGIONS_AT_ONCE = 8
_ALWAYS_OPEN_REGION = "us-east-1"


class CloudLayer:
    def __init__(self, fleet: Fleet) -> None:
        self._fleet = fleet
        self._folder = fleet.path.parent
        self.stop = threading.Event()

    def was_never_created(self, cluster: Cluster) -> bool:
        """True only if the cloud says so. A cluster that was deleted behind its stack's back shows in `check`."""
        try:
            if cluster.cloud == Cloud.AWS:
                return self._aws_status(cluster) is None
            if cluster.cloud == Cloud.GCP:
                from clouds.gcp.access import is_absent

                return is_absent(cluster)
        except Unreachable:
            pass
        return False

    def check(self, cluster: Cluster, *, deployed: bool) -> Check:
        """`deployed` is false only for a cluster that is known not to be."""
        try:
            check = self._aws(cluster, deployed) if cluster.cloud == Cloud.AWS else self._pulumi(cluster)
        except Unreachable as error:
            return Check.of(CLOUD, unproven(error.cause, error.fix))
        if check:
            return check
        if deployed:
            fix = "Check that the credentials, and Pulumi's backend, are those that deployed it."
            return Check.of(CLOUD, unproven(f"there is no stack {cluster.cloud_name} to compare with", fix))
        return Check.of(CLOUD, passed(f"there is no stack {cluster.cloud_name} yet"))

    def check_strays(self, cluster: Cluster) -> Check:
        """Stacks that the config no longer declares."""
        searches = self._searches(cluster)
        findings: list[Finding] = []
        outcome = passed(f"the config declares every Muster stack that {' and '.join(searches)} can see")
        for search in searches.values():
            try:
                for each in search:
                    if isinstance(each, Unreachable):
                        outcome = unproven(each.cause, f"{each.fix} drift.aws_regions limits the search.")
                    else:
                        findings.append(each)
            except Unreachable as error:
                outcome = unproven(error.cause, error.fix)
        return Rules(cluster).check(STACKS, findings, outcome)

    def _searches(self, cluster: Cluster) -> dict[str, Iterator[Finding | Unreachable]]:
        """That of this cluster's tool, and that of a cloud which the config still names without any cluster."""
        settings, on_aws = cluster.settings, {each.cloud == Cloud.AWS for each in self._fleet.clusters}
        searches = {}
        if cluster.cloud == Cloud.AWS:
            searches["CloudFormation"] = self._aws_strays(cluster)
        elif True not in on_aws and (settings.aws.account or settings.drift.aws_regions):
            region = (settings.drift.aws_regions or [_ALWAYS_OPEN_REGION])[0]
            searches["CloudFormation"] = self._aws_strays(replace(cluster, region=region))
        if cluster.cloud != Cloud.AWS or (False not in on_aws and settings.gcp):
            searches["Pulumi"] = self._pulumi_strays()
        return searches

    def _aws_status(self, cluster: Cluster) -> str | None:
        from clouds.aws import access, drift

        access.check_account(cluster)
        return drift.stack_status(drift.cloudformation(cluster), names.cluster_stack(cluster))

    def _aws(self, cluster: Cluster, deployed: bool) -> Check | None:
        from clouds.aws import drift

        # The other stack holds only the hook's trigger.
        stack, status = names.cluster_stack(cluster), self._aws_status(cluster)
        if status is None:
            return None
        if status.endswith("_IN_PROGRESS"):
            raise Unreachable(f"the stack {stack} is {status}", "Let it finish, and run again.")
        detection = drift.detect(drift.cloudformation(cluster), stack, self.stop)
        return judge_stack(stack, cluster.region, detection, Rules(cluster), deployed=deployed)

    def _pulumi(self, cluster: Cluster) -> Check | None:
        stack = cluster.cloud_name
        if refresh.stack_sizes(self._folder, self.stop).get(stack, 0) == 0:
            return None
        return judge_refresh(stack, refresh.refresh_preview(self._folder, stack, self.stop), Rules(cluster))

    def _aws_strays(self, cluster: Cluster) -> Iterator[Finding | Unreachable]:
        from clouds.aws import access, drift

        def look(region: str) -> Finding | Unreachable | None:
            stack = names.cluster_stack(replace(cluster, name=f"{cluster.settings.project_name}-{region}"))
            try:
                status = (
                    None if self.stop.is_set() else drift.stack_status(drift.cloudformation(cluster, region), stack)
                )
            except Unreachable as error:
                return error
            fix = f"Put {region} back in deployment_regions.regional. To remove it, then run `muster destroy` for it."
            return Finding(f"Stack/{stack}", "", None, status, fix) if status else None

        access.check_account(cluster)
        declared = {each.region for each in self._fleet.clusters if each.cloud == Cloud.AWS}
        regions = cluster.settings.drift.aws_regions or drift.account_regions(cluster)
        with ThreadPoolExecutor(_REGIONS_AT_ONCE) as pool:
            yield from filter(None, pool.map(look, [region for region in regions if region not in declared]))

    def _pulumi_strays(self) -> Iterator[Finding | Unreachable]:
        declared = {cluster.cloud_name for cluster in self._fleet.clusters if cluster.cloud != Cloud.AWS}
        for name, size in refresh.stack_sizes(self._folder, self.stop).items():
            # A destroyed stack stays, empty.
            if name.startswith(CLOUD_PREFIX) and name not in declared and size != 0:
                fix = f"Put its cluster back in the config, or run: pulumi destroy --stack {name}"
                yield Finding(f"Stack/{name}", "", None, "present", fix)
