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
    from validation.guards.announcement import Announcement
    from validation.guards.gate import lets_through, opening
    from validation.result import Verdict
    from validation.tasks.request import Request

    if "RequestType" not in event:
        return cluster.perform(Request.from_json(event), context).to_json()

    properties = event["ResourceProperties"]
    settings = ValidationSettings(gate=properties["Gate"])
    request = Request.from_json(json.loads(properties["Request"]))
    try:
        report = cluster.perform(request, context)
    except Unreachable as error:
        sentence = f"{opening(request.cluster, Verdict.UNPROVEN)} {error.cause}. {error.fix}"
        said = Announcement(request.cluster, Verdict.UNPROVEN, sentence)
    else:
        print(json.dumps(report.to_json()))
        said = Announcement.of(report)
    if not lets_through(said.verdict, settings):
        raise DeployStopped(shortened(said.sentence))
    result = shortened(f"warning: {said.sentence}") if said.is_warning else said.sentence
    return {"Data": {"Result": result, "Verdict": said.verdict.value}}
