"""Intervals, written as in mathematics, that cut a column of numbers or dates into bins."""

import bisect
import itertools
import math
import re
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

from tallymeans._data.table.cells import date_text
from tallymeans._data.table.columns import Column
from tallymeans._data.table.spelling import seconds_of
from tallymeans._kernels.arrays import Array

_YEARS = -62_135_596_800, 253_402_300_800  # 1 to 9999, in seconds: what a date can be written as
_INTERVAL = re.compile(r"([\[(])([^,]+),([^,]+)([\])])")
_EXAMPLE = "Write intervals like '[0, 0.5)', '(-inf, 3]' or '[2020-01-01, inf)'."


class Interval(NamedTuple):
    low: float
    low_is_open: bool
    high: float
    high_is_open: bool
    is_dates: bool = False

    @staticmethod
    def parse(text: Any) -> Interval | None:
        match = _INTERVAL.fullmatch(text.strip()) if isinstance(text, str) else None
        if not match:
            return None
        (low, low_is_date), (high, high_is_date) = _bound(match[2]), _bound(match[3])
        is_mixed = low_is_date != high_is_date and math.isfinite(low - high)
        if math.isnan(low) or math.isnan(high) or is_mixed:
            return None
        # No value is infinite, so an infinite end is open however it is written.
        low_is_open = match[1] == "(" or math.isinf(low)
        high_is_open = match[4] == ")" or math.isinf(high)
        return Interval(low, low_is_open, high, high_is_open, low_is_date or high_is_date)

    def __str__(self) -> str:
        low, high = (
            date_text(end) if self.is_dates and math.isfinite(end) else repr(end).removesuffix(".0")
            for end in (self.low, self.high)
        )
        return f"{'[('[self.low_is_open]}{low}, {high}{'])'[self.high_is_open]}"

    def is_empty(self) -> bool:
        return self.low > self.high or (
            self.low == self.high and (self.low_is_open or self.high_is_open)
        )

    def ends_before(self, other: Interval) -> bool:
        return self.high < other.low or (
            self.high == other.low and (self.high_is_open or other.low_is_open)
        )


def _bound(text: str) -> tuple[float, bool]:
    """The value, or NaN, and whether it is a date."""
    try:
        return float(text), False
    except ValueError:
        seconds = seconds_of(text.strip())
        if seconds is None or not _YEARS[0] <= seconds < _YEARS[1]:
            return math.nan, True
        return seconds, True


def parse_bins(texts: Iterable[Any], name: Any) -> tuple[Interval, ...]:
    """The intervals in order, if each is sound and none overlap."""
    intervals = []
    for text in texts:
        # pandas' intervals print in this notation too.
        if (interval := Interval.parse(str(text))) is None:
            raise ValueError(f"Column {name!r} has {text!r} for an interval. {_EXAMPLE}")
        if interval.is_empty():
            raise ValueError(f"Column {name!r} has the interval {text}, which holds no value.")
        intervals.append(interval)
    if not intervals:
        raise ValueError(f"Column {name!r} has no intervals. {_EXAMPLE}")
    if len({interval.is_dates for interval in intervals}) > 1:
        raise ValueError(f"Column {name!r} has intervals of both dates and numbers.")
    intervals.sort()
    for first, second in itertools.pairwise(intervals):
        if not first.ends_before(second):
            raise ValueError(f"The intervals {first} and {second} of column {name!r} overlap.")
    return tuple(intervals)


def bins_between(cuts: list[float], is_dates: bool) -> tuple[Interval, ...]:
    ends = [-math.inf, *cuts, math.inf]
    return tuple(
        Interval(low, True, high, math.isinf(high), is_dates and bool(cuts))
        for low, high in itertools.pairwise(ends)
    )


def find_bin(bins: tuple[Interval, ...], value: float) -> float | None:
    """As `find_bins` for one float64, with None if it lies in none."""
    if value != value:
        return value
    place = bisect.bisect(bins, (value, False, math.inf, True, True)) - 1
    _, _, high, high_is_open, _ = bins[place]
    return place if place >= 0 and (value < high if high_is_open else value <= high) else None


def find_bins(bins: tuple[Interval, ...], values: Array, column: Column) -> Array:
    """Each value's bin as a float32, or NaN where the value is."""
    lows, low_is_open, highs, high_is_open, _ = zip(*bins, strict=True)
    # The ends are spelled in the data's own type, so that a float32 0.05 is not above 0.05.
    with np.errstate(over="ignore"):
        low, high = np.array([lows, highs], values.dtype)
    least = np.where(low_is_open, np.nextafter(low, np.inf), low)
    greatest = np.where(high_is_open, np.nextafter(high, -np.inf), high)
    found = np.maximum.accumulate(least).searchsorted(values, "right") - 1
    if (is_outside := (found < 0) | (values > greatest[found])).any():
        shown = ", ".join(map(str, bins[:8])) + ", ..." * (len(bins) > 8)
        column.refuse(is_outside, f"must lie in one of its intervals {shown}")
    codes = found.astype(np.float32)
    codes[np.isnan(values)] = np.nan
    return codes
