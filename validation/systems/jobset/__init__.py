"""What validation knows of JobSet."""

from validation.systems.jobset import audit, probes
from validation.systems.jobset.jobs import JOB_KIND
from validation.systems.protocol import System, no_probes
from validation.systems.protocol.drift import DriftExtras, FieldRules
from validation.systems.protocol.jobs import RefusalWords
from validation.systems.protocol.removal import ONLY_OBJECTS

SYSTEM = System(
    probes=probes.probes,
    accelerator_probes=no_probes,
    discover=audit.discover,
    job_kinds=(JOB_KIND,),
    refusal_words=RefusalWords(),
    scheduler=None,
    queue=None,
    drift=DriftExtras(queues=(), strays=None, fields=FieldRules(), is_common=False),
    removal=ONLY_OBJECTS,
)
