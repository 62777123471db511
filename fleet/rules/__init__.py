"""Rules that span several keys of the config. Each is a pure function from the settings to their mistakes."""

from collections.abc import Iterator, Sequence

from fleet.rules import aws, clusters, gcp, pools, teams
from fleet.settings.context import Settings
from fleet.shared.errors import Mistake
from fleet.sites import Site


def find_mistakes(settings: Settings, sites: Sequence[Site]) -> Iterator[Mistake]:
    for rules in (clusters, pools, aws, gcp, teams):
        yield from rules.mistakes(settings, sites)
