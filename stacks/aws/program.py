"""What `cdk` runs. The config is checked before CDK is loaded, so that a mistake is reported at once."""

import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from charts.load import load_config
from fleet.cloud import Cloud
from fleet.load import CONFIG_FILE
from fleet.shared.errors import UsageError
from fleet.shared.programs import OLDEST_NODE
from fleet.shared.text import one_line, printable
from stacks.aws.context import cdk_context, refuse_disagreement, refuse_other_account, run_overrides

_USAGE_EXIT_CODE = 2


def main() -> None:
    with usage_errors():
        # `cdk` reads the file in its working directory, and runs the app there.
        path, context = Path(CONFIG_FILE), cdk_context(os.environ)
        fleet = load_config(path, run_overrides(context, path))
        refuse_disagreement(context, fleet)
        refuse_other_account(os.environ, fleet)
        clusters = [cluster for cluster in fleet.clusters if cluster.cloud == Cloud.AWS]
        if not clusters:
            raise UsageError("The config has no cluster for `cdk`. Name a region in deployment_regions.regional.")
        for warning in fleet.warnings:
            print(one_line(f"warning: {warning}"), file=sys.stderr)
        require_node()

        from stacks.aws.assembly import assemble
        from stacks.aws.bundle import function_bundle

        assemble(fleet, clusters, function_bundle()).synth()


def require_node() -> None:
    if not shutil.which(os.environ.get("JSII_NODE", "node")):
        raise UsageError(f"CDK needs Node.js {OLDEST_NODE} or later, and there is no `node` on PATH. Install it.")
    os.environ.setdefault("JSII_SILENCE_WARNING_END_OF_LIFE_NODE_VERSION", str(OLDEST_NODE))


@contextmanager
def usage_errors() -> Iterator[None]:
    try:
        yield
    except UsageError as error:
        print(printable(f"error: {error}"), file=sys.stderr)
        sys.exit(_USAGE_EXIT_CODE)
