"""Every system that validation knows, found by the list in `fleet.systems`."""

from fleet.shared.kinds import Kind
from fleet.systems import homes
from validation.systems.protocol import System
from validation.systems.protocol.jobs import PLAIN_JOB, JobHandling

# By key, in the order of reports.
SYSTEMS: dict[str, System] = {key: home.SYSTEM for key, home in homes("validation.systems").items()}

SCHEDULERS = {key: system.scheduler for key, system in SYSTEMS.items() if system.scheduler}
QUEUES = {key: system.queue for key, system in SYSTEMS.items() if system.queue}
JOB_HANDLING: dict[Kind, JobHandling] = {
    each.kind: each for each in (PLAIN_JOB, *(kind for system in SYSTEMS.values() for kind in system.job_kinds))
}
