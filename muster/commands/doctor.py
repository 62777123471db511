"""`muster doctor`."""

import os

from muster.commands import options


def doctor(
    config: options.Config = options.DEFAULT_CONFIG,
    context: options.Context = None,
    cluster: options.Clusters = None,
    as_json: options.Json = False,
) -> None:
    """Say what is missing for rehearsing and for each cloud, and how to get it. Without a cdk.json, only the first.

    Example: muster doctor --cluster acme-us-east5
    """
    from muster.doctor import view
    from muster.doctor.examination import examine
    from muster.views.finishing import finish

    has_config = config != options.DEFAULT_CONFIG or os.path.lexists(config) or context or cluster
    fleet = options.load(config, context) if has_config else None
    report = examine(fleet, fleet.select(cluster) if fleet else ())
    finish(report, view.lines(report), as_json=as_json, report_dir=None)
