"""How large and how deep any input may be. The limits are far above real use, and keep a bad file from hanging."""

import zlib
from itertools import chain
from typing import Any

from fleet.shared.errors import UsageError

MAX_BYTES = 32 * 2**20
MAX_DEPTH = 100
MAX_VALUES = 2_000_000
MAX_UNPACKED_BYTES = 64 * 2**20

_CONTAINERS = frozenset((dict, list))


class OverLimit(UsageError):
    """The input may be valid, but is too large or too deep."""


def too_deep(source: object) -> OverLimit:
    return OverLimit(f"{source} is nested deeper than the limit of {MAX_DEPTH} levels.")


def too_many_values(source: object) -> OverLimit:
    return OverLimit(f"{source} holds more than the limit of {MAX_VALUES:,} values, aliases included.")


def too_large(source: object) -> OverLimit:
    return OverLimit(f"{source} is larger than the limit of {MAX_BYTES // 2**20} MiB.")


def check_size(value: Any, source: object) -> None:
    """Refuse parsed data that is too deep, or has too many values."""
    level, count = [value], 0
    for _ in range(MAX_DEPTH):
        containers = [item.values() if isinstance(item, dict) else item for item in level if type(item) in _CONTAINERS]
        if not containers:
            return
        count += sum(map(len, containers))
        if count > MAX_VALUES:
            raise too_many_values(source)
        level = list(chain.from_iterable(containers))
    raise too_deep(source)


def unpack(packed: bytes, source: object) -> bytes:
    """Undo gzip or zlib. Raises zlib.error for anything else."""
    data = zlib.decompressobj(32 + zlib.MAX_WBITS).decompress(packed, MAX_UNPACKED_BYTES + 1)
    if len(data) > MAX_UNPACKED_BYTES:
        raise OverLimit(f"{source} unpacks to more than the limit of {MAX_UNPACKED_BYTES // 2**20} MiB")
    return data
