"""Checking parameters."""

import math
from numbers import Integral, Real
from typing import Any

import numpy as np

from tallymeans._data.errors import refuse


def is_among(value: Any, options: tuple[Any, ...]) -> bool:
    return isinstance(value, str | None) and value in options


def _or_one_of(options: tuple[Any, ...]) -> str:
    return "".join(f" or {option!r}" for option in options)


def check_number(name: str, value: Any, *, also: tuple[Any, ...] = ()) -> None:
    # A huge integer has no float.
    is_number = isinstance(value, Real) and not (isinstance(value, int) and abs(value) >> 1023)
    if not (is_among(value, also) or (is_number and 0 <= float(value) < math.inf)):
        refuse(name, value, "a finite number of at least 0" + _or_one_of(also))


def check_limit(name: str, value: Any) -> None:
    if not isinstance(value, Real) or value != value:
        refuse(name, value, "a number")


def check_whole(name: str, value: Any, least: int, *, also: tuple[Any, ...] = ()) -> None:
    if not (is_among(value, also) or (isinstance(value, Integral) and int(value) >= least)):
        refuse(name, value, f"a whole number of at least {least}" + _or_one_of(also))


def check_flag(name: str, value: Any, *, also: tuple[Any, ...] = ()) -> None:
    if not (is_among(value, also) or isinstance(value, bool | np.bool_)):
        refuse(name, value, "True or False" + _or_one_of(also))


def check_option(name: str, value: Any, options: tuple[str, ...]) -> None:
    if not is_among(value, options):
        refuse(name, value, " or ".join(map(repr, options)))
