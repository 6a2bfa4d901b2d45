"""The rows that terms are chosen on: a bounded sample, in which the copies of a row are one.

A row that is left out must take its copies along, or they would vouch for it. But among a few
columns of categories, rows are equal by chance, and each is an observation of its own.
"""

import math
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from tallymeans._data.table.encoders import Levels
from tallymeans._data.table.reading import Table, map_columns
from tallymeans._data.table.schema import Schema
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans.bayes.mixed.kinds import draw
from tallymeans.bayes.weighted.cells import bin_codes, categorical
from tallymeans.bayes.weighted.terms import Bins, in_cell_order

_MOST_ROWS, _MOST_CELLS, _MOST_CHARACTERS = 50_000, 2**23, 2**25
_FINE_BINS = 256
#: A bin's rank counts the rows below it, and for this share the distinct values. So a column that
#: is mostly one value keeps room for its others.
_DISTINCT_SHARE = 0.3
#: Equal rows are copies if there are enough different ones, few would be equal by chance, and few
#: come with several labels.
_LEAST_PATTERNS, _MOST_CHANCE, _MOST_CONFLICTS = 30, 0.05, 0.1
_SMALL_COUNT = 10
_MIXER = np.uint64(0x9E3779B97F4A7C15)


class Observations(NamedTuple):
    """Distinct labelled rows, in a random order."""

    labelled: LabelledRows[Table]  # with only the columns of text
    #: The weight of one observation, unless equal rows are copies: then each of these is one.
    unit: float | None
    levels: Levels
    bins: dict[Hashable, Bins]
    codes: Labels  # (columns, rows): the cells
    stands_for: Floats | None  # by class, the weight of all its rows over that of these


def sample_size(table: Table, kinds: Schema) -> int:
    texts = table.select(name for name, kind in kinds.items() if kind.kind == "text")
    some = texts.take(np.linspace(0, table.n_rows - 1, min(200, table.n_rows), dtype=np.intp))
    length = sum(len(text or "") for c in some.columns.values() for text in c.texts()) / some.n_rows
    return int(max(100, min(_MOST_ROWS, _MOST_CELLS / len(kinds), _MOST_CHARACTERS / (1 + length))))


def observe(whole: LabelledRows[Table], kinds: Schema) -> Observations:
    labelled, stands_for = _sampled(whole, kinds)
    table, k, cell_kinds = labelled.rows, labelled.n_labels, in_cell_order(kinds)
    levels, categories = categorical(kinds).learn(table, None)
    codes = np.empty((len(cell_kinds), table.n_rows), np.int32)
    codes[: len(levels.kinds)] = categories.values.T + 1
    numbers = {n: kind.is_dates for n, kind in cell_kinds.items() if kind.is_numeric}
    texts = table.select(name for name, kind in kinds.items() if kind.kind == "text")

    def values_of(name: Hashable) -> Floats:
        return np.asarray(table.columns[name].numbers(numbers[name]), np.float64)

    keys = np.zeros(table.n_rows, np.uint64)
    for column in [*codes[: len(levels.kinds)], *(c.distinct()[1] for c in texts.columns.values())]:
        _mix(keys, column.astype(np.uint64))
    for name in numbers:
        # The same bits for every NaN, and for both zeros.
        _mix(keys, (np.fmin(values_of(name), np.inf) + 0.0).view(np.uint64))
    firsts, weights, n_patterns = _distinct(keys, labelled)
    codes = codes.take(firsts, axis=1)

    def cut(item: tuple[Hashable, Labels]) -> tuple[Bins, float]:
        name, out = item
        bins, chance = _fine_bins(values := values_of(name)[firsts])
        bin_codes(bins, values, out)
        return bins, chance

    items = list(zip(numbers, codes[len(levels.kinds) :], strict=True))
    found = dict(zip(numbers, map_columns(cut, items, len(firsts)), strict=True))
    chances = [_chance_of_a_match(np.bincount(own)) for own in codes[: len(levels.kinds)]]
    chances += [chance for _, chance in found.values()] + [0.0] * texts.n_columns
    are_copies = (
        n_patterns >= _LEAST_PATTERNS
        and n_patterns * math.prod(chances) <= _MOST_CHANCE
        and len(firsts) - n_patterns <= _MOST_CONFLICTS * n_patterns
    )
    distinct = LabelledRows(texts.take(firsts), labelled.labels[firsts], k, weights)
    bins = {name: bins for name, (bins, _) in found.items()}
    unit = None if are_copies else _unit(weights, table.n_rows, len(firsts) > n_patterns)
    return Observations(distinct, unit, levels, bins, codes, stands_for)


