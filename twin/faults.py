"""The faults of all systems, by the names that `rehearse --break` takes."""

from fleet.shared.errors import UsageError
from twin.systems.catalog import SYSTEMS
from twin.systems.fault import Fault

_BY_NAME = {fault.name: fault for system in SYSTEMS.values() for fault in system.faults}
FAULTS = dict(sorted(_BY_NAME.items()))


def find_fault(name: str) -> Fault:
    if name not in FAULTS:
        listing = (f"{known}: {fault.summary}" for known, fault in FAULTS.items())
        raise UsageError("\n  ".join([f'There is no fault "{name}". These are the faults:', *listing]))
    return FAULTS[name]
