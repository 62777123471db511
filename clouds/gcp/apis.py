"""What every call to Google Cloud has in common."""

import logging
import os
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")

_log = logging.getLogger(__name__)

CLOUD_PLATFORM_SCOPE = "https://www.googleapis.com/auth/cloud-platform"
TIMEOUT_SECONDS = 30
LOG_IN = "Run `gcloud auth application-default login`, or set GOOGLE_APPLICATION_CREDENTIALS."
TRY_AGAIN = "Check the network, and try again."


def api_variable(api: str) -> str:
    """The name of gcloud's variable that gives an API another address, such as a Private Service Connect endpoint."""
    return f"CLOUDSDK_API_ENDPOINT_OVERRIDES_{api.upper()}"


def address_of(api: str) -> str:
    return os.environ.get(api_variable(api), "").rstrip("/") or f"https://{api}.googleapis.com"


def logged(operation: str, request: Callable[[], T]) -> T:
    """Make one request and log how it ended. An error is logged by its type alone, since its text can quote a token."""
    began = time.monotonic()
    try:
        reply = request()
    except Exception as error:
        _log.debug("Google %s: %s in %.2f s", operation, type(error).__name__, time.monotonic() - began)
        raise
    _log.debug("Google %s: %s in %.2f s", operation, getattr(reply, "status_code", "OK"), time.monotonic() - began)
    return reply