def _unit(weights: Floats, n_rows: int, has_conflicts: bool) -> float:
    """The weight of one observation, from those of the distinct rows.

    Whole weights are counts if they are small, or if no row comes twice, as in a table of counts.
    """
    mean = float(weights.sum()) / n_rows
    are_whole = weights.max() < 2**53 and (weights == weights.round()).all()
    if not (are_whole and (mean <= _SMALL_COUNT or len(weights) == n_rows)):
        return mean
    # Where chance has a part, a common factor means that the whole table was repeated.
    is_telling = has_conflicts and len(weights) >= _LEAST_PATTERNS
    return float(np.gcd.reduce(weights.astype(np.int64))) if is_telling else 1.0


def _sampled(
    whole: LabelledRows[Table], kinds: Schema
) -> tuple[LabelledRows[Table], Floats | None]:
    labels, weights, k = whole.labels, whole.weights, whole.n_labels
    counted = None if weights is None or weights.all() else np.flatnonzero(weights)
    own = labels if counted is None else labels[counted]
    if len(own) <= (size := sample_size(whole.rows, kinds)):
        return whole if counted is None else whole.take(counted), None
    drawn = draw(own, k, size)
    sample = whole.take(drawn if counted is None else counted[drawn])
    sizes = np.bincount(sample.labels, sample.weights, k)
    return sample, np.bincount(labels, weights, k) / np.where(sizes, sizes, 1)


def _mix(keys: Array, values: Any) -> None:
    keys ^= values
    keys ^= keys >> np.uint64(32)
    keys *= _MIXER
    keys += _MIXER


def _distinct(keys: Array, labelled: LabelledRows[Table]) -> tuple[Positions, Floats, int]:
    """A row for each key and label, the weight of all such, and the number of different keys."""
    _mix(keys, np.uint64(0))
    n_bits = np.uint64(labelled.n_labels.bit_length())
    keys = (keys >> n_bits << n_bits) | labelled.labels.astype(np.uint64)
    changes = np.diff(keys[order := keys.argsort()], prepend=~keys[order[:1]])
    starts = np.flatnonzero(changes)
    amounts = np.ones(len(keys)) if labelled.weights is None else labelled.weights[order]
    n_patterns = 1 + np.count_nonzero(np.diff(keys[order[starts]] >> n_bits))
    return order[starts], np.add.reduceat(amounts, starts), int(n_patterns)


def _chance_of_a_match(counts: Array) -> float:
    return float(((counts / counts.sum()) ** 2).sum())


def _fine_bins(values: Floats) -> tuple[Bins, float]:
    """The bins, and the chance that two rows are equal in this column."""
    present = np.sort(values[~np.isnan(values)])
    if not len(present):
        return Bins(np.zeros(0), np.zeros(1)), 1.0
    ends = np.append(np.flatnonzero(present[1:] > present[:-1]) + 1, len(present))
    chance = _chance_of_a_match(np.diff(ends, prepend=0, append=len(values)))
    tops = (1 - _DISTINCT_SHARE) * ends / ends[-1]
    tops += _DISTINCT_SHARE * np.arange(1, len(ends) + 1) / len(ends)
    lasts = last_of_each(tops, _FINE_BINS)
    cuts = _short_middles(present[ends[lasts[:-1]] - 1], present[ends[lasts[:-1]]])
    return Bins(cuts, tops[lasts] - np.diff(tops[lasts], prepend=0) / 2), chance


def last_of_each(tops: Floats, most: int) -> Positions:
    """Join neighbours, whose ranks end at `tops`, into at most so many groups of like size."""
    if len(tops) <= most:
        return np.arange(len(tops))
    middles = tops - np.diff(tops, prepend=0) / 2
    return np.flatnonzero(np.diff((middles * most).astype(np.intp), append=most + 1))


@np.errstate(all="ignore")
def _short_middles(lows: Floats, highs: Floats) -> Floats:
    """Numbers with few digits, from each low up to below its high."""
    digits = 1 - np.floor(np.log10(highs - lows))
    scales, middles = 10.0 ** np.abs(digits), lows / 2 + highs / 2
    short = np.where(
        digits > 0, np.round(middles * scales) / scales, np.round(middles / scales) * scales
    )
    return np.where((lows <= short) & (short < highs), short, lows)
