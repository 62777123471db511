"""The machines that a twin runs on. This imports nothing that another machine would lack."""

import platform

from fleet.shared.errors import UsageError

_ELSEWHERE = "Use a virtual machine, container or WSL 2 with Debian or Ubuntu on x86-64."


def description() -> str:
    return f"{platform.system()} on {platform.machine()}"


def unsupported() -> tuple[str, str] | None:
    """Return why no twin can run here, and what to do."""
    if (platform.system(), platform.machine()) != ("Linux", "x86_64"):
        return f"the twin runs only on Linux on x86_64, and this is {description()}", _ELSEWHERE
    if platform.libc_ver()[0] != "glibc":
        return "the twin's programs need glibc, and this Linux has another C library", _ELSEWHERE
    return None


def require_supported() -> None:
    if obstacle := unsupported():
        cause, fix = obstacle
        raise UsageError(f"Nothing was fetched: {cause}. {fix}")
