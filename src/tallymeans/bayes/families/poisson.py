"""The Poisson family: each column counts events that come at a steady rate within a class."""

import functools
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy.special import gammaln, xlogy

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.base import Tally
from tallymeans._data.tallies.counts import CountTally
from tallymeans._data.values import NO_INFINITY, NO_NEGATIVES, Rule, require
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import DenseRows
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.bayes import are_codes, less
from tallymeans._kernels.shared.blocks import Dense, dense_values
from tallymeans.bayes.families.family import LEAST_ALPHA, Family, LeaveOneOut, pseudo_counts
from tallymeans.bayes.families.leave_one_out import map_dense, units_of
from tallymeans.bayes.families.likelihood import Likelihood, Scorer

_NO_FRACTIONS = Rule(lambda values: values > np.trunc(values), "Counts must be whole numbers")


@dataclass(frozen=True)
class EventTally(Tally):
    """The weighted sum of the counts, and the weight of the cells that are not missing."""

    events: Floats
    observed: Floats


def _events_and_presence(values: Floats) -> Floats:
    """The log-likelihood x log(rate) - rate - log(x!) is linear in these, but for its last term."""
    return np.hstack([np.fmax(values, 0), values == values])


def _log_pmf(values: Floats, rates: Floats) -> Floats:
    return xlogy(values, rates) - rates - gammaln(values + 1)


@dataclass
class PoissonLikelihood(Likelihood):
    """A column in which no class has any events gives no evidence."""

    rates: Floats

    @functools.cached_property
    def _speaks(self) -> Array:
        return np.asarray(self.rates.any(axis=1))

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        is_skipped = np.isnan(values) | ~self._speaks[columns]
        return np.where(is_skipped, 0, _log_pmf(values, self.rates[columns, classes]))

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        speaks = self._speaks
        with np.errstate(divide="ignore"):
            log_rates = np.log(np.where(speaks[:, None], self.rates, 1))
        table = as_contiguous(np.vstack([log_rates, -self.rates]))

        def score(block: Any, out: Floats) -> bool:
            if not are_codes(values := dense_values(block)):
                return False
            linear = _events_and_presence(values)
            kernels.score.counts(Dense(linear), table, log_prior, out)
            log_factorials = gammaln(linear[:, np.flatnonzero(speaks)] + 1).sum(axis=1)
            out -= log_factorials[:, None]
            return bool(np.isfinite(log_factorials).all())

        return score


@dataclass(frozen=True)
class PoissonFamily(Family[EventTally]):
    """Each class's rate is its mean count, with `alpha` more rows at the mean of all classes."""

    alpha: Any = 1.0
    rules = (NO_INFINITY, NO_NEGATIVES, _NO_FRACTIONS)

    def tally(self, labelled: LabelledRows) -> EventTally:
        require(are_codes(values := labelled.rows.to_array()))
        sums = CountTally.of(labelled.with_rows(DenseRows(_events_and_presence(values))))
        return EventTally(sums.class_weights, *np.hsplit(sums.counts, 2))

    def estimate(self, tally: EventTally) -> PoissonLikelihood:
        totals = tally.events.sum(axis=0), tally.observed.sum(axis=0)
        rates = _rates(
            tally.events, tally.observed, _mean(*totals), pseudo_counts(self.alpha, 1, 0)
        )
        require(bool(np.isfinite(rates).all()))
        return PoissonLikelihood(rates.T.copy())

    def leave_one_out(self, tally: EventTally, alphas: Sequence[Any]) -> LeaveOneOut:
        all_events, all_observed = tally.events.sum(axis=0), tally.observed.sum(axis=0)

        def score(labelled: LabelledRows) -> Iterator[Floats]:
            scores = np.zeros((len(alphas), labelled.rows.n_rows, labelled.n_labels))
            units, classes = units_of(labelled)[:, None], np.arange(labelled.n_labels)

            def add_column(j: int, values: Floats, span: slice) -> None:
                unit, own = units[span], units[span] * (labelled.labels[span, None] == classes)
                mean = _mean(less(all_events[j], unit * values), less(all_observed[j], unit))
                events = less(tally.events[:, j], own * values)
                observed = less(tally.observed[:, j], own)
                for table, alpha in zip(scores[:, span], alphas, strict=True):
                    rates = _rates(events, observed, mean, max(alpha, LEAST_ALPHA))
                    table += np.where(mean > 0, _log_pmf(values, rates), 0)

            def add_block(values: Floats, span: slice) -> None:
                for j in range(len(all_events)):
                    add_column(j, values[:, j, None], span)

            map_dense(labelled, add_block)
            return iter(scores)

        return score

    def importance(self, tally: EventTally, likelihood: Any) -> Floats:
        """The divergence of the class's distribution from one fitted to the other classes."""
        events, observed = tally.events.sum(axis=0), tally.observed.sum(axis=0)
        mean, alpha = _mean(events, observed), pseudo_counts(self.alpha, 1)
        own = _rates(tally.events, tally.observed, mean, alpha)
        rest = _rates(less(events, tally.events), less(observed, tally.observed), mean, alpha)
        return np.where(tally.observed * mean > 0, xlogy(own, own / rest) - own + rest, 0)

    def store(self, tally: EventTally, likelihood: PoissonLikelihood) -> dict[str, Any]:
        return tally.tables | {"rates": likelihood.rates}

    def restore(
        self, fields: Fields, class_weights: Floats, width: int
    ) -> tuple[EventTally, PoissonLikelihood]:
        k = len(class_weights)
        tables = (fields.table(name, (k, width), COUNTS) for name in ("events", "observed"))
        rates = fields.table("rates", (width, k), COUNTS)
        return EventTally(class_weights, *tables), PoissonLikelihood(rates)


def _mean(events: Floats, observed: Floats) -> Floats:
    return np.where(observed > 0, events / observed, 0)


def _rates(events: Floats, observed: Floats, mean: Floats, alpha: Any) -> Floats:
    return np.where(observed > 0, (events + alpha * mean) / (observed + alpha), mean)
