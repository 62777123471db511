"""Kubernetes resource quantities."""

import re
from fractions import Fraction
from functools import lru_cache

_QUANTITY = re.compile(
    r"([+-]?(?:[0-9]{1,40}\.?[0-9]{0,40}|\.[0-9]{1,40}))(?:[eE]([+-]?[0-9]{1,2})|([KMGTPE]i|[numkMGTPE]))?"
)
_POWERS_OF_1000 = {"n": -3, "u": -2, "m": -1, "k": 1, "M": 2, "G": 3, "T": 4, "P": 5, "E": 6}
_POWERS_OF_1024 = {"Ki": 1, "Mi": 2, "Gi": 3, "Ti": 4, "Pi": 5, "Ei": 6}
_FACTORS = {
    **{suffix: Fraction(1000) ** power for suffix, power in _POWERS_OF_1000.items()},
    **{suffix: Fraction(1024) ** power for suffix, power in _POWERS_OF_1024.items()},
}


@lru_cache(maxsize=4096, typed=True)
def parse_quantity(value: str | float) -> Fraction:
    """Return the exact amount that a quantity such as `500m` or `2Gi` stands for, or raise ValueError."""
    match = _QUANTITY.fullmatch(str(value))
    if not match:
        raise ValueError(f"{value!r} is not a Kubernetes quantity")
    number, exponent, suffix = match.groups()
    return Fraction(number) * (_FACTORS[suffix] if suffix else Fraction(10) ** int(exponent or 0))


def format_quantity(amount: Fraction) -> str:
    """Write an amount as a plain integer, or thousandths where the amount is not whole."""
    return str(amount.numerator) if amount.denominator == 1 else f"{round(amount * 1000)}m"
