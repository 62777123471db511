"""Every system's `System`, collected from its home."""

from charts.system import System, TeamSupport
from fleet.model import Cluster
from fleet.systems import TEAM_SCHEDULERS, homes

# In the order of the alphabet. Parts of the plan follow it, so another order would change every deployed cluster.
BY_KEY: dict[str, System] = {key: home.SYSTEM for key, home in sorted(homes("charts").items())}
# In the order of installation.
SYSTEMS = tuple(sorted(BY_KEY.values(), key=lambda system: system.stage))


def _team_support(key: str) -> TeamSupport:
    support = BY_KEY[key].teams
    if support is None:
        raise TypeError(f"fleet.systems lists {key} as a scheduler, so its System needs `teams`.")
    return support


# The systems that can hold a team's queue, in order of preference.
SCHEDULERS = {key: _team_support(key) for key in TEAM_SCHEDULERS}


def enabled_systems(cluster: Cluster) -> tuple[System, ...]:
    return tuple(system for system in SYSTEMS if cluster.enabled(system.key))
