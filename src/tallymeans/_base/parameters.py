"""Checking parameters."""

import math
from numbers import Integral, Real
from typing import Any, NoReturn

import numpy as np

from tallymeans._kernels.arguments import Floats


class ParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. As in scikit-learn, either may be caught."""


def refuse(name: str, value: Any, expected: str) -> NoReturn:
    raise ParameterError(f"The {name!r} parameter must be {expected}, not {value!r}.")


def _is_among(value: Any, options: tuple[Any, ...]) -> bool:
    return isinstance(value, str | None) and value in options


def _or_one_of(options: tuple[Any, ...]) -> str:
    return "".join(f" or {option!r}" for option in options)


def check_number(name: str, value: Any, *, also: tuple[Any, ...] = ()) -> None:
    # A huge integer has no float.
    is_number = isinstance(value, Real) and not (isinstance(value, int) and abs(value) >> 1023)
    if not (_is_among(value, also) or (is_number and 0 <= float(value) < math.inf)):
        refuse(name, value, "a finite number of at least 0" + _or_one_of(also))


def check_limit(name: str, value: Any) -> None:
    if not isinstance(value, Real) or value != value:
        refuse(name, value, "a number")


def check_whole(name: str, value: Any, least: int, *, also: tuple[Any, ...] = ()) -> None:
    if not (_is_among(value, also) or (isinstance(value, Integral) and int(value) >= least)):
        refuse(name, value, f"a whole number of at least {least}" + _or_one_of(also))


def check_flag(name: str, value: Any, *, also: tuple[Any, ...] = ()) -> None:
    if not (_is_among(value, also) or isinstance(value, bool | np.bool_)):
        refuse(name, value, "True or False" + _or_one_of(also))


def check_option(name: str, value: Any, options: tuple[str, ...]) -> None:
    if not _is_among(value, options):
        refuse(name, value, " or ".join(map(repr, options)))


def as_floats(name: str, value: Any) -> Floats:
    """The value as a float64 array, if it holds only real numbers."""
    try:
        array = np.asarray(value)
        if array.dtype.kind in "biufO" and value is not None:
            return array.astype(np.float64, copy=False)
        cause = f"its dtype is {array.dtype}"
    except (OverflowError, TypeError, ValueError) as error:
        cause = str(error)
    raise ParameterError(f"{name} must hold real numbers, but {cause}.")
