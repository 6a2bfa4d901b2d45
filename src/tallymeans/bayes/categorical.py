"""The categorical likelihood: each column holds one of a few codes."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags

from tallymeans._base.counts import unstored_weights
from tallymeans._base.estimator import check_table_size
from tallymeans._base.labels import place
from tallymeans._base.parameters import check_number, refuse
from tallymeans._base.values import NO_INFINITY, NO_NEGATIVES, Rule, require
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import SparseRows, packed
from tallymeans._kernels.arguments import Array, Block, Floats, Labelled, Labels, Positions
from tallymeans.bayes.discrete import LEAST_ALPHA, DiscreteNB
from tallymeans.bayes.left_out import categories
from tallymeans.bayes.likelihood import LeftOutScorer, Likelihood, Scorer
from tallymeans.bayes.marks import Marks, count_marks
from tallymeans.bayes.score_tables import split_zeros

#: The most categories in one column.
CATEGORY_LIMIT = 2**24

_SAMPLE_ROWS = 1000
_MOST_GUESSED_COUNTS = 2**16
_ADVICE = (
    "Number the categories from 0 without gaps, with OrdinalEncoder for one, "
    "and leave out columns of ids."
)
_NO_FRACTIONS = Rule(lambda values: values > np.trunc(values), "Categories must be whole numbers")


def level_starts(n_levels: Any, n_classes: int, names: Any = None) -> Positions:
    """Where each column's categories start in a table of them all, and where the last ends."""
    widest = int(np.argmax(n_levels))
    name = widest if names is None else names[widest]
    cause = f"Column {name!r} has category codes up to {n_levels[widest] - 1:,.0f}"
    if n_levels[widest] > CATEGORY_LIMIT:
        raise ValueError(f"{cause}, and the limit is {CATEGORY_LIMIT - 1:,}. {_ADVICE}")
    starts = np.concatenate([[0], np.cumsum(n_levels)]).astype(np.int64)
    check_table_size(int(starts[-1]) * n_classes, f"{cause}: {n_classes:,} classes", _ADVICE)
    return starts


