"""What a GitHub workflow needs to reach an existing cluster."""

from collections.abc import Iterator

from clouds.github import Step
from fleet.settings.context import Settings

BUCKET_SCHEME: str | None = None


def login_steps(settings: Settings) -> list[Step]:
    """No step: the kubeconfig logs in, and `pipeline.also_log_in` names any cloud that its exec plugin needs."""
    return []


def warnings(settings: Settings) -> Iterator[str]:
    for name, existing in settings.existing_clusters.items():
        if not settings.pipeline.runner and existing.kubeconfig is None:
            yield (
                f"GitHub's runners have no kubeconfig for {name}. "
                f"Set pipeline.runner to one that has, or existing_clusters.{name}.kubeconfig."
            )
