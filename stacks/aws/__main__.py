"""Build the stacks offline, to see that they build. The functions are left empty, so this cannot be deployed."""

import argparse
import json
from collections.abc import Sequence
from pathlib import Path

from charts.load import load_config
from fleet.cloud import Cloud
from fleet.model import Cluster, Fleet
from stacks.aws.program import require_node, usage_errors


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m stacks.aws", description=__doc__)
    parser.add_argument("--config", type=Path, required=True)
    parser.add_argument("--overrides", help="helm_enabled_overrides for this run")
    parser.add_argument("--cluster", action="append", help="by default, every cluster on AWS")
    parser.add_argument("--out", type=Path, required=True, help="the folder for the templates")
    arguments = parser.parse_args()
    with usage_errors():
        fleet = load_config(arguments.config, arguments.overrides)
        clusters = [cluster for cluster in fleet.select(arguments.cluster) if cluster.cloud == Cloud.AWS]
        print(json.dumps(_count_resources(fleet, clusters, arguments.out.absolute()) if clusters else {}))


def _count_resources(fleet: Fleet, clusters: Sequence[Cluster], out: Path) -> dict[str, int]:
    require_node()

    from clouds.aws import names
    from stacks.aws.assembly import assemble

    assemble(fleet, clusters, bundle=None, out=out).synth()

    def count(stack: str) -> int:
        return len(json.loads((out / f"{stack}.template.json").read_bytes())["Resources"])

    return {each.name: count(names.cluster_stack(each)) + count(names.hook_stack(each)) for each in clusters}


main()