@dataclass(frozen=True)
class CategoryTally:
    """Code c of column j is counted in ``counts[:, starts[j] + c]``."""

    class_weights: Floats
    counts: Floats
    starts: Positions

    @staticmethod
    def of(labelled: LabelledRows, least_levels: Any) -> "CategoryTally":
        if (guessed := _guess_levels(labelled, least_levels)) is not None:
            tally = CategoryTally._within(labelled, guessed)
            if not tally.counts[:, tally.starts[1:] - 1].any():
                return tally._resized(np.maximum(tally._levels_seen(), least_levels))
        return CategoryTally._within(
            labelled, np.maximum(_highest_codes(labelled) + 1, least_levels)
        )

    @staticmethod
    def _within(labelled: LabelledRows, n_levels: Array) -> "CategoryTally":
        """A code beyond its column's levels is counted in the last one."""
        k, d = labelled.n_labels, labelled.rows.n_columns
        starts = level_starts(n_levels, k)
        is_sparse = isinstance(labelled.rows, SparseRows)

        def add(tables: tuple[Floats, Floats, Floats], block: Block, owned: Labelled) -> None:
            require(kernels.count_codes.add_categories(block, owned, starts, *tables))

        parts = labelled.tally(
            lambda: (np.zeros(k), np.zeros((k, starts[-1])), np.zeros((k, d))),
            add,
            1.0,
            table_bytes=8 * k * (int(starts[-1]) + d),
        )
        tally = functools.reduce(operator.add, (CategoryTally(*part[:2], starts) for part in parts))
        if is_sparse:
            stored = functools.reduce(operator.add, (part[2] for part in parts))
            tally.counts[:, starts[:-1]] += unstored_weights(labelled, tally.class_weights, stored)
        return tally

    @property
    def nbytes(self) -> int:
        return self.counts.nbytes

    def _codes(self) -> Positions:
        """The code that each level stands for."""
        return np.arange(self.starts[-1]) - self.starts[:-1].repeat(np.diff(self.starts))

    def _levels_seen(self) -> Positions:
        return np.maximum.reduceat(self._codes() * self.counts.any(axis=0), self.starts[:-1]) + 1

    def _resized(self, n_levels: Array) -> "CategoryTally":
        """With empty levels added to the columns' ends, or taken from them."""
        starts, old_levels = level_starts(n_levels, len(self.counts)), np.diff(self.starts)
        if np.array_equal(starts, self.starts):
            return self
        codes, counts = self._codes(), np.zeros((len(self.counts), starts[-1]))
        kept = codes < n_levels.repeat(old_levels)
        counts[:, (starts[:-1].repeat(old_levels) + codes)[kept]] = self.counts[:, kept]
        return CategoryTally(self.class_weights, counts, starts)

    def __add__(self, other: "CategoryTally") -> "CategoryTally":
        mine, theirs = self, other
        if other.starts is not self.starts:
            n_levels = np.maximum(np.diff(self.starts), np.diff(other.starts))
            mine, theirs = self._resized(n_levels), other._resized(n_levels)
        class_weights = self.class_weights + other.class_weights
        return CategoryTally(class_weights, mine.counts + theirs.counts, mine.starts)

    def placed(self, positions: Labels, n_classes: int) -> "CategoryTally":
        starts = level_starts(np.diff(self.starts), n_classes)
        counts = place(self.counts, positions, n_classes)
        return CategoryTally(place(self.class_weights, positions, n_classes), counts, starts)

    def left_out(self, alphas: Any) -> LeftOutScorer:
        grid = [max(alpha, LEAST_ALPHA) for alpha in alphas]
        scorers = [self.likelihood(alpha).array_scorer(len(self.counts)) for alpha in grid]
        return categories.categorical(scorers, self.counts, self.starts, grid)

    def marks(self, alpha: float, names: Array, levels: Any) -> Marks:
        """`levels` has each column's categories, as they are to be shown."""
        n_levels = np.diff(self.starts)
        sizes = np.add.reduceat(self.counts, self.starts[:-1], axis=1).repeat(n_levels, axis=1)
        added = alpha * n_levels.repeat(n_levels)
        shown = [
            f"{name} = {v}" for name, vs in zip(names, levels, strict=True) for v in vs or [""]
        ]
        evidence = count_marks(self.counts, sizes, alpha, added, self.class_weights)
        return Marks(evidence, np.array(shown, object))

    def likelihood(self, alpha: float) -> "Categorical":
        return Categorical(self.log_prob(alpha).T.copy(), self.starts)

    def log_prob(self, alpha: float) -> Floats:
        """log P(code | class), laid out like the counts."""
        n_levels, smoothed = np.diff(self.starts), self.counts + alpha
        totals = np.add.reduceat(smoothed, self.starts[:-1], axis=1)
        if not totals.all():
            # With no rows and no smoothing, take the limit of a little smoothing.
            smoothed += np.repeat(totals == 0, n_levels, axis=1)
            totals = np.where(totals == 0, n_levels, totals)
        np.log(smoothed, out=smoothed)
        smoothed -= np.repeat(np.log(totals), n_levels, axis=1)
        return smoothed


def _guess_levels(labelled: LabelledRows, least_levels: Any) -> Floats | None:
    """More levels than a sample shows, which most likely spares many rows a pass to find them."""
    rows, k = labelled.rows, labelled.n_labels
    if rows.n_rows < 50 * _SAMPLE_ROWS or rows.n_columns > _MOST_GUESSED_COUNTS / 16:
        return None
    sample = labelled.take(np.linspace(0, rows.n_rows - 1, _SAMPLE_ROWS, dtype=np.int64))
    n_levels = np.maximum(np.ceil(1.25 * _highest_codes(sample)), least_levels) + 8
    return n_levels if n_levels.sum() * k <= _MOST_GUESSED_COUNTS else None


def _highest_codes(labelled: LabelledRows) -> Floats:
    def add(highest: Floats, block: Block, owned: Labelled) -> None:
        require(kernels.count_codes.raise_highest_codes(block, owned.weights, highest))

    # Told that there is one label, the driver cuts by rows alone.
    rows = LabelledRows(labelled.rows, labelled.labels, 1, labelled.weights)
    d = rows.rows.n_columns
    return np.max(rows.tally(lambda: np.zeros(d), add, 0.5, table_bytes=8 * d), axis=0)


