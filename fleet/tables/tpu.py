"""Which topologies each TPU machine type can form.

The topology alone does not give the shape: 2x4 is one host of eight chips, or two of four.
"""

import math
import re
from dataclasses import dataclass

from fleet.tables.machines import Machine

_FLAT_SLICES = ("2x2", "2x4", "4x4", "4x8", "8x8", "8x16", "16x16")
_SMALL_CUBES = ("2x2x1", "2x2x2", "2x2x4", "2x4x4")


@dataclass(frozen=True)
class Topologies:
    listed: tuple[str, ...]
    # Beyond those listed, any block whose sides are multiples of 4, up to this many chips.
    largest_block: int = 0


TOPOLOGIES = {
    "ct4p-hightpu-4t": Topologies(_SMALL_CUBES, 4096),
    "ct5lp-hightpu-1t": Topologies(("1x1",)),
    "ct5lp-hightpu-4t": Topologies(_FLAT_SLICES),
    "ct5lp-hightpu-8t": Topologies(("2x4",)),
    "ct5p-hightpu-4t": Topologies(_SMALL_CUBES, 6144),
    "ct6e-standard-1t": Topologies(("1x1",)),
    "ct6e-standard-4t": Topologies(_FLAT_SLICES),
    "ct6e-standard-8t": Topologies(("2x4",)),
    "tpu7x-standard-1t": Topologies(("1x1x1",)),
    "tpu7x-standard-4t": Topologies(_SMALL_CUBES, 9216),
}


@dataclass(frozen=True)
class SliceShape:
    topology: str
    hosts: int
    chips_per_host: int

    @property
    def chips(self) -> int:
        return self.hosts * self.chips_per_host

    @property
    def multi_host(self) -> bool:
        return self.hosts > 1


def slice_shape(machine: Machine, topology: str) -> SliceShape | None:
    """Return the slice that this machine type forms with this topology, or None if it cannot."""
    if not re.fullmatch(r"[1-9][0-9]{0,3}(x[1-9][0-9]{0,3}){1,2}", topology):
        return None
    allowed = TOPOLOGIES[machine.name]
    sides = [int(side) for side in topology.split("x")]
    chips = math.prod(sides)
    is_block = len(sides) == 3 and sides == sorted(sides) and all(side % 4 == 0 for side in sides)
    if topology in allowed.listed or (is_block and chips <= allowed.largest_block):
        return SliceShape(topology, chips // machine.tpu_chips, machine.tpu_chips)
    return None


def describe_topologies(machine: Machine) -> str:
    allowed = TOPOLOGIES[machine.name]
    listed = ", ".join(allowed.listed)
    if not allowed.largest_block:
        return listed
    return f"{listed}, or AxBxC with A <= B <= C, each a multiple of 4, up to {allowed.largest_block} chips"
