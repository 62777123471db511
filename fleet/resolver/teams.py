"""Place the teams in one cluster."""

from collections.abc import Mapping, Sequence

from fleet.model import Pool, SystemChoice, Team
from fleet.settings.teams import QUOTA_RESOURCES, TeamSettings
from fleet.shared.errors import Mistake
from fleet.shared.quantity import parse_quantity
from fleet.systems import TEAM_SCHEDULERS


def resolve_teams(
    teams: Mapping[str, TeamSettings], cluster: str, systems: Mapping[str, SystemChoice], pools: Sequence[Pool]
) -> tuple[tuple[Team, ...], list[Mistake]]:
    available = [key for key in TEAM_SCHEDULERS if systems[key].enabled]
    counted = {pool.name for pool in pools if pool.for_teams}
    resolved, mistakes = [], []
    for name, team in teams.items():
        scheduler = team.scheduler or next(iter(available), None)
        if scheduler is None:
            problem = f"needs one of {', '.join(TEAM_SCHEDULERS)}, and all are off in {cluster}"
            mistakes.append(Mistake(f"teams.{name}", problem))
        elif scheduler not in available:
            problem = f"is off in {cluster} ({systems[scheduler].source}); turn it on, or use one that is on"
            mistakes.append(
                Mistake(f"teams.{name}.scheduler", f"{problem}: {', '.join(available) or 'none'}", scheduler)
            )
        else:
            accelerators = {key: int(parse_quantity(amount)) for key, amount in team.quota.items() if key in counted}
            limits = {QUOTA_RESOURCES[key]: amount for key, amount in team.quota.items() if key in QUOTA_RESOURCES}
            resolved.append(Team(name, scheduler, tuple(team.groups), accelerators, limits, team.borrow, team.paused))
    return tuple(resolved), mistakes
