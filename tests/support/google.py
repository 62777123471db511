"""A stand-in on loopback for Google's token service, GKE's node pools and Cloud Monitoring's JobSet metrics."""

import json
import re
import threading
import time
from contextlib import contextmanager
from datetime import UTC, datetime
from functools import cache
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.cloud import container_v1 as gke

from charts.jobset import JOBSET
from clouds.gcp import access, monitoring
from fleet import names
from fleet.shared import kinds
from fleet.tables.machines import find_machine
from fleet.tables.tpu import slice_shape
from tests.support.tpus import listed, remove_hosts

_TOKEN = "stand-in"
_METRIC = re.compile(
    r'metric\.type = "prometheus\.googleapis\.com/kube_jobset_(\w+)_replicas/gauge"'
    r' AND resource\.type = "prometheus_target" AND resource\.labels\.cluster = "(.+?)"'
    r' AND metric\.labels\.jobset_name = "(.+?)"'
)
NODE_ACCOUNT = "nodes@acme-ml.iam.gserviceaccount.invalid"


class Refusal(Exception):
    def __init__(self, code, status, message):
        self.body = {"error": {"code": code, "status": status, "message": message}}


class Google:
    """Operations end when they are next looked at, `seconds` after they began. Set the attributes to break things."""

    def __init__(self, stage):
        self.stage, self.cluster = stage, stage.cluster
        self.pools = {"muster-system": gke.NodePool(name="muster-system", config={"service_account": NODE_ACCOUNT})}
        self.operations, self.created, self.lock = {}, [], threading.Lock()
        self.seconds = 0.2
        # By the last part of a pool's name, such as "1": "stockout", "half-made", "short", "quota", "no-answer", or
        # "late" for a request without an answer that takes effect only after the pool has been looked for.
        self.troubles, self._late = {}, {}
        # Refusals for the next requests of each method.
        self.refusals = {"POST": [], "DELETE": []}
        self.deletes_fail, self.conflicts = False, 0
        self.on_create = lambda: None
        # Takes a state and its true count, and gives the count to report.
        self.metric = lambda state, count: count

    @property
    def temporary(self):
        return sorted(set(self.pools) - {"muster-system"})

    def answer(self, method, path, query, body):
        for operation in self.operations.values():
            if operation["status"] == "RUNNING" and time.monotonic() > operation["began"] + self.seconds:
                operation.update(operation.pop("finish")() or {}, status="DONE")
        if self.refusals.get(method):
            raise self.refusals[method].pop(0)
        pools = f"/v1/{access.cluster_path(self.cluster)}/nodePools"
        folder, _, name = path.rpartition("/")
        if path == pools:
            listing = {"nodePools": [json.loads(gke.NodePool.to_json(pool)) for pool in self.pools.values()]}
            return self._create(gke.CreateNodePoolRequest.from_json(body).node_pool) if method == "POST" else listing
        if folder == pools and name in self.pools:
            return self._delete(name) if method == "DELETE" else json.loads(gke.NodePool.to_json(self.pools[name]))
        if folder == pools and name in self._late:
            self._make(self._late.pop(name), None)
        if folder == "/v1/projects/acme-ml/locations/us-east5/operations" and name in self.operations:
            return {key: value for key, value in self.operations[name].items() if key not in ("began", "finish")}
        if path == "/v3/projects/acme-ml/timeSeries":
            return self._series(query)
        raise Refusal(404, "NOT_FOUND", f"Not found: {path}")

    def _begin(self, pool, finish):
        name = f"operation-{len(self.operations)}"
        public = {"name": name, "status": "RUNNING", "targetLink": pool}
        self.operations[name] = {**public, "began": time.monotonic(), "finish": finish}
        return public

    def _create(self, pool):
        _refuse_invalid(pool)
        trouble = self.troubles.get(pool.name.rpartition("-")[2])
        if pool.name in self.pools:
            raise Refusal(409, "ALREADY_EXISTS", f"Already exists: {pool.name}")
        if trouble == "quota":
            raise Refusal(403, "PERMISSION_DENIED", "Insufficient regional quota to satisfy request: resource TPUS")
        if trouble == "late":
            self._late[pool.name] = pool
            raise Refusal(504, "DEADLINE_EXCEEDED", "The request timed out.")
        return self._make(pool, trouble)

    def _make(self, pool, trouble):
        pool.status, self.pools[pool.name] = "PROVISIONING", pool
        self.created.append(pool)
        self.on_create()

        def finish():
            pool.status = {"stockout": "ERROR", "half-made": "RUNNING_WITH_ERROR"}.get(trouble, "RUNNING")
            if trouble == "stockout":
                condition = {"code": "GCE_STOCKOUT", "message": "the zone does not have enough resources"}
                return {
                    "error": {"code": 8, "message": "ZONE_RESOURCE_POOL_EXHAUSTED"},
                    "nodepoolConditions": [condition],
                }
            for index in range(1 if trouble == "half-made" else pool.initial_node_count):
                self.stage.twin.workspace.api.create(_node(pool, index, lacks=trouble == "short"))
            return None

        operation = self._begin(pool.name, finish)
        if trouble == "no-answer":
            raise Refusal(503, "UNAVAILABLE", "The service is currently unavailable.")
        return operation

    def _delete(self, name):
        if any(each["targetLink"] == name and each["status"] == "RUNNING" for each in self.operations.values()):
            self.conflicts += 1
            raise Refusal(400, "FAILED_PRECONDITION", "Cluster is running incompatible operation.")
        self.pools[name].status = "STOPPING"

        def finish():
            if self.deletes_fail:
                self.pools[name].status = "ERROR"
                return {"error": {"code": 13, "message": "Internal error"}}
            return self.remove(name)

        return self._begin(name, finish)

    def remove(self, name):
        del self.pools[name]
        remove_hosts(self.stage, names.GKE_NODE_POOL_LABEL, name)

    def _series(self, query):
        asked = _METRIC.fullmatch(query["filter"][0])
        start, end = (datetime.fromisoformat(query[f"interval.{side}Time"][0]) for side in ("start", "end"))
        if not asked or start > end:
            raise Refusal(400, "INVALID_ARGUMENT", "The filter or the interval is not valid.")
        state, cluster, name = asked.groups()
        found = [each for each in listed(self.stage, JOBSET) if each["metadata"]["name"] == name]
        if not found or cluster != self.cluster.cloud_name or (end - start).total_seconds() < self.seconds:
            return {}
        specified = found[0]["spec"]["replicatedJobs"][0]["replicas"]
        count = self.metric(state, {**found[0]["status"]["replicatedJobsStatus"][0], "specified": specified}[state])
        point = {"interval": {"endTime": datetime.now(UTC).strftime("%FT%T.%fZ")}, "value": {"doubleValue": count}}
        return {"timeSeries": [{"points": [point]}]}


