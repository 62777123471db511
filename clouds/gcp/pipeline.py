"""What a GitHub workflow needs to reach GKE."""

from collections.abc import Iterator

from clouds.github import Step, variable
from fleet.settings.context import Settings
from fleet.shared.programs import GKE_AUTH_PLUGIN

BUCKET_SCHEME: str | None = "gs"

_PROVIDER = "MUSTER_GCP_PROVIDER"
_ACCOUNT = "MUSTER_GCP_SERVICE_ACCOUNT"


def login_steps(settings: Settings) -> list[Step]:
    account = {"workload_identity_provider": variable(_PROVIDER), "service_account": variable(_ACCOUNT)}
    plugin = {"install_components": GKE_AUTH_PLUGIN}
    return [
        {"name": "Log in to Google Cloud", "uses": "google-github-actions/auth@v3", "with": account},
        {"name": "Install GKE's plugin", "uses": "google-github-actions/setup-gcloud@v3", "with": plugin},
    ]


def warnings(settings: Settings) -> Iterator[str]:
    """Yield nothing: any runner can reach the DNS endpoint, and IAM decides who gets in."""
    yield from ()
