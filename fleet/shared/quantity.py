"""Kubernetes resource quantities."""

import re
from fractions import Fraction
from functools import lru_cache

_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?"
)
_FACTORS = {
    **{suffix: Fraction(1000) ** power for power, suffix in enumerate("num kMGTPE", start=-3)},
    **{f"{letter}i": Fraction(1024) ** power for power, letter in enumerate("KMGTPE", start=1)},
}


@lru_cache(maxsize=4096, typed=True)
def parse_quantity(value: str | float) -> Fraction:
    """The exact amount that a quantity such as `500m` or `2Gi` stands for. Raises ValueError for anything else."""
    match = _QUANTITY.fullmatch(str(value))
    if not match:
        raise ValueError(f"{value!r} is not a Kubernetes quantity")
    number, exponent, suffix = match.groups()
    return Fraction(number) * (_FACTORS[suffix] if suffix else Fraction(10) ** int(exponent or 0))


def format_quantity(amount: Fraction) -> str:
    """A plain integer, or thousandths where the amount is not whole."""
    return str(amount.numerator) if amount.denominator == 1 else f"{round(amount * 1000)}m"
