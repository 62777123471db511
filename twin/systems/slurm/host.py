"""Whether this machine can run Slurm's daemons on loopback, and how."""

import ipaddress
import os
import pwd
import shutil
import socket
import subprocess
from pathlib import Path

PACKAGES = "slurmctld slurmd slurmrestd slurm-wlm-jwt-plugin slurm-client munge"
_PROGRAMS = ("munged", "slurmctld", "slurmd", "slurmstepd", "slurmrestd", "scontrol")
_RENAME_HOST = ("sh", "-c", 'hostname localhost && exec "$@"', "sh")


def find(program: str) -> str | None:
    # The daemons lie outside an ordinary user's PATH.
    return shutil.which(program, path=os.pathsep.join([os.environ.get("PATH", ""), "/usr/sbin", "/usr/local/sbin"]))


def local_user() -> str:
    """Return the user whom the daemons and their jobs run as. Without root, slurmd can become nobody else."""
    try:
        return pwd.getpwuid(os.getuid()).pw_name
    except KeyError:
        return ""


def obstacle() -> str | None:
    """Return what to do to make Slurm run here, or None if it can."""
    if not all(map(find, _PROGRAMS)) or "jwt" not in _plugins("auth"):
        return f"sudo apt-get install --no-install-recommends {PACKAGES}"
    if not local_user():
        return f"Slurm needs a name for user {os.getuid()}: add one to /etc/passwd"
    if launcher() is None:
        return (
            f'Slurm listens on the address of the host name: add "127.0.1.1 {socket.gethostname()}" to /etc/hosts, '
            "in place of any other line with that name"
        )
    return None


def launcher() -> list[str] | None:
    """Return what to put before a daemon's command so that it binds loopback, or None if nothing will.

    Slurm binds either every address or that of the host name. Where that is not loopback, it gets a name of its own.
    """
    if _host_name_is_loopback():
        return []
    rights = [] if os.getuid() == 0 else ["--user", "--map-current-user", "--keep-caps"]
    prefix = ["unshare", *rights, "--uts", *_RENAME_HOST]
    try:
        works = subprocess.run([*prefix, "true"], capture_output=True, timeout=30).returncode == 0
    except (OSError, subprocess.TimeoutExpired):
        works = False
    return prefix if works else None


def _host_name_is_loopback() -> bool:
    try:
        answers = socket.getaddrinfo(socket.gethostname(), None, socket.AF_INET)
    except OSError:
        return False
    return all(ipaddress.ip_address(answer[4][0]).is_loopback for answer in answers)


def host_address() -> str:
    """Return the loopback address that the daemons bind."""
    return socket.gethostbyname(socket.gethostname() if _host_name_is_loopback() else "localhost")


def rest_plugins() -> list[str]:
    """Return slurmrestd's API plugins, less those that need an accounting database and would end it."""
    return [name for name in _plugins("openapi") if "db" not in name]


def _plugins(kind: str) -> list[str]:
    prefix = Path(find("slurmctld") or "").resolve().parent.parent
    files = (file for folder in ("slurm*", "*/slurm*") for file in prefix.glob(f"lib*/{folder}/{kind}_*.so"))
    return sorted({file.stem.removeprefix(f"{kind}_").replace("_", ".") for file in files})
