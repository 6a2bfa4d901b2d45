"""The multinomial likelihood: each class spreads its counts over the columns."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.utils import Tags

from tallymeans._base.counts import CountTally
from tallymeans._base.values import NO_INFINITY, NO_NAN, NO_NEGATIVES, require
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows, packed
from tallymeans._kernels.arguments import Array, Floats, Screen
from tallymeans._kernels.terms import times
from tallymeans.bayes.discrete import WideningNB, spread_smoothing
from tallymeans.bayes.left_out import counts as left_out
from tallymeans.bayes.likelihood import LeftOutScorer, Likelihood, Scorer
from tallymeans.bayes.marks import Marks, count_marks
from tallymeans.bayes.score_tables import build_table, by_column
from tallymeans.bayes.screening import screen_for


def left_out_counts(tally: CountTally, alphas: Any) -> LeftOutScorer:
    grid = [spread_smoothing(alpha, tally.counts.shape[1]) for alpha in alphas]
    return left_out.multinomial(Multinomial, tally.counts, grid)


def word_marks(tally: CountTally, alphas: Floats) -> Floats:
    sizes = tally.counts.sum(axis=1, keepdims=True)
    return count_marks(tally.counts, sizes, alphas, alphas.sum(), tally.class_weights)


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

    def _left_out_lengths(self, tally: CountTally) -> Callable[[LabelledRows], Floats]:
        return left_out.shared_lengths(tally.counts)

    def _temperatures(self, rows: Rows) -> Any:
        if not (power := self.__dict__.get("length_power_")):
            return super()._temperatures(rows)
        with self._blaming(rows):
            lengths = Multinomial(np.ones((rows.n_columns, 1))).scores(rows, 1)[:, 0]
        return super()._temperatures(rows) * (1 + lengths) ** power

    def _marks(self, names: Array) -> list[Marks]:
        return [Marks(word_marks(self._tally_so_far(), self._alphas(len(names))), names)]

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
        Whether to make probabilities honest, with a temperature and a bias for each class that are
        fitted to left-out rows. `predict` follows them.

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
    class_bias_ : ndarray of shape (n_classes,)
        With `calibrate`: what is then added to them.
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

    def _left_out(self, tally: CountTally, alphas: Any) -> LeftOutScorer:
        return left_out_counts(tally, alphas)

    def _estimate(self, tally: CountTally) -> dict[str, Any]:
        log_prob = log_shares(tally.counts, self._alphas(tally.counts.shape[1]))
        return self._estimate_prior(tally.class_weights) | {
            "feature_count_": tally.counts,
            "feature_log_prob_": log_prob.T,
        }
