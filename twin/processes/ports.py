"""Loopback ports and addresses that no other twin on this machine can take.

A reservation is a socket with an abstract name. The kernel lets one process hold a name, and frees it when that ends.
"""

import errno
import random
import socket
from collections.abc import Iterable

LOOPBACK = "127.0.0.1"

# Below the range for outgoing connections, one of which could take the port of a program that is restarting.
_PORTS = range(15000, 29000)
_ATTEMPTS = 1000


def reserve_port() -> tuple[int, socket.socket]:
    """Return a free port, and a socket that reserves it while it stays open."""
    port, reservation = _reserve_first(str(port) for port in random.sample(_PORTS, _ATTEMPTS) if _is_free(port))
    return int(port), reservation


def reserve_address() -> tuple[str, socket.socket]:
    """Return a loopback address for one pod, and a socket that reserves it while it stays open."""
    return _reserve_first("127." + ".".join(str(random.randint(2, 254)) for _ in range(3)) for _ in range(_ATTEMPTS))


def _is_free(port: int) -> bool:
    with socket.socket() as attempt:
        try:
            attempt.bind((LOOPBACK, port))
        except OSError:
            return False
    return True


def _reserve_first(candidates: Iterable[str]) -> tuple[str, socket.socket]:
    for candidate in candidates:
        reservation = socket.socket(socket.AF_UNIX)
        try:
            reservation.bind(f"\0muster-twin/{candidate}")
        except OSError:
            reservation.close()
        else:
            return candidate, reservation
    raise OSError(errno.EADDRINUSE, "no loopback port or address is free")
