"""Checks of single parameters."""

import math
import numbers
from typing import Any

import numpy as np


def check_choice(name: str, value: Any, *choices: str) -> str:
    if not isinstance(value, str) or value not in choices:
        raise ValueError(f"{name} must be one of {', '.join(choices)}; got {value!r}.")
    return value


def check_integer(name: str, value: Any, least: int, most: float = math.inf) -> int:
    if isinstance(value, bool) or not isinstance(value, numbers.Integral):
        raise ValueError(f"{name} must be a whole number; got {value!r}.")
    if not least <= int(value) <= most:
        limits = f"at least {least}" if most == math.inf else f"from {least} to {most:,}"
        raise ValueError(f"{name} must be {limits}; got {value}.")
    return int(value)


def check_number(name: str, value: Any, *, zero: bool = False) -> float:
    """A finite number above 0, or also 0 itself if `zero`."""
    is_number = isinstance(value, numbers.Real) and not isinstance(value, bool)
    if not (is_number and math.isfinite(value) and (value > 0 or (zero and value == 0))):
        raise ValueError(
            f"{name} must be a number {'of at least' if zero else 'above'} 0; got {value!r}."
        )
    return float(value)


def draw_seed(random_state: Any) -> int:
    if random_state is None:
        return int(np.random.default_rng().integers(2**31))
    if isinstance(random_state, np.random.RandomState):
        return int(random_state.randint(2**31))
    return check_integer("random_state", random_state, 0, 2**32 - 1)


def auto_or_number(name: str, value: Any, *, zero: bool = False) -> float | None:
    """None for "auto"."""
    return (
        None if isinstance(value, str) and value == "auto" else check_number(name, value, zero=zero)
    )
