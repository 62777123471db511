"""Start twins for tests, and talk to them."""

import json
import os
import socket
import subprocess
import sys
import time
from pathlib import Path

from charts.load import load_config
from tests.support import resources
from twin import lifecycle, tools
from twin.needs import tools_for
from twin.systems.catalog import SYSTEMS
from twin.systems.yunikorn import ADMISSION
from twin.tools.conda import KUBECTL

EVERYTHING = {
    "project_name": "acme",
    "gcp": {"project": "acme-ml", "regions": ["us-east5"]},
    "node_pools": {
        "v6e": {
            "regions": ["us-east5"],
            "zone": "us-east5-a",
            "machine_type": "ct6e-standard-4t",
            "topology": "4x4",
            "slices": 2,
            "min_slices": 0,
        }
    },
    "teams": {"research": {"scheduler": "kueue", "groups": ["ml-research"], "quota": {"v6e": 32}}},
    "validation": {"wake_pools": ["v6e"]},
}
"""The context of one GKE cluster with all five systems on (absent means on), two TPU slices and a team."""

_SYSTEMS = ("volcano", "kueue", "kubeflow_trainer", "yunikorn", "slurm")
_ROOT = Path(__file__).parent.parent.parent


def only(*systems):
    """The context of one cluster with no pools or teams, and just these systems on."""
    helm = {key: {"enabled": key in systems} for key in _SYSTEMS}
    return {"project_name": "acme", "gcp": EVERYTHING["gcp"], "helm": helm}


def write_config(folder, context):
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / "cdk.json"
    path.write_text(json.dumps({"app": "python3 app.py", "context": context}))
    return path


def plan_of(folder, context, cluster=None):
    """Write `folder/cdk.json`, and give the twin's plan of the named or first cluster."""
    fleet = load_config(write_config(folder, context))
    return lifecycle.plan_for(fleet.cluster(cluster) if cluster else fleet.clusters[0])


def start_twin(folder, context=EVERYTHING, cluster=None):
    """A running twin of `plan_of(...)`. Use it in a `with`."""
    return lifecycle.start(
        plan_of(folder, context, cluster), folder / "twin", lambda line: print(line, file=sys.stderr)
    )


def kubectl(twin, *arguments, stdin=None, check=True):
    """Run kubectl as the twin's administrator. `stdin` is text, or an object to send as JSON."""
    command = [
        tools.kubectl(),
        "--kubeconfig",
        twin.kubeconfig,
        "--cache-dir",
        twin.workspace.home("kubectl"),
        *arguments,
    ]
    text = stdin if stdin is None or isinstance(stdin, str) else json.dumps(stdin)
    result = subprocess.run(command, input=text or "", capture_output=True, text=True, timeout=180)
    assert not check or result.returncode == 0, f"kubectl {' '.join(arguments)}: {result.stderr}"
    return result


def get(twin, *arguments):
    """`kubectl get`, parsed. kubectl itself runs only for the forms that `resources` does not read."""
    asked, others = resources.FLAGS.parse_known_intermixed_args(arguments)
    if others or "/" in asked.resources:
        return json.loads(kubectl(twin, "get", *arguments, "-o", "json").stdout)
    return resources.read(twin, asked)


def apply(twin, *objects):
    items = {"apiVersion": "v1", "kind": "List", "items": list(objects)}
    kubectl(twin, "apply", "--server-side", "--force-conflicts", "-f", "-", stdin=items)


def eventually(look, seconds=90):
    """The first true result of `look()`."""
    deadline = time.monotonic() + seconds
    while not (seen := look()):
        assert time.monotonic() < deadline, f"still {seen!r} after {seconds} s"
        time.sleep(0.2)
    return seen


def start_yunikorn_admission(twin, plan):
    """Turn on YuniKorn's real admission controller. `twin.start_program("yunikorn")` turns it off again.

    The twin must have been started inside `in_own_network`.
    """
    twin.start_program("yunikorn-admission", {**plan.release("yunikorn").values, "embedAdmissionController": True})


def in_own_network(request):
    """True inside a network namespace that has only loopback. Outside, reruns this test in one and returns False.

        def test_takeover(request, tmp_path):
            if in_own_network(request):
                with start_twin(tmp_path) as twin: ...

    Fixtures run on both sides, so start the twin in the test's body.
    """
    if [name for _, name in socket.if_nameindex()] == ["lo"]:
        return True
    test = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", request.node.nodeid]
    inside = subprocess.run(in_network_namespace(test), cwd=_ROOT, capture_output=True, text=True)
    assert inside.returncode == 0 and "1 passed" in inside.stdout, inside.stdout + inside.stderr
    return False


def in_network_namespace(command):
    """The command that runs this one with only loopback. Nothing can be fetched there, so the programs are got now."""
    builds = [build for system in SYSTEMS.values() for build in system.tools]
    tools.ensure_all([*tools_for([]), *builds, ADMISSION, KUBECTL], print)
    rights = [] if os.getuid() == 0 else ["--user", "--map-current-user", "--keep-caps"]
    # With no address but 127.0.0.1, Slurm's resolver takes the machine for one without IPv4.
    set_up = 'PATH="$PATH:/usr/sbin:/sbin"; ip link set lo up && ip address add 127.0.0.2/8 dev lo && exec "$@"'
    return ["unshare", *rights, "--net", "sh", "-c", set_up, "sh", *command]
