"""Naive Bayes on Dask: each piece is tallied where it lies, and the tallies merge in a tree."""

from collections import Counter
from typing import Any

import numpy as np
from sklearn.base import clone

from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.labels import NO_LABELS, encode_labels
from tallymeans._base.tables import as_table
from tallymeans._base.weights import read_weights
from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.merging import merge
from tallymeans.bayes.mixed import kinds
from tallymeans.bayes.mixed.estimator import MixedNB
from tallymeans.dask.pieces import Piece, in_a_tree, joined, on_each, pieces_of, shared, task

_NO_ROWS = "X has no rows, or none with a sample_weight above zero."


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
    if isinstance(estimator, MixedNB):
        blank.set_params(columns=_learn_kinds(pieces, estimator.columns))
    merged = in_a_tree(merge, on_each(_tally, pieces, blank)).compute()
    if merged is None or not merged.class_count_.any():
        raise ValueError(_NO_ROWS)
    estimator._check_model(len(merged.classes_), merged.n_features_in_)
    with np.errstate(all="ignore"):
        tally = merged._tally_so_far()
        estimator._publish_tally(tally, merged.classes_, merged._kept_attributes())
    return estimator


def _tally(piece: Piece, blank: NaiveBayes[Any]) -> Any:
    classes = encode_labels(piece.y)[0]
    return clone(blank).partial_fit(piece.X, piece.y, classes, piece.weights)


def _learn_kinds(pieces: list[Any], columns: Any) -> dict[Any, kinds.ColumnKind]:
    kinds.read_wishes(columns)
    sizes = in_a_tree(_add_up, on_each(_class_sizes, pieces)).compute()
    if not sizes:
        raise ValueError(_NO_ROWS)
    shares = dict(zip(sizes, kinds.sample_shares(np.array([*sizes.values()])), strict=True))
    sample = in_a_tree(joined, on_each(_sample, pieces, shares))
    found = task(_decide, sample, shared(columns), sizes.total()).compute()
    kinds.warn_of_dropped(found, columns)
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


def _sample(piece: Piece, shares: dict[Any, float]) -> Piece:
    classes, rows, labels = _counted_labels(piece)
    chances = np.array([shares.get(label, 0) for label in classes])[labels]
    return piece.take(rows[np.random.default_rng(piece.number).random(len(rows)) < chances])


def _decide(sample: Piece, columns: Any, n_rows: int) -> dict[Any, kinds.ColumnKind]:
    table, labels = as_table(sample.X, "MixedNB"), encode_labels(sample.y)[1]
    weights = read_weights(sample.weights, table.n_rows)
    return kinds.decide_kinds(table, labels, weights, columns, n_rows)
