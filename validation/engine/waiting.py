"""States that are not a verdict yet, and how long a check may stay in each."""

from dataclasses import dataclass
from enum import Enum, auto

from fleet.settings.validation import ValidationSettings
from validation.result import Outcome

# Checks that many others stand on.
SYSTEM_POOL = "cluster.system-pool"
JOB_BOUND = "cluster.job-bound"
JOB_RAN = "cluster.job-ran"

# How long a check may still reach a verdict of its own when one that it stands on has not passed.
BLOCKED_GRACE_SECONDS = 8
POLL_SECONDS = 0.25
CLEANUP_SECONDS = 60
# A run renews its Lease this often, and is taken for dead when it has not for this long.
HEARTBEAT_SECONDS = 10
DEAD_AFTER_SECONDS = 90


class Timeout(Enum):
    """Why a state may yet pass, which decides how long it may last."""

    NONE = auto()
    # The cluster states a fault, but a controller may be just about to correct it.
    STATED = auto()
    REFUSED_CONNECTION = auto()
    SILENCE = auto()
    # An autoscaler has not yet said whether it will add nodes.
    AUTOSCALER = auto()
    # An image is being pulled, or a node is starting.
    STARTING = auto()
    # The cloud has been asked for nodes, or another run has its turn.
    CAPACITY = auto()

    def seconds(self, settings: ValidationSettings) -> float:
        return {
            Timeout.NONE: 0,
            Timeout.STATED: 2,
            Timeout.REFUSED_CONNECTION: 15,
            Timeout.SILENCE: 25,
            Timeout.AUTOSCALER: 90,
            Timeout.STARTING: settings.start_timeout_seconds,
            Timeout.CAPACITY: settings.capacity_timeout_seconds,
        }[self]


@dataclass(frozen=True)
class Waiting:
    # What is awaited, in a few words. Time is counted for each note on its own.
    note: str
    timeout: Timeout
    # The verdict if the state lasts.
    otherwise: Outcome
    # Checks whose not passing would explain the state. Time counts only once they have all finished.
    unless: tuple[str, ...] = ()


Judgement = Outcome | Waiting


def silence(note: str, otherwise: Outcome) -> Waiting:
    """Nothing is happening. That counts against a system only once a plain Job has been bound."""
    return Waiting(note, Timeout.SILENCE, otherwise, (JOB_BOUND,))


def stated(otherwise: Outcome, *unless: str) -> Waiting:
    return Waiting("confirming a fault", Timeout.STATED, otherwise, unless)


def at_once(otherwise: Outcome, *unless: str) -> Waiting:
    """A fault that will not pass, but that may be another check's to report."""
    return Waiting("finding the cause of a fault", Timeout.NONE, otherwise, unless)
