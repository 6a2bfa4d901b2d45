"""Deciding each column's kind, from the user's wishes and the first batch."""

from collections.abc import Hashable, Iterable, Mapping
from typing import Any, NamedTuple

import numpy as np

from tallymeans._base.columns import Column
from tallymeans._base.notices import warn
from tallymeans._base.parameters import refuse
from tallymeans._base.tables import Table
from tallymeans._kernels.arguments import Array, Floats, Labels
from tallymeans.bayes.mixed.bins import Interval, bins_between, parse_bins
from tallymeans.bayes.mixed.evidence import Histogram

KINDS = ("gaussian", "binned", "categorical", "bernoulli", "multinomial", "text", "drop")

#: Kinds and bins are learned from about this many rows.
SAMPLE_ROWS = 50_000
_LEAST_ROWS = 20  # with fewer, distinct values are no sign of an id
_NEAR_UNIQUE = 0.8  # the share of the rows whose value no other row has
_COUNTER_GAPS = 20  # a row counter's range, over its rows: it may have been sampled
_CHOSEN = "chosen in `columns`"


class ColumnKind(NamedTuple):
    """How a column is modelled, and why. Dates are read as seconds from 1970."""

    kind: str
    why: str
    bins: tuple[Interval, ...] = ()
    is_dates: bool = False

    def __repr__(self) -> str:
        return f"<{self.describe()}: {self.why}>"

    def describe(self) -> str:
        return " ".join([self.kind + " dates" * self.is_dates, *map(str, self.bins)])


class Sample(NamedTuple):
    rows: Array
    labels: Labels
    weights: Floats


def read_wishes(columns: Any) -> dict[Hashable, str | ColumnKind]:
    if columns is not None and not isinstance(columns, Mapping):
        refuse("columns", columns, "a dict from column to kind, or None")
    wishes: dict[Hashable, str | ColumnKind] = {}
    for name, wish in (columns or {}).items():
        if isinstance(wish, ColumnKind) or (isinstance(wish, str) and wish in KINDS):
            wishes[name] = wish
        elif isinstance(wish, Iterable) and not isinstance(wish, str):
            bins = parse_bins(wish, name)
            wishes[name] = ColumnKind("binned", _CHOSEN, bins, bins[0].is_dates)
        else:
            refuse(f"columns[{name!r}]", wish, f"one of {KINDS} or a list of intervals")
    return wishes


def decide_kinds(
    table: Table, labels: Labels, weights: Floats | None, columns: Any, n_rows: int = 0
) -> dict[Hashable, ColumnKind]:
    """If the table is itself a sample, `n_rows` is how many rows it was drawn from."""
    wishes = read_wishes(columns)
    if unknown := [name for name in wishes if name not in table.columns]:
        raise ValueError(
            f"`columns` names {unknown}, which X lacks. It has {list(table.columns)[:30]}."
        )
    weights = np.ones(len(labels)) if weights is None else weights
    counted = np.flatnonzero(weights)
    if len(counted) == 0 and not all(isinstance(wishes.get(n), ColumnKind) for n in table.columns):
        raise ValueError("The first batch fixes the columns' kinds, so it needs some weight.")
    everything = Sample(counted, labels[counted], weights[counted])
    shares = sample_shares(np.bincount(everything.labels))[everything.labels]
    drawn = counted[np.random.default_rng(0).random(len(counted)) < shares]
    sample = Sample(drawn, labels[drawn], weights[drawn])
    return {
        name: _decide(column, wishes.get(name), sample, everything, max(n_rows, len(counted)))
        for name, column in table.columns.items()
    }


def sample_shares(class_sizes: Array) -> Floats:
    """The share of each class's rows to draw: the same for all, but larger for a rare class."""
    least = SAMPLE_ROWS / 4 / max(1, int(np.count_nonzero(class_sizes)))
    return np.maximum(SAMPLE_ROWS / max(1, class_sizes.sum()), least / np.maximum(class_sizes, 1))


