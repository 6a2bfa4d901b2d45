"""Naive Bayes on Dask: each piece is tallied where it lies, and the tallies merge in a tree."""

import warnings
from collections import Counter
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone

from tallymeans._base.estimator import all_or_nothing
from tallymeans._data.labels import NO_LABELS, encode_labels, read_labels
from tallymeans._data.table.parsing import parsed, settled
from tallymeans._data.table.schema import warn_of_dropped
from tallymeans._data.weights import read_weights
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array
from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.merging import add_tallies, publish
from tallymeans.bayes.mixed import kinds
from tallymeans.bayes.mixed.base import TableNB
from tallymeans.bayes.weighted.estimator import WeightedNB
from tallymeans.dask.pieces import (
    Piece,
    in_a_tree,
    joined,
    on_each,
    pieces_of,
    same_columns,
    shared,
    task,
)

_NO_ROWS = "X has no rows, or none with a sample_weight above zero."


class _Partial(NamedTuple):
    """The tally of some pieces."""

    blank: NaiveBayes[Any]
    columns: dict[str, Any]
    classes: Array
    tally: Any


@all_or_nothing
def fit_bayes(estimator: NaiveBayes[Any], X: Any, y: Any, sample_weight: Any) -> Any:
    if y is None:
        raise ValueError(NO_LABELS)
    if isinstance(getattr(estimator, "alpha", None), str) or estimator.calibrate:
        raise ValueError(
            "alpha='auto' and calibrate=True need all the rows in one place. Fit a sample on one "
            "machine to choose alpha, and pass it as a number."
        )
    pieces = pieces_of(X, y, sample_weight)
    # Fixed priors belong to all the classes, and a piece may lack some.
    priors = {name: None for name in ("priors", "class_prior") if hasattr(estimator, name)}
    blank = clone(estimator).set_params(**priors).set_callbacks()
    fixed = _learn_from_sample(pieces, blank) if isinstance(blank, TableNB) else {}
    found = in_a_tree(_add_up_partials, on_each(_tally, pieces, blank, fixed)).compute()
    if found is None or not found.tally.class_weights.any():
        raise ValueError(_NO_ROWS)
    publish(estimator, found.classes, found.tally, found.columns | fixed)
    if isinstance(estimator, TableNB):
        estimator._warn_of_respellings(estimator._tally_so_far())
    return estimator


def _tally(piece: Piece, blank: NaiveBayes[Any], fixed: dict[str, Any]) -> _Partial:
    rows: Any
    rows, columns = blank._read_first(piece.X)
    classes, labels = read_labels(piece.y, rows.n_rows)
    weights = read_weights(piece.weights, rows.n_rows, may_be_zero=True)
    blank._check_model(len(classes), rows.n_columns)
    if fixed:
        rows = parsed(rows, fixed["columns_"])[0]
    family = blank._family(fixed)
    with family.locating_bad_values(rows), np.errstate(all="ignore"):
        tally = family.tally(LabelledRows(rows, labels, len(classes), weights))
    return _Partial(blank, columns, classes, tally)


def _add_up_partials(partials: list[_Partial]) -> _Partial:
    blank, columns = partials[0].blank, same_columns([partial.columns for partial in partials])
    parts = [(partial.classes, partial.tally) for partial in partials]
    return _Partial(blank, columns, *add_tallies(blank, parts, columns["n_features_in_"]))


def _learn_from_sample(pieces: list[Any], blank: TableNB) -> dict[str, Any]:
    """What a first batch would fix."""
    blank._check_parameters(1, 1)
    sizes = in_a_tree(_add_up, on_each(_class_sizes, pieces)).compute()
    if not sizes:
        raise ValueError(_NO_ROWS)
    fractions = dict(zip(sizes, kinds.sample_shares(np.array([*sizes.values()])), strict=True))
    sample = in_a_tree(joined, on_each(_sample, pieces, fractions))
    found = task(_decide, sample, shared(blank), fractions, sizes.total()).compute()
    warn_of_dropped(type(blank).__name__, found["columns_"], blank.columns)
    return found


def _counted_labels(piece: Piece) -> tuple[list[Any], Any, Any]:
    """The classes, the rows that have weight, and those rows' labels."""
    classes, labels = encode_labels(piece.y)
    weights = read_weights(piece.weights, len(labels), may_be_zero=True)
    rows = np.arange(len(labels)) if weights is None else np.flatnonzero(weights)
    return list(classes), rows, labels[rows]


def _class_sizes(piece: Piece) -> Counter[Any]:
    classes, _, labels = _counted_labels(piece)
    return +Counter(dict(zip(classes, np.bincount(labels).tolist(), strict=False)))


def _add_up(sizes: list[Counter[Any]]) -> Counter[Any]:
    return sum(sizes, Counter())


def _sample(piece: Piece, fractions: dict[Any, float]) -> Piece:
    classes, rows, labels = _counted_labels(piece)
    chances = np.array([fractions.get(label, 0) for label in classes])[labels]
    return piece.take(rows[np.random.default_rng(piece.number).random(len(rows)) < chances])


def _decide(
    sample: Piece, blank: TableNB, fractions: dict[Any, float], n_rows: int
) -> dict[str, Any]:
    table, (classes, labels) = blank._read_first(sample.X)[0], encode_labels(sample.y)
    labelled = LabelledRows(table, labels, len(classes), read_weights(sample.weights, table.n_rows))
    found = settled(table, blank._decide_kinds(labelled, n_rows))
    if not isinstance(blank, WeightedNB):
        return {"columns_": found}
    with warnings.catch_warnings(action="ignore"):  # each piece gives them when it is counted
        labelled = labelled.with_rows(parsed(table, found)[0])
    stands_for = 1 / np.minimum(1, [fractions[label] for label in classes])
    terms, _ = blank._choose_terms(labelled, classes, found, stands_for)
    return {"columns_": found, "_terms": terms}
