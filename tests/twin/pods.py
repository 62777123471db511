"""Pods and Jobs for the twin's tests."""

from fleet.shared.kinds import JOB, POD
from tests.support.twins import eventually, get
from validation import programs

LOG = "/dev/termination-log"


def env(**variables):
    return [
        {"name": name, "value" if isinstance(value, str) else "valueFrom": value} for name, value in variables.items()
    ]


def pod_spec(command, container=(), **spec):
    first = {"name": "main", "image": "example.invalid/probe:1", "command": list(command), **dict(container)}
    return {"restartPolicy": "Never", "containers": [first], **spec}


def nonce_spec(**variables):
    return pod_spec(programs.command("nonce"), {"env": env(**{"TERMINATION_LOG": LOG, **variables})})


def job(name, namespace, spec, labels=None):
    return JOB(name, namespace, labels=labels, spec={"backoffLimit": 0, "template": {"spec": spec}})


def pod(name, namespace, spec, **metadata):
    return POD(name, namespace, spec=spec, **metadata)


def pod_when(twin, namespace, prefix, condition):
    """The first pod whose name starts so, once `condition` holds for it."""

    def look():
        pods = get(twin, "pods", "-n", namespace)["items"]
        return [each for each in pods if each["metadata"]["name"].startswith(prefix) and condition(each)]

    return eventually(look)[0]


def ended(item):
    return item["status"]["phase"] in ("Succeeded", "Failed")


def state(item):
    return (item["status"].get("containerStatuses") or [{}])[0].get("state", {})


def events(twin, item):
    selector = f"involvedObject.uid={item['metadata']['uid']}"
    return get(twin, "events", "-n", item["metadata"]["namespace"], "--field-selector", selector)["items"]


def binder(twin, item):
    event = eventually(lambda: [each for each in events(twin, item) if each["reason"] == "Scheduled"])[0]
    return event.get("reportingComponent") or event["source"]["component"]
