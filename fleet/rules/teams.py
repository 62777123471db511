"""Rules for teams and their quotas."""

import re
from collections.abc import Iterator
from fractions import Fraction

from fleet.settings.context import Settings
from fleet.settings.teams import QUOTA_RESOURCES
from fleet.shared.errors import Mistake, choices
from fleet.shared.quantity import parse_quantity
from fleet.tables.machines import ACCELERATED, find_machine

# A team's name is also that of its namespace and queue, so it may not be one that a system has.
# A new system need not be added: `charts.rules` refuses the namespace of every release.
_RESERVED = re.compile(r"default|root|slurm|slinky|yunikorn|cert-manager|(kube|gke|muster)-.*|.*-system")


def mistakes(settings: Settings) -> Iterator[Mistake]:
    # A pool whose machine type is unknown has its own mistake already.
    pools = {
        name
        for name, pool in settings.node_pools.items()
        if pool.machine_type in ACCELERATED or find_machine(pool.machine_type) is None
    }
    for name, team in settings.teams.items():
        if _RESERVED.fullmatch(name):
            yield name_is_taken(name)
        for key, amount in team.quota.items():
            path = f"teams.{name}.quota.{key}"
            if key not in pools and key not in QUOTA_RESOURCES:
                problem = f"is not an accelerator pool or a resource; {choices(key, {*pools, *QUOTA_RESOURCES})}"
                yield Mistake(path, problem, amount, (f"node_pools.{key}",))
            elif problem := _amount_problem(key, parse_quantity(amount)):
                yield Mistake(path, problem, amount)


def name_is_taken(team: str) -> Mistake:
    return Mistake(f"teams.{team}", "this name is taken by a system's namespace or queue; choose another")


def _amount_problem(key: str, amount: Fraction) -> str:
    if key in ("cpu", "memory") and amount == 0:
        # Some schedulers would read it as no limit.
        return "must be more than 0; set paused to stop a team"
    if key == "cpu":
        return "" if (amount * 1000).denominator == 1 else 'must be a multiple of "1m"'
    if key == "memory" and amount < 2**20:
        return 'is a number of bytes; give it a unit, as in "64Gi"'
    return "" if amount.denominator == 1 else "must be a whole number"
