"""Deciding what each column holds, from the user's choices and the first batch."""

from collections.abc import Hashable

import numpy as np

from tallymeans._data.table.columns import Column
from tallymeans._data.table.reading import Table, map_columns
from tallymeans._data.table.schema import Choice, ColumnKind, Schema, check_names
from tallymeans._data.table.survey import SAMPLE_ROWS, Sampled, survey
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans.bayes.mixed.evidence import Histogram

_ROWS_AT_A_TIME = 2**16


def decide_kinds(
    labelled: LabelledRows[Table], choices: dict[Hashable, Choice], n_rows: int = 0
) -> Schema:
    """As `survey` gives them. If the table is a sample, `n_rows` is how many it was drawn from."""
    table, labels, weights = labelled.rows, labelled.labels, labelled.weights
    check_names("columns", choices, names := list(table.columns))
    counted: Array | slice = slice(None) if weights is None else np.flatnonzero(weights)
    is_given = all(isinstance(choices.get(name, Choice()).kind, ColumnKind) for name in names)
    if not (len(counted_labels := labels[counted]) or is_given):
        raise ValueError("The first batch fixes the columns' kinds, so it needs some weight.")
    rows = draw(counted_labels, labelled.n_labels) if len(counted_labels) else np.zeros(0, int)
    rows = rows if isinstance(counted, slice) else counted[rows]
    is_all = len(rows) == table.n_rows
    sampled = Sampled(slice(None) if is_all else rows, counted, max(n_rows, len(counted_labels)))

    def are_codes(texts: Column, numbers: Column) -> bool:
        """Whether they predict held-out labels better as categories."""
        values = numbers.numbers(False)
        if not (is_present := ~np.isnan(values)).any():
            return False
        kept = rows[is_present]
        known = labels[kept], np.ones(len(kept)) if weights is None else weights[kept]
        categories, codes = texts.categories()
        # In the order of their values, so that the folds are the same for both.
        order = np.zeros(len(categories))
        order[codes[is_present]] = values[is_present]
        ranks = np.lexsort((np.array(list(map(str, categories))), order)).argsort().astype(float)
        as_numbers = max(Histogram.of(values[is_present], *known).held_out_likelihoods())
        return (
            Histogram.of(ranks[codes[is_present]], *known).held_out_as_categories()
            > as_numbers + 1e-9
        )

    def decide(name: Hashable) -> ColumnKind:
        return survey(table.columns[name], choices.get(name, Choice()), sampled, are_codes)

    return dict(zip(names, map_columns(decide, names, len(rows)), strict=True))


def draw(labels: Labels, n_labels: int, size: int = SAMPLE_ROWS) -> Positions:
    """The positions of the sample. They depend on the labels alone."""
    spans = cut(range(len(labels)), _ROWS_AT_A_TIME)
    sizes = run_all(lambda span: np.bincount(labels[span], minlength=n_labels), spans)
    fractions = sample_shares(np.sum(sizes, axis=0), size)

    def draw_some(span: slice) -> Positions:
        random = np.random.Generator(np.random.PCG64(0).advance(span.start))
        draws = random.random(span.stop - span.start)
        return span.start + np.flatnonzero(draws < fractions[labels[span]])

    return np.concatenate(run_all(draw_some, spans))


def sample_shares(class_sizes: Array, size: int = SAMPLE_ROWS) -> Floats:
    """The share of each class's rows to draw: the same for all, but larger for a rare class."""
    least = size / 4 / max(1, int(np.count_nonzero(class_sizes)))
    return np.maximum(size / max(1, class_sizes.sum()), least / np.maximum(class_sizes, 1))
