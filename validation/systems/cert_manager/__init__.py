"""cert-manager. It has no check of its own: the system that needs its certificates shows whether it works."""

from validation.systems.protocol import System, no_probes
from validation.systems.protocol.drift import DriftExtras, FieldRules
from validation.systems.protocol.jobs import RefusalWords
from validation.systems.protocol.removal import ONLY_OBJECTS

# An empty `selfSigned` block chooses the kind of issuer.
_FIELDS = FieldRules(durations=frozenset({"duration", "renewBefore"}), meaningful_when_blank=frozenset({"selfSigned"}))

SYSTEM = System(
    probes=no_probes,
    accelerator_probes=no_probes,
    discover=None,
    job_kinds=(),
    refusal_words=RefusalWords(),
    scheduler=None,
    queue=None,
    drift=DriftExtras(queues=(), strays=None, fields=_FIELDS, is_common=True),
    removal=ONLY_OBJECTS,
)
