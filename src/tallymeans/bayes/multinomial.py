"""The multinomial likelihood: each class spreads its counts over the columns."""

import functools
import operator
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags

from tallymeans._base.labels import place
from tallymeans._base.values import NO_INFINITY, NO_NAN, NO_NEGATIVES, require
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows, packed
from tallymeans._kernels.arguments import Array, Block, Floats, Labelled, Labels, Screen
from tallymeans._kernels.terms import times
from tallymeans.bayes.discrete import WideningNB, spread_smoothing
from tallymeans.bayes.left_out import counts as left_out
from tallymeans.bayes.likelihood import Likelihood, Scorer
from tallymeans.bayes.marks import Marks, count_marks
from tallymeans.bayes.score_tables import build_table, by_column, widen
from tallymeans.bayes.screening import screen_for


@dataclass(frozen=True)
class CountTally:
    class_weights: Floats
    counts: Floats

    @staticmethod
    def of(labelled: LabelledRows) -> "CountTally":
        k, d = labelled.n_labels, labelled.rows.n_columns

        def add(tally: CountTally, block: Block, owned: Labelled) -> None:
            require(kernels.count.add_counts(block, owned, tally.class_weights, tally.counts))

        parts = labelled.tally(
            lambda: CountTally(np.zeros(k), np.zeros((k, d))), add, 0.25, table_bytes=8 * k * d
        )
        return functools.reduce(operator.add, parts)

    def __add__(self, other: "CountTally") -> "CountTally":
        return CountTally(self.class_weights + other.class_weights, self.counts + other.counts)

    def placed(self, positions: Labels, n_classes: int) -> "CountTally":
        return CountTally(
            place(self.class_weights, positions, n_classes),
            place(self.counts, positions, n_classes),
        )

    def widened(self, n_columns: int) -> "CountTally":
        return CountTally(self.class_weights, widen(self.counts, n_columns))

    def left_out(self, labelled: LabelledRows, alphas: Any) -> Iterator[Floats]:
        k, d = self.counts.shape
        grid = [spread_smoothing(alpha, d) for alpha in alphas]
        return left_out.multinomial(
            labelled, lambda table: Multinomial(table).scores(labelled.rows, k), self.counts, grid
        )

    def marks(self, alphas: Floats) -> Floats:
        sizes = self.counts.sum(axis=1, keepdims=True)
        return count_marks(self.counts, sizes, alphas, alphas.sum(), self.class_weights)


@dataclass
class Multinomial(Likelihood):
    log_prob: Floats
    zeros_speak = False

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        return times(values, self.log_prob[columns, classes])

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        score: Any = kernels.score_cells.counts if sparse else kernels.score.counts
        log_prob = packed(self.log_prob)
        return lambda block, out: score(block, log_prob, log_prior, out)

    def screen(self, log_prior: Floats, dtype: Any) -> Screen | None:
        return screen_for(self.log_prob, log_prior)


def log_shares(counts: Floats, alphas: Floats) -> Floats:
    """The (columns, classes) table of each smoothed count's share in its class."""
    n_classes, n_columns = counts.shape
    totals = counts.sum(axis=1) + alphas.sum()
    require(bool(np.isfinite(totals).all()))
    log_totals = np.log(totals)[:, None]

    def fill(columns: slice, piece: Floats) -> None:
        smoothed = counts[:, columns] + alphas[columns]
        np.log(smoothed, out=smoothed)
        smoothed -= log_totals
        piece[:] = smoothed.T

    table = build_table(fill, n_columns, n_classes)
    # With no counts and no smoothing, take the limit of a little smoothing.
    table[:, totals == 0] = -np.log(n_columns)
    return table


class CountingNB(WideningNB[CountTally]):
    """What `MultinomialNB` and `ComplementNB` share: all but the step from counts to weights."""

    feature_count_: Floats
    feature_log_prob_: Floats
    _rules = (NO_NAN, NO_INFINITY, NO_NEGATIVES)

    def _tally(self, labelled: LabelledRows) -> CountTally:
        return CountTally.of(labelled)

    def _tally_so_far(self) -> CountTally:
        return CountTally(self.class_count_, self.feature_count_)

    def _left_out_lengths(self, tally: CountTally, labelled: LabelledRows) -> Floats:
        return left_out.shared_lengths(labelled, tally.counts)

    def _temperatures(self, rows: Rows) -> Any:
        if not (power := self.__dict__.get("length_power_")):
            return super()._temperatures(rows)
        with self._blaming(rows):
            lengths = Multinomial(np.ones((rows.n_columns, 1))).scores(rows, 1)[:, 0]
        return super()._temperatures(rows) * (1 + lengths) ** power

    def _marks(self, names: Array) -> list[Marks]:
        return [Marks(self._tally_so_far().marks(self._alphas(len(names))), names)]

    def _likelihood(self) -> Multinomial:
        shape = len(self.classes_), self.n_features_in_
        return Multinomial(by_column(self.feature_log_prob_, "feature_log_prob_", *shape))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.positive_only = True
        return tags


class MultinomialNB(CountingNB):
    """Naive Bayes for counts, such as words in a text. Fractions such as tf-idf work too.

    Parameters
    ----------
    alpha : "auto", float or array-like of shape (n_features,), default=1.0
        Added to every count. "auto" picks it by leave-one-out.
    force_alpha : bool, default=True
        If False, an alpha below 1e-10 is raised to that.
    fit_prior : bool, default=True
        Whether priors are the classes' shares of the rows; if False they are equal.
    class_prior : array-like of shape (n_classes,), optional
        Fixed priors, in the order of `classes_`.
    calibrate : bool, default=False
        Whether to make probabilities honest, with a temperature fitted to left-out rows.
        It changes no label.

    Attributes
    ----------
    classes_, class_count_, class_log_prior_ : ndarray of shape (n_classes,)
        The sorted labels, their weighted row counts, and the logarithm of their priors.
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted counts, and log P(feature | class).
    alpha_, loo_score_ : float
        With ``alpha="auto"``: the value chosen, and its leave-one-out accuracy.
    temperature_, length_power_ : float
        With `calibrate`: scores are divided by ``temperature_ * (1 + length) ** length_power_``.
    n_features_in_, feature_names_in_
        The number of columns and, after a fit on a data frame, their names.
    """

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        calibrate: bool = False,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.calibrate = calibrate

    def _left_out(self, tally: CountTally, labelled: LabelledRows, alphas: Any) -> Iterator[Floats]:
        return tally.left_out(labelled, alphas)

    def _estimate(self, tally: CountTally) -> dict[str, Any]:
        log_prob = log_shares(tally.counts, self._alphas(tally.counts.shape[1]))
        return self._estimate_prior(tally.class_weights) | {
            "feature_count_": tally.counts,
            "feature_log_prob_": log_prob.T,
        }