def warn_of_dropped(kinds: dict[Hashable, ColumnKind], columns: Any) -> None:
    dropped = [
        f"{name!r} ({kind.why})"
        for name, kind in kinds.items()
        if kind.kind == "drop" and name not in (columns or {})
    ]
    if dropped:
        warn(
            f"MixedNB leaves out {', '.join(dropped)}. Give a kind in `columns` to use one, "
            "or 'drop' to silence this."
        )


def _decide(
    whole: Column, wish: str | ColumnKind | None, sample: Sample, everything: Sample, n_rows: int
) -> ColumnKind:
    if isinstance(wish, ColumnKind):
        return wish
    if wish not in (None, "gaussian", "binned"):
        return ColumnKind(wish, _CHOSEN)
    column = whole.take(sample.rows)
    if (content := column.content()) == "nothing":
        sample, column = everything, whole.take(everything.rows)
        content = column.content()
    if wish is not None:
        is_dates = content == "dates"
        if wish == "gaussian":
            return ColumnKind(wish, _CHOSEN, (), is_dates)
        cuts = [] if content == "nothing" else _cuts(_histogram(column, sample, is_dates), is_dates)
        return ColumnKind(wish, _CHOSEN, bins_between(cuts, is_dates), is_dates)
    if content == "nothing":
        return ColumnKind("drop", "no values")
    if content in ("numbers", "dates"):
        is_dates = content == "dates"
        if not is_dates and _counts_rows(column, whole, everything.rows, n_rows):
            return ColumnKind("drop", "a row counter")
        return _weigh(_histogram(column, sample, is_dates), is_dates)
    if _is_near_unique(column) and _is_near_unique(whole.take(everything.rows)):
        return ColumnKind("drop", "nearly every value is different")
    return ColumnKind("categorical", f"it holds {content}")


def _weigh(histogram: Histogram, is_dates: bool) -> ColumnKind:
    gaussian, binned = histogram.held_out_likelihoods()
    why = f"held-out log-likelihood {gaussian:.4f} if Gaussian, {binned:.4f} if binned"
    if binned > gaussian + 1e-9:
        bins = bins_between(_cuts(histogram, is_dates), is_dates)
        return ColumnKind("binned", why, bins, is_dates)
    return ColumnKind("gaussian", why, (), is_dates)


def _cuts(histogram: Histogram, is_dates: bool) -> list[float]:
    # A date is written to the microsecond.
    return histogram.cuts(6) if is_dates else histogram.cuts()


def _histogram(column: Column, sample: Sample, is_dates: bool) -> Histogram:
    values = column.numbers(is_dates).astype(np.float64)
    present = ~np.isnan(values)
    return Histogram.of(values[present], sample.labels[present], sample.weights[present])


def _is_near_unique(column: Column) -> bool:
    categories, codes = column.categories()
    is_present = np.array([category is not None for category in categories])
    counts = np.bincount(codes[is_present[codes]])
    return bool(counts.sum() >= _LEAST_ROWS and np.sum(counts == 1) > _NEAR_UNIQUE * counts.sum())


def _counts_rows(sampled: Column, whole: Column, counted: Array, n_rows: int) -> bool:
    """Whole numbers, none repeated, too close together for that to be chance."""
    values = sampled.numbers(False)
    if not (_are_distinct_wholes(values) and len(values) >= _LEAST_ROWS):
        return False
    values = whole.take(counted).numbers(False)
    n, span = len(values), float(values.max()) - float(values.min()) + 1
    # Among n draws from this span, about n * n / (2 * span) pairs would be equal.
    is_telling = n * n / (2 * span) > 7 or (n < n_rows <= span)
    return span <= _COUNTER_GAPS * n_rows and is_telling and _are_distinct_wholes(values)


def _are_distinct_wholes(values: Array) -> bool:
    return bool((values == np.trunc(values)).all() and np.diff(np.sort(values)).all())
