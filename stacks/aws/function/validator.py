"""The validator: the post-deploy hook, and the way into a private cluster for `muster validate`."""

import json
from typing import Any

from stacks.aws.function.events import Context, DeployStopped, Event, shortened


def handle(event: Event, context: Context) -> dict[str, Any]:
    # Before anything else is loaded, so that nothing can make a rollback or a delete fail.
    if event.get("RequestType") == "Delete":
        return {}

    from clouds.errors import Unreachable
    from fleet.settings.validation import ValidationSettings
    from stacks.aws.function import cluster
    from validation.guards.announcement import announce, opening
    from validation.guards.gate import stops_deploy
    from validation.result import Verdict

    if "RequestType" not in event:
        return cluster.perform(event, context).to_json()

    properties = event["ResourceProperties"]
    settings = ValidationSettings(gate=properties["Gate"])
    request = json.loads(properties["Request"])
    try:
        report = cluster.perform(request, context)
    except Unreachable as error:
        said = f"{opening(request['cluster'], Verdict.UNPROVEN)} {error.cause}. {error.fix}"
        stops = settings.gate == "enforce"
    else:
        print(json.dumps(report.to_json()))
        said, stops = announce(report), stops_deploy(report, settings)
    if stops:
        raise DeployStopped(shortened(said))
    plain = said == opening(request["cluster"], Verdict.PASSED)
    return {"Data": {"Result": said if plain else shortened(f"warning: {said}")}}
