"""Checks on parameter values, with messages that say what was expected."""

import math
from collections.abc import Collection, Iterable
from numbers import Integral, Real
from typing import Any

from eigenlens._messages import InputError, SettingError


def is_whole(value: Any) -> bool:
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_number(value: Any) -> bool:
    is_real = isinstance(value, Real) and not isinstance(value, bool)
    return is_real and bool(abs(value) < 1e30)


def is_list(value: Any) -> bool:
    return isinstance(value, list | tuple | range) or getattr(value, "ndim", 0) == 1


def refuse_missing_labels(labels: Iterable[Any]) -> None:
    for index, label in enumerate(labels):
        # NaN and pandas' NA are not equal to themselves, and the second has no truth either.
        if label is None or str(label == label) != "True":
            raise InputError(f"The label at position {index} is missing.")


def check_choice(name: str, value: Any, choices: Collection[Any]) -> None:
    if not any(isinstance(value, type(choice)) and value == choice for choice in choices):
        raise SettingError(f"{name} must be one of {', '.join(map(repr, choices))}, got {value!r}.")


def check_flag(name: str, value: Any) -> None:
    if not (isinstance(value, bool) or getattr(value, "dtype", None) == "bool"):
        raise SettingError(f"{name} must be true or false, got {value!r}.")


def check_whole(name: str, value: Any, low: int, high: float = math.inf) -> None:
    if not (is_whole(value) and low <= value <= high):
        span = f"from {low} to {high}" if high < math.inf else f"of {low} or more"
        raise SettingError(f"{name} must be a whole number {span}, got {value!r}.")


def check_number(name: str, value: Any, high: float = math.inf, *, zero: bool = False) -> None:
    """Require a number above 0 (or equal to it, with ``zero``) and at most ``high``."""
    if not (is_number(value) and value <= high and (value > 0 or (zero and value == 0))):
        span = "of 0 or more" if zero else "above 0"
        span += f" and at most {high:g}" if high < math.inf else ""
        raise SettingError(f"{name} must be a number {span}, got {value!r}.")


def check_pair(name: str, value: Any, high: float = math.inf) -> tuple[int, int]:
    """Return ``(rows, columns)`` from a pair, or from one number that serves for both."""
    pair = value if is_list(value) else (value, value)
    if len(pair) != 2:
        raise SettingError(f"{name} must be one number or (rows, columns), got {value!r}.")
    for side in pair:
        check_whole(f"Each side of {name}", side, 1, high)
    return int(pair[0]), int(pair[1])


def check_list(name: str, value: Any, longest: int) -> None:
    if not (is_list(value) and 1 <= len(value) <= longest):
        raise SettingError(f"{name} must be a list of 1 to {longest} entries, got {value!r}.")


def check_components(name: str, value: Any) -> None:
    """Require a count, a share of the variance, or None for all."""
    is_count, is_share = is_whole(value) and value >= 1, is_number(value) and 0 < value <= 1
    if not (value is None or is_count or is_share):
        expected = "a count, a share of the variance between 0 and 1, or None"
        raise SettingError(f"{name} must be {expected}, got {value!r}.")
