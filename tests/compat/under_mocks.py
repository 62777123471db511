"""Run the Pulumi project in the working directory for the named stacks, under mocks, and print their resources.

It imports nothing of Muster's, so that it serves every version alike.
"""

import asyncio
import json
import os
import runpy
import sys
from contextvars import Context
from pathlib import Path

import pulumi
import yaml
from google.protobuf.json_format import MessageToDict
from pulumi.runtime.mocks import MockMonitor
from pulumi.runtime.stack import run_pulumi_func

# What the providers add to a resource, as far as the programs read it.
_COMPUTED = {
    "gcp:container/cluster:Cluster": {
        "controlPlaneEndpointsConfig": {"dnsEndpointConfig": {"endpoint": "gke.invalid"}},
        "nodeLocations": ["zone-a", "zone-b", "zone-c"],
    },
    "gcp:serviceaccount/account:Account": {"email": "nodes@gcp.invalid", "member": "serviceAccount:nodes@gcp.invalid"},
    "kubernetes:helm.sh/v3:Release": {"status": {"revision": 1, "status": "deployed"}},
}


class Cloud(pulumi.runtime.Mocks):
    def new_resource(self, args):
        return f"{args.name}-id", {**args.inputs, **_COMPUTED.get(args.typ, {})}

    def call(self, args):
        raise AssertionError(f"{args.token} would ask a cloud")


class Recorder(MockMonitor):
    def __init__(self):
        super().__init__(Cloud())
        self.declared = {}

    def RegisterResource(self, request):  # noqa: N802
        reply = super().RegisterResource(request)
        self.declared[reply.urn] = {
            "type": request.type,
            "provider": request.provider,
            "ignoreChanges": list(request.ignoreChanges),
            "inputs": MessageToDict(request.object),
        }
        return reply


async def declared(project, entry, stack):
    recorder = Recorder()
    pulumi.runtime.set_mocks(recorder.mocks, project, stack, preview=False, monitor=recorder)
    await run_pulumi_func(lambda: runpy.run_path(str(entry), run_name="__main__"))
    return recorder.declared


def main():
    project = yaml.safe_load(Path("Pulumi.yaml").read_text())
    entry = Path(project["main"]).absolute()
    os.chdir(entry.parent)
    sys.path.insert(0, str(entry.parent))
    # Pulumi keeps the current stack in context variables, so each gets an empty context.
    stacks = {stack: Context().run(asyncio.run, declared(project["name"], entry, stack)) for stack in sys.argv[1:]}
    print(json.dumps(stacks))


if __name__ == "__main__":
    main()
