"""The provider of each cloud."""

from typing import assert_never

from clouds.aws.provider import Aws
from clouds.existing.provider import Existing
from clouds.gcp.provider import Gcp
from clouds.provider import CloudProvider
from fleet.cloud import Cloud


def provider_of(cloud: Cloud) -> CloudProvider:
    match cloud:
        case Cloud.AWS:
            return Aws()
        case Cloud.GCP:
            return Gcp()
        case Cloud.EXISTING:
            return Existing()
        case _:
            assert_never(cloud)
