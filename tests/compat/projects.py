"""A project as a mapping of paths to texts, and the resources that a version of Muster declares for it."""

import json
import os
from pathlib import Path

from twin import tools

_UNDER_MOCKS = Path(__file__).with_name("under_mocks.py")


def read_files(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def write_files(folder, files):
    for name, text in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder


def with_context(files, context):
    """The project after its owner has put this context into cdk.json."""
    return {**files, "cdk.json": json.dumps({**json.loads(files["cdk.json"]), "context": context})}


def cloudformation_resources(code, project):
    """Run the project's app.py as `cdk` does, and return each stack's resources by logical id."""
    context = json.loads((project / "cdk.json").read_text())["context"]
    code.python(
        "app.py",
        cwd=project,
        PATH=f"{tools.node().parent}{os.pathsep}{os.environ['PATH']}",
        CDK_OUTDIR="cdk.out",
        # Copying the assets and CDK's own schema check take most of a synth, and change no template.
        CDK_CONTEXT_JSON=json.dumps({**context, "aws:cdk:disable-asset-staging": True}),
        CDK_VALIDATION="false",
    )
    templates = project.glob("cdk.out/*.template.json")
    return {path.name.partition(".")[0]: json.loads(path.read_text())["Resources"] for path in templates}


def pulumi_resources(code, project, stacks):
    """Run the project's Pulumi program under mocks, and return each stack's resources by URN."""
    return json.loads(code.python("-P", _UNDER_MOCKS, *stacks, cwd=project))
