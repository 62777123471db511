"""How long `cdk synth` spends in the app for 20 regions, against one region.

Run it with: python -m benchmarks synth
"""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.measuring import heading, row
from fleet.tables.regions import AWS_PARTITIONS
from twin import tools

RUNS = 3
REGIONS = 20
TARGET = 2.0
ROOT = Path(__file__).parent.parent


def synthesize(regions: int) -> float:
    """Seconds for the shipped config's systems, GPU pool and team in this many regions, into an empty folder."""
    shipped = json.loads((ROOT / "cdk.json").read_text())["context"]
    context = {
        "project_name": shipped["project_name"],
        "deployment_regions": {"regional": AWS_PARTITIONS["aws"].split()[-regions:]},
        "helm": shipped["helm"],
        "node_pools": {"h100": {"machine_type": "p5.48xlarge", "capacity": "spot", "max": 4}},
        "teams": {"research": {"groups": ["ml-research"], "quota": {"h100": 16}}},
    }
    path = f"{tools.node().parent}{os.pathsep}{os.environ['PATH']}"
    environment = {**os.environ, "PATH": path, "CDK_OUTDIR": "cdk.out"}
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "cdk.json").write_text(json.dumps({"context": context}))
        started = time.perf_counter()
        subprocess.run([sys.executable, ROOT / "app.py"], cwd=folder, env=environment, check=True)
        return time.perf_counter() - started


def main() -> None:
    # The first run fills the caches of jsii and of the function's bundle.
    synthesize(1)
    samples = [(synthesize(1), synthesize(REGIONS)) for _ in range(RUNS)]
    one, many = map(statistics.median, zip(*samples, strict=True))
    heading()
    row("synthesizing one region", f"{one:.1f} s")
    row(f"{REGIONS} regions ({many:.1f} s)", f"{many / one:.2f} times", f"at most {TARGET:g}", many <= TARGET * one)


if __name__ == "__main__":
    main()
