"""`muster images`."""

from muster.commands import options
from muster.views.terminal import say, say_json


def images(
    config: options.Config = options.DEFAULT_CONFIG,
    context: options.Context = None,
    cluster: options.Clusters = None,
    as_json: options.Json = False,
) -> None:
    """List every image of the plan. With image_registry, each line has the source and then its place in the mirror.

    Example: muster images | xargs -L1 crane copy
    """
    from muster.workflows.mirroring import images_of

    pairs = images_of(options.load(config, context, need_charts=False).select(cluster))
    if as_json:
        say_json({"schema": 1, "images": [{"source": source, "image": used} for source, used in pairs]})
    else:
        say("\n".join(source if source == used else f"{source} {used}" for source, used in pairs))
