"""The clouds that a cluster can be in."""

from enum import StrEnum


class Cloud(StrEnum):
    AWS = "aws"
    GCP = "gcp"
    EXISTING = "existing"
