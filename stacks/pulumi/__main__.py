"""Build the stack of each GKE and existing cluster offline, and print how many resources each has."""

import argparse
import json
import sys
from pathlib import Path

from charts.load import load_config
from fleet.cloud import DeployTool
from fleet.shared.errors import UsageError
from fleet.shared.text import printable
from stacks.pulumi.offline import build_offline


def main() -> int:
    parser = argparse.ArgumentParser(prog="python -m stacks.pulumi", description=__doc__)
    parser.add_argument("--config", type=Path, required=True, metavar="PATH")
    parser.add_argument("--overrides", metavar="NAMES", help="the run's helm_enabled_overrides")
    parser.add_argument("--cluster", action="append", metavar="NAME")
    arguments = parser.parse_args()
    try:
        fleet = load_config(arguments.config, arguments.overrides)
        clusters = [each for each in fleet.select(arguments.cluster) if each.cloud.tool == DeployTool.PULUMI]
        counts = {cluster.name: len(build_offline(fleet, cluster)) for cluster in clusters}
    except UsageError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        return 2
    print(json.dumps(counts))
    return 0


if __name__ == "__main__":
    sys.exit(main())
