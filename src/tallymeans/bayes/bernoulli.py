"""The Bernoulli likelihood: each column is present or absent."""

import functools
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._base.counts import widen
from tallymeans._base.labels import place
from tallymeans._base.parameters import check_number
from tallymeans._base.values import NO_INFINITY, Rule, require
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import by_columns, packed
from tallymeans._kernels.arguments import (
    Array,
    Block,
    Floats,
    Labelled,
    Labels,
    PresenceTables,
    Screen,
    Zeros,
)
from tallymeans._kernels.terms import as_presence, times
from tallymeans.bayes.discrete import WideningNB, check_smoothing, spread_smoothing
from tallymeans.bayes.left_out import presence
from tallymeans.bayes.likelihood import LeftOutScorer, Likelihood, Scorer
from tallymeans.bayes.marks import Marks, count_marks
from tallymeans.bayes.score_tables import build_table, by_column, split_zeros
from tallymeans.bayes.screening import screen_for

_ONLY_SHARES = Rule(
    lambda values: (values < 0) | (values > 1), "With binarize=None, X must lie between 0 and 1"
)


def _threshold_for(binarize: float | None, dtype: np.dtype[Any]) -> float | None:
    """The threshold as the data's own type spells it, so that 0.1 is never above 0.1."""
    if binarize is None or dtype.kind != "f" or binarize > float(np.finfo(dtype).max):
        return binarize
    return float(dtype.type(binarize))


@dataclass(frozen=True)
class PresenceTally:
    class_weights: Floats
    present: Floats
    missing: Floats

    @staticmethod
    def of(labelled: LabelledRows, binarize: float | None) -> "PresenceTally":
        k, d = labelled.n_labels, labelled.rows.n_columns
        threshold = _threshold_for(binarize, labelled.rows.dtype)

        def add(tally: PresenceTally, block: Block, owned: Labelled) -> None:
            tables = tally.class_weights, tally.present, tally.missing
            require(kernels.count.add_presence(block, owned, threshold, *tables))

        parts = labelled.tally(
            lambda: PresenceTally(np.zeros(k), np.zeros((k, d)), np.zeros((k, d))),
            add,
            0.25,
            table_bytes=16 * k * d,
        )
        return functools.reduce(operator.add, parts)

    def __add__(self, other: "PresenceTally") -> "PresenceTally":
        return PresenceTally(
            self.class_weights + other.class_weights,
            self.present + other.present,
            self.missing + other.missing,
        )

    def placed(self, positions: Labels, n_classes: int) -> "PresenceTally":
        tables = self.class_weights, self.present, self.missing
        return PresenceTally(*(place(table, positions, n_classes) for table in tables))

    def widened(self, n_columns: int) -> "PresenceTally":
        present, missing = widen(self.present, n_columns), widen(self.missing, n_columns)
        return PresenceTally(self.class_weights, present, missing)

    @property
    def nbytes(self) -> int:
        return 2 * self.present.nbytes

    def left_out(self, binarize: float | None, alphas: Any, beta: Any) -> LeftOutScorer:
        def complete(present: Floats, missing: Floats) -> tuple[Floats, Floats]:
            absent = np.maximum(self.class_weights[:, None] - missing - present, 0)
            return absent, present + absent

        absent, observed = by_columns(complete, self.present, self.missing)
        d, scorers = self.present.shape[1], []
        for alpha in alphas:
            smoothing = (
                spread_smoothing(alpha, d),
                spread_smoothing(alpha if beta is None else beta, d),
            )
            full = Bernoulli(self.log_present(*smoothing), binarize)
            threshold_for = functools.partial(_threshold_for, binarize)
            counts = self.present, absent, observed
            scorers.append(presence.bernoulli(full, threshold_for, counts, smoothing))
        return lambda labelled: (score(labelled) for score in scorers)

    def marks(self, alphas: Floats, betas: Floats) -> Floats:
        sizes = self.class_weights[:, None] - self.missing
        return count_marks(self.present, sizes, alphas, alphas + betas, self.class_weights)

    def log_present(self, alphas: Floats, betas: Floats) -> Floats:
        """The (columns, classes) table of log P(present), under a Beta(alpha, beta) prior."""

        def fill(columns: slice, piece: Floats) -> None:
            counted = self.present[:, columns]
            present = counted + alphas[columns]
            absent = self.class_weights[:, None] - counted
            if (missing := self.missing[:, columns]).any():
                absent -= missing
                # These weights were summed apart, which can leave a remainder of mere rounding.
                absent[(missing > 0) & (absent < 1e-12 * self.class_weights[:, None])] = 0
            absent += betas[columns]
            # Unlike log(p), this keeps the digits of 1 - p when p is near 1.
            log_prob = -np.log1p(np.divide(absent, present, out=absent), out=absent)
            log_prob[np.isnan(log_prob)] = np.log(0.5)
            piece[:] = log_prob.T

        return build_table(fill, *self.present.shape[::-1])


