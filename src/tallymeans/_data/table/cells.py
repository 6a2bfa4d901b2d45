"""Single values as users have them: what is missing, and which spellings are one category."""

import contextlib
import datetime
import heapq
import math
import unicodedata
from collections.abc import Callable, Hashable
from decimal import Decimal
from numbers import Integral, Real
from typing import Any

import numpy as np

from tallymeans._data.table.spelling import (
    ISO_DATE,
    PLAIN_NUMERAL,
    date_readings,
    number_readings,
    tidied,
)
from tallymeans._engine.steps import cut

type Category = str | int | float

EPOCH = datetime.datetime(1970, 1, 1)

_SORTED_AT_A_TIME = 2**16
_TRUTHS = {"true": True, "false": False}
_ANSWERS = _TRUTHS | {"yes": True, "no": False}
_MOST_DIGITS = 80


def is_missing(value: Any) -> bool:
    if value is None or value is np.ma.masked:
        return True
    same = value == value
    # NaN and NaT differ from themselves, and pandas' NA answers with itself.
    return not same if isinstance(same, bool | np.bool_) else same is value


def category_of(value: Any) -> Category | None:
    """One form for all the ways in which a reader of files may deliver a cell; None if missing."""
    if isinstance(value, str):
        return _read_text(unicodedata.normalize("NFC", value.strip()))
    if is_missing(value):
        return None
    if isinstance(value, bool | np.bool_):
        return bool(value)
    if isinstance(value, np.datetime64):
        value = value.astype("M8[us]").item()
    if isinstance(value, datetime.date):
        return _date_text(value)
    if isinstance(value, np.timedelta64):
        return _plain(float(value / np.timedelta64(1, "s")))
    if isinstance(value, datetime.timedelta):
        return _plain(value.total_seconds())
    if isinstance(value, Integral) or (
        isinstance(value, Decimal) and value.is_finite() and value == value.to_integral()
    ):
        return int(value)
    if isinstance(value, Real | Decimal):
        # Through its shortest spelling, a float32 0.1 is the 0.1 that was meant.
        return _plain(float(str(value)) if isinstance(value, np.floating) else float(value))
    if isinstance(value, bytes):
        raise TypeError("it holds bytes, which must be decoded to strings first")
    return str(value)


def category_order(category: Category) -> tuple[bool, Category]:
    return isinstance(category, str), category


def sorted_in_steps(items: list[Any], key: Callable[[Any], Any] | None = None) -> list[Any]:
    """As `sorted`, which would keep Ctrl-C waiting on a long list."""
    if len(items) <= _SORTED_AT_A_TIME:
        return sorted(items, key=key)
    runs = [sorted(items[span], key=key) for span in cut(range(len(items)), _SORTED_AT_A_TIME)]
    return list(heapq.merge(*runs, key=key))


def folded(category: Hashable) -> Hashable:
    """What is left when case, width, spaces and the spelling of a number or a truth are ignored."""
    if not isinstance(category, str):
        return category
    text = tidied(category)
    if any(map(str.isdigit, text[:6])):
        if len(values := number_readings(text)) == 1 or PLAIN_NUMERAL.fullmatch(text):
            is_whole = len(text) < _MOST_DIGITS and text.lstrip("+-").isdecimal()
            return int(text) if is_whole else next(iter(values.values()), text)
        if len(values := date_readings(text)) == 1:
            return date_text(*values.values())
    return _ANSWERS.get(text := bare(text), text)


def bare(text: str) -> str:
    """Whatever its case, width and spaces, and with no full stop after a last letter."""
    text = tidied(text).casefold()
    return text[:-1] if text[-1:] == "." and text[-2:-1].isalpha() else text


def _read_text(text: str) -> Category | None:
    """A numeral is a number only if that prints as it does: "0420" and "3.10" are codes."""
    if ISO_DATE.match(text):
        with contextlib.suppress(OverflowError, ValueError):
            return _date_text(datetime.datetime.fromisoformat(text))
    if len(text) < _MOST_DIGITS and PLAIN_NUMERAL.fullmatch(text):
        number = int(text) if text.lstrip("+-").isdigit() else _plain(float(text))
        return number if str(number) == text else text
    return _TRUTHS.get(text.lower(), text) if text else None


def date_text(seconds: float) -> str:
    return _date_text(EPOCH + datetime.timedelta(seconds=seconds))


def _plain(number: float) -> int | float:
    return int(number) if math.isfinite(number) and number.is_integer() else number


def _date_text(moment: datetime.date) -> str:
    if isinstance(moment, datetime.datetime) and moment.tzinfo:
        moment = moment.astimezone(datetime.UTC).replace(tzinfo=None)
    return str(moment).removesuffix(" 00:00:00")
