"""What the config knows of each cloud: its rules, and the labels and taints of its nodes."""

from typing import assert_never

from fleet.cloud import Cloud
from fleet.providers import aws, existing, gcp
from fleet.providers.provider import Provider


def provider_of(cloud: Cloud) -> Provider:
    match cloud:
        case Cloud.AWS:
            return aws.PROVIDER
        case Cloud.GCP:
            return gcp.PROVIDER
        case Cloud.EXISTING:
            return existing.PROVIDER
        case _:
            assert_never(cloud)