class Bernoulli(Likelihood):
    """Scores rows from log P(present). The tables derived from that are made once, when needed."""

    def __init__(self, log_present: Floats, binarize: float | None) -> None:
        self.log_present, self.binarize = packed(log_present), binarize

    def __reduce__(self) -> tuple[Any, ...]:
        return Bernoulli, (self.log_present, self.binarize)

    @functools.cached_property
    def tables(self) -> PresenceTables:
        log_present = self.log_present
        log_absent = build_table(
            lambda columns, piece: np.log(-np.expm1(log_present[columns]), out=piece),
            *log_present.shape,
        )
        log_odds = log_present - log_absent
        all_absent = log_absent.sum(axis=0)
        finite = bool(np.isfinite(log_odds).all())
        return PresenceTables(log_present, log_absent, log_odds, all_absent, finite)

    @functools.cached_property
    def zeros(self) -> Zeros:
        return split_zeros(self.tables.log_absent)

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        shares = as_presence(values, _threshold_for(self.binarize, dtype))[0]
        present = times(shares, self.log_present[columns, classes])
        return present + times(1 - shares, self.tables.log_absent[columns, classes])

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        score: Any = kernels.score_cells.presence if sparse else kernels.score.presence
        tables, rest = self.tables, (self.zeros, log_prior) if sparse else (log_prior,)
        return lambda block, out: score(
            block, tables, _threshold_for(self.binarize, block.values.dtype), *rest, out
        )

    def screen(self, log_prior: Floats, dtype: Any) -> Screen | None:
        if (threshold := _threshold_for(self.binarize, dtype)) is None:
            return None
        return screen_for(self.tables.log_odds, log_prior + self.tables.all_absent, threshold)


class BernoulliNB(WideningNB[PresenceTally]):
    """Naive Bayes for features that are present or absent. NaN is a missing cell.

    P(present | class) is ``(rows with it + alpha) / (rows + alpha + beta)``.

    Parameters
    ----------
    alpha : "auto", float or array-like of shape (n_features,), default=1.0
        Added to every count of presence. "auto" picks it by leave-one-out.
    beta : float or array-like of shape (n_features,), optional
        Added to every count of absence; `alpha` by default.
    binarize : float or None, default=0.0
        A value above this is present. With None, X must lie between 0 and 1 already.
    force_alpha, fit_prior, class_prior, calibrate
        As for `MultinomialNB`.

    Attributes
    ----------
    feature_count_, feature_log_prob_ : ndarray of shape (n_classes, n_features)
        The weighted counts of presence, and log P(present | class). The second may be replaced,
        but not changed in place.
    classes_, class_count_, class_log_prior_, n_features_in_, feature_names_in_
        As for `MultinomialNB`.
    """

    feature_count_: Floats
    feature_log_prob_: Floats
    _missing_count: Floats | float
    _prepared: tuple[Floats, Bernoulli]

    def __init__(
        self,
        *,
        alpha: Any = 1.0,
        beta: Any = None,
        force_alpha: bool = True,
        binarize: float | None = 0.0,
        fit_prior: bool = True,
        class_prior: Any = None,
        calibrate: bool = False,
    ) -> None:
        self.alpha = alpha
        self.beta = beta
        self.force_alpha = force_alpha
        self.binarize = binarize
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.calibrate = calibrate

    @property
    def _rules(self) -> tuple[Rule, ...]:  # type: ignore[override]
        return (NO_INFINITY, _ONLY_SHARES) if self.binarize is None else (NO_INFINITY,)

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        super()._check_parameters(n_classes, n_columns)
        check_number("binarize", self.binarize, also=(None,))
        if self.beta is not None:
            check_smoothing("beta", self.beta, n_columns)

    def _tally(self, labelled: LabelledRows) -> PresenceTally:
        return PresenceTally.of(labelled, self.binarize)

    def _tally_so_far(self) -> PresenceTally:
        missing = np.broadcast_to(self._missing_count, self.feature_count_.shape)
        return PresenceTally(self.class_count_, self.feature_count_, missing)

    def _smoothing(self, n_columns: int) -> tuple[Floats, Floats]:
        alphas = self._alphas(n_columns)
        return alphas, alphas if self.beta is None else spread_smoothing(self.beta, n_columns, 0)

    def _left_out(self, tally: PresenceTally, alphas: Any) -> LeftOutScorer:
        return tally.left_out(self.binarize, alphas, self.beta)

    def _marks(self, names: Array) -> list[Marks]:
        return [Marks(self._tally_so_far().marks(*self._smoothing(len(names))), names)]

    def _estimate(self, tally: PresenceTally) -> dict[str, Any]:
        table = tally.log_present(*self._smoothing(tally.present.shape[1]))
        return (
            self._estimate_prior(tally.class_weights)
            | self._probability_attributes(table)
            | {
                "feature_count_": tally.present,
                "_missing_count": tally.missing if tally.missing.any() else 0.0,
            }
        )

    def _probability_attributes(self, table: Floats) -> dict[str, Any]:
        log_prob = table.T
        # A change in place would leave the tables derived from it stale.
        log_prob.flags.writeable = False
        return {
            "feature_log_prob_": log_prob,
            "_prepared": (log_prob, Bernoulli(table, self.binarize)),
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_prepared" in state:
            # A copied array comes back writable.
            state["_prepared"][0].flags.writeable = False

    def _likelihood(self) -> Bernoulli:
        source, prepared = self.__dict__.get("_prepared", (None, None))
        if source is self.feature_log_prob_ and prepared.binarize == self.binarize:
            return prepared
        check_number("binarize", self.binarize, also=(None,))
        shape = len(self.classes_), self.n_features_in_
        table = by_column(self.feature_log_prob_, "feature_log_prob_", *shape)
        return Bernoulli(table, self.binarize)
