"""Stands in for `cdk` and `pulumi` where they would need a cloud. It is called with the name that it plays.

Each call is added to calls.jsonl in the project. A stack that is named in FAIL fails, and one in HANG waits for Ctrl-C.
One that succeeds prints SAY, and has the outputs that OUTPUTS gives for it as JSON, or else those of a plain pass.
"""

import json
import os
import sys
import time
from pathlib import Path

program, *arguments = sys.argv[1:]
stack = arguments[arguments.index("--stack") + 1] if "--stack" in arguments else arguments[1]
stack_file = Path(f"Pulumi.{stack}.yaml")


def note(**more):
    with Path("calls.jsonl").open("a") as calls:
        calls.write(json.dumps({"program": program, "arguments": arguments, "stack": stack, **more}) + "\n")


def work(override):
    try:
        note(override=override)
        if stack in os.environ.get("HANG", "").split():
            time.sleep(600)
    except KeyboardInterrupt:
        Path("state-saved").touch()
        sys.exit("error: update canceled")
    if stack in os.environ.get("FAIL", "").split():
        print("\x1b[31merror: volcano.gang-held failed: 1 of 2 pods was bound\x1b[0m\nResources: 1 errored", flush=True)
        sys.exit(1)
    print(os.environ.get("SAY", ""))


def outputs():
    passed = {"verdict": "passed", "validation": f"Validation of {stack.removeprefix('muster-')}: passed."}
    return json.loads(os.environ.get("OUTPUTS", "{}")).get(stack, passed)


if program == "cdk":
    work(arguments[arguments.index("--context") + 1].partition("=")[2] if "--context" in arguments else None)
    if "--outputs-file" in arguments and outputs() is not None:
        written = {stack: {name.capitalize(): value for name, value in outputs().items()}}
        Path(arguments[arguments.index("--outputs-file") + 1]).write_text(json.dumps(written))
elif arguments[:2] == ["stack", "ls"]:
    print(json.dumps([{"name": path.name.split(".")[1]} for path in Path().glob("Pulumi.*.yaml")]))
elif arguments[:2] == ["stack", "init"]:
    stack_file.open("x").write("{}")
elif not stack_file.exists():
    sys.exit(f"error: no stack named '{stack}' found")
elif arguments[:2] == ["stack", "output"]:
    if outputs() is None:
        sys.exit("error: the backend does not answer")
    print(json.dumps(outputs()))
elif arguments[0] == "config":
    stack_file.write_text(json.dumps({arguments[2]: arguments[3]} if arguments[1] == "set" else {}))
else:
    work(json.loads(stack_file.read_text()).get("helm_enabled_overrides"))
