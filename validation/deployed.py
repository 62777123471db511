"""Read a cluster's deploy record."""

from charts import own
from charts.record import RECORD_NAME, Record, RecordError, from_config_map
from clouds.kube.client import Kube
from fleet.model import Cluster
from fleet.shared.kinds import CONFIG_MAP
from validation.result import Outcome, failed, unproven

RECORD = "cluster.record"


async def read_record(kube: Kube, cluster: Cluster) -> Record | Outcome | None:
    """Read the record. Gives None if nothing was ever deployed, and an Outcome if it cannot be this cluster's."""
    stored = await kube.get(CONFIG_MAP, RECORD_NAME, own.NAMESPACE)
    if stored is None:
        return None
    try:
        record = from_config_map(stored)
    except RecordError as error:
        return unproven(f"the deploy record cannot be read: {error}", "Use the Muster that deployed, or deploy again.")
    if record.cluster != cluster.name:
        cause = f"the cluster at {kube.server} was deployed as {record.cluster}, not as {cluster.name}"
        return failed(cause, "Correct the kubeconfig context. If you renamed the cluster, deploy again.")
    return record