def _refuse_invalid(pool):
    machine, topology = find_machine(pool.config.machine_type), pool.placement_policy.tpu_topology
    shape = slice_shape(machine, topology) if topology else None
    rules = {
        "node_pool.name": re.fullmatch(r"[a-z][-a-z0-9]{0,38}[a-z0-9]", pool.name),
        "locations": len(pool.locations) == 1 and pool.locations[0].startswith("us-east5-"),
        "placement_policy": not topology or (shape and pool.placement_policy.type_.name == "COMPACT"),
        "initial_node_count": not shape or shape.hosts == pool.initial_node_count,
        "resource_labels": all(
            re.fullmatch(r"[-_a-z0-9]{0,63}", part) for item in pool.config.resource_labels.items() for part in item
        ),
    }
    for field, holds in rules.items():
        if not holds:
            raise Refusal(400, "INVALID_ARGUMENT", f"Invalid value for field {field}")


def _node(pool, index, lacks):
    machine = find_machine(pool.config.machine_type)
    labels = {
        **pool.config.labels,
        names.GKE_NODE_POOL_LABEL: pool.name,
        names.INSTANCE_TYPE_LABEL: machine.name,
        names.TPU_ACCELERATOR_LABEL: machine.tpu_type,
        names.TPU_TOPOLOGY_LABEL: pool.placement_policy.tpu_topology,
    }
    taints = [(names.TPU_RESOURCE, "present"), *((taint.key, taint.value) for taint in pool.config.taints)]
    offers = {"cpu": "100", "memory": "500Gi", "pods": "110", names.TPU_RESOURCE: str(machine.tpu_chips - lacks)}
    spec = {"taints": [{"key": key, "value": value, "effect": "NoSchedule"} for key, value in taints]}
    status = {"capacity": offers, "allocatable": offers}
    return kinds.NODE(f"gke-{pool.name}-{index}", labels=labels, spec=spec, status=status)


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        url, body = urlsplit(self.path), self.rfile.read(int(self.headers.get("Content-Length", 0)))
        try:
            if url.path == "/token":
                answer = {"access_token": _TOKEN, "expires_in": 3600}
            elif self.headers.get("Authorization") != f"Bearer {_TOKEN}":
                raise Refusal(401, "UNAUTHENTICATED", "Request had invalid authentication credentials.")
            else:
                with self.server.google.lock:
                    answer = self.server.google.answer(self.command, url.path, parse_qs(url.query), body)
        except Refusal as refusal:
            answer = refusal.body
        self.send_response(answer["error"]["code"] if set(answer) == {"error"} else 200)
        self.send_header("Content-Type", "application/json")
        self.end_headers()
        self.wfile.write(json.dumps(answer).encode())

    do_POST = do_DELETE = do_GET  # noqa: N815

    def log_message(self, *_):
        pass


@cache
def _private_key():
    form = (serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    return rsa.generate_private_key(65537, 2048).private_bytes(*form).decode()


@contextmanager
def serving(stage, folder, monkeypatch):
    """Points this process and its children at the stand-in."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        server.google, address = Google(stage), f"http://127.0.0.1:{server.server_port}"
        account = {"type": "service_account", "client_email": "ci@example.invalid", "private_key": _private_key()}
        (folder / "key.json").write_text(json.dumps({**account, "project_id": "ci", "token_uri": f"{address}/token"}))
        monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", str(folder / "key.json"))
        # Whatever else the library might ask of Google ends here too.
        for variable in (access.API_VARIABLE, monitoring.API_VARIABLE, "HTTPS_PROXY", "https_proxy"):
            monkeypatch.setenv(variable, address)
        for variable in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(variable, "127.0.0.1")
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        try:
            yield server.google
        finally:
            server.shutdown()
            for name in server.google.temporary:
                server.google.remove(name)
