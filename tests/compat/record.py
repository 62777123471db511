"""Record what a release made, for the tests to compare today's code with: python -m tests.compat.record COMMIT

A recording is made once, with the libraries that the release pins, so that upgrading one of them cannot change both
sides of a comparison. It holds its own configs: those below are only for the next recording. Read one with `zcat`.
"""

import gzip
import json
import subprocess
import sys
import tempfile
from importlib.metadata import distributions
from pathlib import Path

from packaging.utils import canonicalize_name

import tests.conftest  # noqa: F401 (it keeps every SDK from looking for real credentials)
from tests.compat.projects import cloudformation_resources, pulumi_resources, read_files, with_context, write_files
from tests.compat.releases import Release
from tests.stacks.aws.synthesis import EVERY_POOL
from twin import tools

_LAB = {"lab": {"context": "lab", "kubeconfig": "kubeconfig"}}
_V6E = {"machine_type": "ct6e-standard-4t", "zone": "us-east5-a", "topology": "4x4"}
_EVERY_GKE_POOL = {
    "v6e": {**_V6E, "slices": 2, "min_slices": 1},
    "single": {**_V6E, "topology": "2x2", "capacity": "spot"},
    "flex": {**_V6E, "capacity": "flex-start"},
    "queued": {**_V6E, "capacity": "queued"},
    "shared": {**_V6E, "capacity": "reservation", "reservation": "projects/owner/reservations/big"},
    "seven": {**_V6E, "machine_type": "tpu7x-standard-4t", "topology": "2x2x4", "slices": 2},
    "l4": {"machine_type": "g2-standard-24", "capacity": "spot", "max": 4},
    "a3": {"machine_type": "a3-highgpu-8g", "zone": "us-east5-a", "max": 2, "disk_gib": 500},
    "fixed": {"machine_type": "c2-standard-60", "min": 4, "max": 4},
}
_EVERY_POOL = {
    **EVERY_POOL,
    "tags": {"cost-centre": "ml-42"},
    "gcp": {"project": "acme-ml", "regions": ["us-east5"]},
    "existing_clusters": _LAB,
    "node_pools": {**EVERY_POOL["node_pools"], **_EVERY_GKE_POOL},
    "drift": {"repair_function": True},
}
_TWINS = {
    # An existing cluster, so that the command line reaches it with whichever role its kubeconfig has.
    "everything": {
        "project_name": "acme",
        "existing_clusters": _LAB,
        "node_pools": {
            "v6e": {"regions": ["lab"], "machine_type": "ct6e-standard-4t", "topology": "4x4", "slices": 2},
            "l4": {"regions": ["lab"], "machine_type": "g2-standard-8", "max": 2},
        },
        "teams": {
            "research": {"scheduler": "kueue", "groups": ["ml"], "quota": {"v6e": 32, "l4": 1}},
            "vision": {"scheduler": "volcano", "quota": {"l4": 1}},
            "speech": {"scheduler": "yunikorn", "quota": {"l4": 1}},
        },
        "validation": {"wake_pools": ["v6e"]},
    },
    "private-eks": {
        "project_name": "acme",
        "deployment_regions": {"regional": ["us-east-1"]},
        "deletion_protection": False,
        "helm": {key: {"enabled": False} for key in ("volcano", "kubeflow_trainer", "yunikorn", "slurm")},
        "teams": {"research": {"scheduler": "kueue"}},
        "drift": {"repair_function": True},
    },
}
# Its server is never called.
_KUBECONFIG = {
    "clusters": [{"name": "lab", "cluster": {"server": "https://lab.invalid"}}],
    "users": [{"name": "lab", "user": {"token": "testing"}}],
    "contexts": [{"name": "lab", "context": {"cluster": "lab", "user": "lab"}}],
}


