"""A text as words and bigrams of unit length, and the one table that their weights fold into."""

import functools
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np
from scipy import sparse

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.tallies.base import place
from tallymeans._data.tallies.counts import CountTally
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import SparseRows
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans._kernels.shared.weighted import WordCounts, word_groups
from tallymeans.bayes.families.multinomial import MultinomialFamily, MultinomialLikelihood
from tallymeans.bayes.weighted.terms import WORD_BANDS, WORD_SMOOTHINGS
from tallymeans.text.analysis import Analyzer
from tallymeans.text.encoder import Words
from tallymeans.text.weighting import Weighting


class UnitWords(Words):
    """1 + log(count), at unit length."""

    rules = Analyzer(symbols=True, ngram_range=(1, 2))
    weighting = Weighting(np.float64, sublinear=True, norm="l2")

    @functools.cached_property
    def is_bigram(self) -> Array:
        return np.array([" " in word for word in self.words] or [False])

    def parameters(self) -> dict[str, Any]:
        return {"name": next(iter(self.kinds)), "is_bigram": self.is_bigram}


@dataclass(frozen=True)
class WordTally(CountTally):
    frequency: Floats  # by word, the weight of the texts that have it

    def __add__(self, other: Self) -> Self:
        return type(self)(*map(np.add, vars(self).values(), vars(other).values(), strict=True))

    def placed(self, positions: Labels, n_classes: int) -> Self:
        class_weights, counts = (
            place(each, positions, n_classes) for each in (self.class_weights, self.counts)
        )
        return type(self)(class_weights, counts, self.frequency)

    def spread(self, positions: Positions | slice, starts: Positions) -> Self:
        frequency = np.zeros(starts[-1])
        frequency[positions] = self.frequency[: len(frequency[positions])]
        counts = CountTally(self.class_weights, self.counts).spread(positions, starts).counts
        return replace(self, counts=counts, frequency=frequency)

    def by_word(self, is_bigram: Array, unit: float) -> WordCounts:
        """In observations that weigh `unit`. A class's smoothing is in proportion to its size."""
        k, n_words = self.counts.shape
        places = np.flatnonzero(self.counts.ravel() != 0)
        entries = sparse.csc_array(
            (self.counts.ravel()[places], np.divmod(places, n_words)), (k, n_words)
        )
        classes, counts = entries.indices.astype(np.int32, copy=False), entries.data / unit
        sizes, frequency = np.bincount(classes, counts, k), self.frequency / unit
        alphas = np.outer(WORD_SMOOTHINGS, np.where(sizes, sizes, 1) * np.count_nonzero(sizes))
        alphas = np.maximum(alphas / (frequency.sum() or 1), 1e-100)
        evidence = np.log1p(counts[:, None] / alphas.T.take(classes, axis=0))
        starts = entries.indptr.astype(np.int64)
        return WordCounts(
            starts, classes, counts, evidence, alphas, frequency, is_bigram, WORD_BANDS
        )


@dataclass(frozen=True)
class WordFamily(MultinomialFamily):
    name: Any = None
    is_bigram: Any = None
    terms: Any = None

    def tally(self, labelled: LabelledRows) -> WordTally:
        rows = labelled.rows
        assert isinstance(rows, SparseRows)
        texts: Any = LabelledRows(
            rows.pattern(), np.zeros_like(labelled.labels), 1, labelled.weights
        )
        tally = CountTally.of(labelled)
        return WordTally(tally.class_weights, tally.counts, CountTally.of(texts).counts[0])

    def estimate(self, tally: Any) -> MultinomialLikelihood:
        words = tally.by_word(self.is_bigram, self.terms.units.mean())
        owners = np.arange(len(words.frequency)).repeat(np.diff(words.starts))
        groups = word_groups(words.frequency, words.is_bigram, words.bands)[owners]
        weights = self.terms.word_weights[self.name].T.take(groups, axis=0)
        table = np.zeros(tally.counts.shape[::-1])
        table[owners, words.classes] = np.einsum("ij,ij->i", words.evidence, weights)
        return MultinomialLikelihood(table)

    def importance(self, tally: CountTally, likelihood: Any) -> Floats:
        evidence = likelihood.log_prob.T - likelihood.log_prob.mean(axis=1)
        return tally.counts / tally.class_weights[:, None] * evidence

    def store(self, tally: Any, likelihood: MultinomialLikelihood) -> dict[str, Any]:
        return super().store(tally, likelihood) | {"frequency": tally.frequency}

    def restore(
        self, fields: Fields, class_weights: Floats, width: int
    ) -> tuple[WordTally, MultinomialLikelihood]:
        tally, likelihood = super().restore(fields, class_weights, width)
        frequency = fields.table("frequency", (width,), COUNTS)
        return WordTally(class_weights, tally.counts, frequency), likelihood
