"""Loopback ports and addresses that no other twin on this machine can take.

A claim is a socket with an abstract name. The kernel lets one process hold a name and frees it when that process ends.
"""

import errno
import random
import socket
from collections.abc import Iterable

LOOPBACK = "127.0.0.1"

# Below the range for outgoing connections, one of which could take the port of a program that is restarting.
_PORTS = range(15000, 29000)
_ATTEMPTS = 1000


def claim_port() -> tuple[int, socket.socket]:
    """A free port, and the socket to keep open for as long as it is needed."""
    port, claim = _claim_first(str(port) for port in random.sample(_PORTS, _ATTEMPTS) if _is_free(port))
    return int(port), claim


def claim_address() -> tuple[str, socket.socket]:
    """A loopback address for one pod, and the socket to keep open for as long as it is needed."""
    return _claim_first("127." + ".".join(str(random.randint(2, 254)) for _ in range(3)) for _ in range(_ATTEMPTS))


def _is_free(port: int) -> bool:
    with socket.socket() as trial:
        try:
            trial.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def _claim_first(candidates: Iterable[str]) -> tuple[str, socket.socket]:
    for candidate in candidates:
        claim = socket.socket(socket.AF_UNIX)
        try:
            claim.bind(f"\0muster-twin/{candidate}")
        except OSError:
            claim.close()
        else:
            return candidate, claim
    raise OSError(errno.EADDRINUSE, "no loopback port or address is free")
