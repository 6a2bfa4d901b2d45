"""Deciding each column's kind, from the user's overrides and the first batch."""

import functools
from collections.abc import Callable, Hashable, Iterable, Mapping
from typing import Any, NamedTuple, cast

import numpy as np

from tallymeans._data.errors import refuse, warn
from tallymeans._data.table.bins import bins_between, parse_bins
from tallymeans._data.table.columns import Column
from tallymeans._data.table.reading import Table, map_columns
from tallymeans._data.table.schema import ColumnKind, Schema, is_near_unique, is_row_counter
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans.bayes.mixed.evidence import Histogram
from tallymeans.bayes.mixed.registry import KINDS

#: Kinds and bins are learned from about this many rows.
SAMPLE_ROWS = 50_000
_ROWS_AT_A_TIME = 2**16
_CHOSEN = "chosen in `columns`"


class Sample(NamedTuple):
    rows: Array
    labels: Labels
    weights: Floats


def read_overrides(columns: Any) -> dict[Hashable, str | ColumnKind]:
    if columns is not None and not isinstance(columns, Mapping):
        refuse("columns", columns, "a dict from column to kind, or None")
    overrides: dict[Hashable, str | ColumnKind] = {}
    names = (*KINDS, "drop")
    for name, override in (columns or {}).items():
        if isinstance(override, ColumnKind) or (isinstance(override, str) and override in names):
            overrides[name] = override
        elif isinstance(override, Iterable) and not isinstance(override, str):
            bins = parse_bins(override, name)
            overrides[name] = ColumnKind("binned", _CHOSEN, bins, bins[0].is_dates)
        else:
            refuse(f"columns[{name!r}]", override, f"one of {names} or a list of intervals")
    return overrides


def decide_kinds(labelled: LabelledRows[Table], columns: Any, n_rows: int = 0) -> Schema:
    """If the table is itself a sample, `n_rows` is how many rows it was drawn from."""
    table, labels, weights = labelled.rows, labelled.labels, labelled.weights
    overrides = read_overrides(columns)
    if unknown := [name for name in overrides if name not in table.columns]:
        raise ValueError(
            f"`columns` names {unknown}, which X lacks. It has {list(table.columns)[:30]}."
        )
    counted = None if weights is None else np.flatnonzero(weights)
    counted_labels = labels if counted is None else labels[counted]
    if len(counted_labels) == 0:
        if not all(isinstance(overrides.get(name), ColumnKind) for name in table.columns):
            raise ValueError("The first batch fixes the columns' kinds, so it needs some weight.")
        return {name: cast(ColumnKind, overrides[name]) for name in table.columns}

    def sample_of(positions: Array) -> Sample:
        rows = positions if counted is None else counted[positions]
        return Sample(rows, labels[rows], np.ones(len(rows)) if weights is None else weights[rows])

    sample = sample_of(_draw(counted_labels, labelled.n_labels))
    everything = functools.cache(lambda: sample_of(np.arange(len(counted_labels))))
    n_rows = max(n_rows, len(counted_labels))

    def decide(name: Hashable) -> ColumnKind:
        return _decide(table.columns[name], overrides.get(name), sample, everything, n_rows)

    names = list(table.columns)
    return dict(zip(names, map_columns(decide, names, len(sample.rows)), strict=True))


def _draw(labels: Labels, n_labels: int) -> Positions:
    """The positions of the sample. They depend on the labels alone."""
    spans = cut(range(len(labels)), _ROWS_AT_A_TIME)
    sizes = run_all(lambda span: np.bincount(labels[span], minlength=n_labels), spans)
    fractions = sample_shares(np.sum(sizes, axis=0))

    def draw(span: slice) -> Positions:
        random = np.random.Generator(np.random.PCG64(0).advance(span.start))
        draws = random.random(span.stop - span.start)
        return span.start + np.flatnonzero(draws < fractions[labels[span]])

    return np.concatenate(run_all(draw, spans))


def sample_shares(class_sizes: Array) -> Floats:
    """The share of each class's rows to draw: the same for all, but larger for a rare class."""
    least = SAMPLE_ROWS / 4 / max(1, int(np.count_nonzero(class_sizes)))
    return np.maximum(SAMPLE_ROWS / max(1, class_sizes.sum()), least / np.maximum(class_sizes, 1))


def warn_of_dropped(kinds: Schema, columns: Any) -> None:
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
    whole: Column,
    override: str | ColumnKind | None,
    sample: Sample,
    everything: Callable[[], Sample],
    n_rows: int,
) -> ColumnKind:
    if isinstance(override, ColumnKind):
        return override
    if override not in (None, "gaussian", "binned"):
        return ColumnKind(override, _CHOSEN)
    column = whole.take(sample.rows)
    if (content := column.content()) == "nothing":
        sample, column = everything(), whole.take(everything().rows)
        content = column.content()
    if override is not None:
        is_dates = content == "dates"
        if override == "gaussian":
            return ColumnKind(override, _CHOSEN, (), is_dates)
        cuts = [] if content == "nothing" else _cuts(_histogram(column, sample, is_dates), is_dates)
        return ColumnKind(override, _CHOSEN, bins_between(cuts, is_dates), is_dates)
    if content == "nothing":
        return ColumnKind("drop", "no values")
    if content in ("numbers", "dates"):
        is_dates = content == "dates"
        if not is_dates and is_row_counter(column, lambda: whole.take(everything().rows), n_rows):
            return ColumnKind("drop", "a row counter")
        return _weigh(_histogram(column, sample, is_dates), is_dates)
    if is_near_unique(column) and is_near_unique(whole.take(everything().rows)):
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
