"""Deploy or destroy one cluster, with whichever of CDK and Pulumi it belongs to."""

from collections.abc import Callable, Mapping, Sequence

from clouds.errors import Unreachable
from clouds.programs.cdk import Cdk
from clouds.programs.finding import Missing, find_program, require_config_name
from clouds.programs.pulumi import Pulumi
from clouds.programs.runner import Echo, ProgramFailed, Runner
from fleet.cloud import Cloud
from fleet.model import Cluster, Fleet
from fleet.shared.errors import UsageError
from fleet.shared.programs import GKE_AUTH_PLUGIN
from muster.views.terminal import progress
from validation.guards.announcement import heard_in
from validation.result import Verdict
from validation.tasks.hooks import EXPECTED_CONFIG

# Returns why the cluster must be left alone, or None.
Guard = Callable[[Fleet, Cluster], str | None]


def wrong_account(_: Fleet, cluster: Cluster) -> str | None:
    if cluster.cloud != Cloud.AWS:
        return None
    from clouds.aws.access import check_account

    try:
        check_account(cluster)
    except Unreachable as error:
        return f"{error.cause}. {error.fix}"
    return None


def hand_edits(fleet: Fleet, cluster: Cluster) -> str | None:
    from muster.workflows.drifting import field_conflicts

    return field_conflicts(fleet, cluster)


# Asked right before each cluster's deploy. An objection fails that cluster, and so stops the later waves.
BEFORE_DEPLOY: tuple[Guard, ...] = (wrong_account, hand_edits)


class Deployment:
    """Making one raises UsageError for whatever can be seen to be missing before any cluster is touched."""

    def __init__(self, fleet: Fleet, clusters: Sequence[Cluster], variables: Mapping[str, str] | None = None) -> None:
        self._fleet = fleet
        self._runner = Runner(fleet.path.parent, {**(variables or {}), EXPECTED_CONFIG: str(fleet.path.absolute())})
        self._heard: dict[str, tuple[Verdict, str]] = {}
        one_of_each = {cluster.cloud: cluster for cluster in clusters}
        try:
            require_config_name(fleet.path)
            self._programs: dict[Cloud, Cdk | Pulumi] = {
                cloud: (Cdk if cloud == Cloud.AWS else Pulumi)(fleet, self._runner) for cloud in one_of_each
            }
            if Cloud.GCP in one_of_each:
                # Pulumi would miss it only at the first release, when the cluster already costs money.
                find_program(GKE_AUTH_PLUGIN, fleet.path.parent)
        except Missing as error:
            raise UsageError(f"Nothing was touched: {error.cause}. {error.fix}") from None
        for cluster in one_of_each.values():
            if problem := wrong_account(fleet, cluster):
                raise UsageError(f"Nothing was touched: {problem}")

    def deploy(self, cluster: Cluster) -> str | None:
        return self._attempt(cluster, BEFORE_DEPLOY, self._programs[cluster.cloud].deploy)

    def destroy(self, cluster: Cluster, guards: Sequence[Guard]) -> str | None:
        return self._attempt(cluster, (wrong_account, *guards), self._programs[cluster.cloud].destroy)

    def validation_of(self, cluster: Cluster) -> tuple[Verdict, str]:
        """The verdict of a deploy that is done, and what there is to say about it."""
        gate = cluster.settings.validation.gate
        if gate == "off":
            return Verdict.UNPROVEN, "The gate is off."
        # Under `enforce`, a stack that is done has passed.
        unheard = (Verdict.PASSED, "") if gate == "enforce" else (Verdict.UNPROVEN, "The stack gave no verdict.")
        return self._heard.get(cluster.name, unheard)

    def interrupt(self) -> None:
        self._runner.interrupt()

    def _attempt(self, cluster: Cluster, guards: Sequence[Guard], act: Callable[[Cluster, Echo], None]) -> str | None:
        for guard in guards:
            if objection := guard(self._fleet, cluster):
                return objection
        try:
            act(cluster, lambda line: self._hear(cluster, line))
        except ProgramFailed as error:
            return str(error)
        return None

    def _hear(self, cluster: Cluster, line: str) -> None:
        progress(f"{cluster.name}: {line}")
        if heard := heard_in(line, cluster.name):
            self._heard[cluster.name] = heard