def record(release, folder):
    source = folder / "source"
    code = release.check_out(source)
    _require_libraries_of(source)
    on_aws, on_gcp = _init(code, folder / "init-aws"), _init(code, folder / "init-gcp", "--gcp-project", "acme-ml")
    with_lab = {**on_aws, "kubeconfig": json.dumps(_KUBECONFIG)}
    starter = {key: value for key, value in _context(on_aws).items() if key != "deployment_regions"}
    projects = {
        "init-aws": on_aws,
        "init-gcp": on_gcp,
        "init-existing": with_context(with_lab, {**starter, "existing_clusters": _LAB}),
        "shipped": {**on_aws, "cdk.json": (source / "cdk.json").read_text()},
        "every-pool": with_context(with_lab, _EVERY_POOL),
    }
    return {
        "projects": {name: _declared(code, folder / "projects" / name, files) for name, files in projects.items()},
        "twins": {
            name: _deployed(code, folder / "twins" / name, with_context(on_aws, context))
            for name, context in _TWINS.items()
        },
        "own_chart": read_files(source / "charts/own/chart"),
        "golden": read_files(source / "tests/surface/golden"),
        "pipelines": _pipelines(code, folder / "pipelines", projects["shipped"]),
    }


def _require_libraries_of(source):
    installed = {(canonicalize_name(each.name), each.version) for each in distributions()}
    pins = (line.split("==") for line in (source / "requirements.txt").read_text().split())
    if missing := [
        f"{name}=={version}" for name, version in pins if (canonicalize_name(name), version) not in installed
    ]:
        sys.exit(f"Record in an environment with the release's own libraries: pip install {' '.join(missing)}")


def _context(files):
    return json.loads(files["cdk.json"])["context"]


def _init(code, folder, *arguments):
    code.muster("init", folder, "--name", "acme", *arguments)
    # What `init` wrote there is a path on this machine.
    return {**read_files(folder), "requirements.txt": "muster @ git+https://example.com/muster.git\n"}


def _declared(code, project, files):
    clusters = code.muster("plan", cwd=write_files(project, files))["clusters"]
    stacks = [f"muster-{each['name']}" for each in clusters if each["cloud"] != "aws"]
    return {
        "files": files,
        "cloudformation": cloudformation_resources(code, project) if len(stacks) < len(clusters) else {},
        "pulumi": pulumi_resources(code, project, stacks) if stacks else {},
    }


def _deployed(code, project, files):
    """Stand the project up on the release's own twin. Return its releases' values, and the reports on it."""
    (planned,) = code.muster("plan", cwd=write_files(project, files))["clusters"]
    values = {each["name"]: each["values"] for each in planned["releases"]}
    here = {"cwd": project, "MUSTER_STATE_DIR": str(project / "state")}
    try:
        (twin,) = code.muster("twin", "up", **here)["clusters"]
        # The deploy record in it says that this is a twin, which that of the plan does not.
        base = ("get", "values", "muster-base", "--namespace", "muster-system", "--output", "json")
        values["muster-base"] = json.loads(
            subprocess.check_output([tools.helm(), *base, "--kubeconfig", twin["kubeconfig"]])
        )
        reports = {command: code.muster(command, "--twin", **here) for command in ("validate", "drift")}
    finally:
        code.muster("twin", "down", **here)
    return {"files": files, "values": values, "reports": reports}


def _pipelines(code, project, files):
    """The generated files, once as they come and once with every option that changes a command."""
    files = with_context(files, {**_context(files), "aws": {"account": "111122223333"}})
    overrides = ("--context", "helm_enabled_overrides=yunikorn")
    variants = {"plain": ((), ()), "with-options": (overrides, (*overrides, "--temporary-pools"))}
    for name, (for_github, for_airflow) in variants.items():
        code.muster("pipeline", "github", *for_github, cwd=write_files(project / name, files))
        code.muster("pipeline", "airflow", "--worker-config", "/data/cdk.json", *for_airflow, cwd=project / name)
    return {path: text for path, text in read_files(project).items() if path.partition("/")[2] not in files}


def main(commit):
    release = Release(commit)
    with tempfile.TemporaryDirectory() as folder:
        text = json.dumps(record(release, Path(folder)), indent=1).replace(folder, "")
    release.recording.write_bytes(gzip.compress(text.encode(), mtime=0))
    print(f"Wrote {release.recording}")


if __name__ == "__main__":
    main(*sys.argv[1:])