@dataclass
class Categorical(Likelihood):
    log_prob: Floats
    starts: Positions

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        is_known = values < self.starts[columns + 1] - self.starts[columns]
        levels = self.starts[columns] + np.where(is_known, values, 0).astype(np.int64)
        return np.where(is_known, self.log_prob[levels, classes], 0)

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        zeros = split_zeros(self.log_prob[self.starts[:-1]]) if sparse else None
        score = kernels.score_cells.categories
        log_prob, starts = packed(self.log_prob), packed(self.starts)
        return lambda block, out: score(block, log_prob, starts, zeros, log_prior, out)


class CategoricalNB(DiscreteNB[CategoryTally]):
    """Naive Bayes for columns of category codes 0, 1, 2 and so on.

    NaN is a missing cell, and so at prediction is a code beyond those seen. A cell that a sparse
    matrix does not store is code 0.

    Parameters
    ----------
    alpha : "auto" or float, default=1.0
        Added to every count. "auto" picks it by leave-one-out.
    min_categories : int or array-like of shape (n_features,), optional
        The least number of categories that a column has, whether or not they are seen.
    force_alpha, fit_prior, class_prior, calibrate
        As for `MultinomialNB`.

    Attributes
    ----------
    n_categories_ : ndarray of shape (n_features,)
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories_[j])
        For each column, the weighted counts and log P(code | class).
    classes_, class_count_, class_log_prior_, n_features_in_, feature_names_in_
        As for `MultinomialNB`.
    """

    category_count_: list[Floats]
    feature_log_prob_: list[Floats]
    _rules = (NO_INFINITY, NO_NEGATIVES, _NO_FRACTIONS)

    def __init__(
        self,
        *,
        alpha: float | str = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        calibrate: bool = False,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.calibrate = calibrate
        self.min_categories = min_categories

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        check_number("alpha", self.alpha, also=("auto",))
        super()._check_parameters(n_classes, n_columns)
        if self.min_categories is not None:
            least = np.asarray(self.min_categories)
            if least.dtype.kind not in "iu" or least.shape not in ((), (1,), (n_columns,)):
                expected = f"a whole number, or one for each of the {n_columns} features"
                refuse("min_categories", self.min_categories, expected)
            if least.min() < (1 if least.ndim == 0 else 0):
                refuse("min_categories", self.min_categories, "at least 1")

    def _tally(self, labelled: LabelledRows) -> CategoryTally:
        return CategoryTally.of(labelled, 1 if self.min_categories is None else self.min_categories)

    def _tally_so_far(self) -> CategoryTally:
        return CategoryTally(self.class_count_, *self._joined("category_count_"))

    def _estimate(self, tally: CategoryTally) -> dict[str, Any]:
        log_prob = np.asfortranarray(tally.log_prob(self._alphas(1)[0]))
        spans = list(map(slice, tally.starts[:-1].tolist(), tally.starts[1:].tolist()))
        return self._estimate_prior(tally.class_weights) | {
            "n_categories_": np.diff(tally.starts),
            "category_count_": [tally.counts[:, span] for span in spans],
            "feature_log_prob_": [log_prob[:, span] for span in spans],
        }

    def _left_out(self, tally: CategoryTally, alphas: Any) -> LeftOutScorer:
        return tally.left_out(alphas)

    def _marks(self, names: Array) -> list[Marks]:
        tally = self._tally_so_far()
        return [tally.marks(self._alphas(1)[0], names, map(range, np.diff(tally.starts)))]

    def _likelihood(self) -> Categorical:
        log_prob, starts = self._joined("feature_log_prob_")
        return Categorical(np.ascontiguousarray(log_prob.T), starts)

    def _joined(self, name: str) -> tuple[Floats, Positions]:
        """An attribute's tables side by side, and where each starts."""
        tables = getattr(self, name)
        joined = np.concatenate(tables, axis=1, dtype=np.float64)
        n_levels = [len(table[0]) for table in tables]
        if (len(joined), len(tables)) != (len(self.classes_), self.n_features_in_):
            raise ValueError(f"{name} must hold a table for each feature, with a row a class.")
        return joined, np.cumsum([0, *n_levels], dtype=np.int64)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.positive_only = True
        return tags
