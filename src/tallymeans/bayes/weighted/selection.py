"""Choosing the terms: every column, then the pairs that add most, and the weights of them all."""

import itertools
import math
from collections.abc import Hashable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from tallymeans._base.names import strongest
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import Schema
from tallymeans._engine.blocks import even_spans, map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.weighted import Observed
from tallymeans.bayes.mixed.tally import Part, TableTally
from tallymeans.bayes.weighted.cells import CellFamily, Cells, coarser
from tallymeans.bayes.weighted.observations import Observations, last_of_each, observe
from tallymeans.bayes.weighted.terms import (
    N_WORD_GROUPS,
    WORD_SMOOTHINGS,
    Axis,
    Bins,
    Categories,
    Key,
    Terms,
    in_cell_order,
)
from tallymeans.bayes.weighted.words import UnitWords, WordFamily
from tallymeans.bayes.weighting import (
    FittedWeights,
    Problem,
    fit_weights,
    padded,
    rival_probabilities,
)

#: Smoothing widths, in ranks. A column of numbers has one term for each of `_WIDTHS`.
_WIDTHS, _PAIR_WIDTH = (0.0, 0.05), 0.04
_PAIR_CELLS = 32  # along an axis
_CAUTION = 1.2  # a pair must gain this many times what chance would give it
_LEAST_ROWS_FOR_PAIRS = 100
#: Nanoseconds that a round may spend on trying pairs, though each column is always in a few.
_SEARCH_COST, _LEAST_PARTNERS = 3e8, 4
_MOST_SCORES = 2**25
#: Where the rows say nothing, as when they are few, weights stay at these.
_USUAL_WEIGHT, _USUAL_WORD_WEIGHT = 0.1, 0.3
_ROUGHLY, _CLOSELY = 2e-3, 1e-4
_N_WORD_TERMS = len(WORD_SMOOTHINGS) * N_WORD_GROUPS


def choose_terms(
    whole: LabelledRows[Table],
    kinds: Schema,
    classes: Array,
    class_factors: Floats,
    max_pairs: int,
) -> tuple[Terms, TableTally | None]:
    """The terms, and the rows' tally under them if the sample held every row."""
    observations = observe(whole, kinds)
    selection = _Selection(observations, kinds, class_factors, max_pairs)
    if selection.n_pairs:
        selection.weigh(_ROUGHLY)
        selection.add_pairs()
    selection.weigh(_CLOSELY)
    terms = selection.terms(classes)
    return terms, selection.tally(terms) if observations.stands_for is None else None


class _Selection:
    """The terms so far: those of the texts, and then one for each of `_chosen`."""

    def __init__(
        self, observations: Observations, kinds: Schema, class_factors: Floats, max_pairs: int
    ) -> None:
        self._observations, self._kinds, self._factors = observations, kinds, class_factors
        labelled, levels = observations.labelled, observations.levels
        listed = zip(levels.kinds, levels.levels, strict=True)
        self._axes: dict[Hashable, Axis] = {name: Categories(own, False) for name, own in listed}
        self._axes |= observations.bins
        self._codes = dict(zip(in_cell_order(kinds), observations.codes, strict=True))
        self._pair_axes: dict[Hashable, tuple[Axis, Labels, Floats]] = {}
        self._chosen: list[tuple[Key, float]] = []
        singles = [((name,), width) for name in self._axes for width in self._widths(name)]
        self._n_word_terms = _N_WORD_TERMS * labelled.rows.n_columns
        self._units, amounts, left_out = _in_units(observations)
        has_pairs = labelled.n_labels > 1 and float(amounts.sum()) >= _LEAST_ROWS_FOR_PAIRS
        self.n_pairs = min(max_pairs, math.comb(len(self._axes), 2)) * has_pairs
        room = self._n_word_terms + len(singles) + self.n_pairs
        k = labelled.n_labels
        n_scored = min(len(amounts), max(16, _MOST_SCORES // ((room + 2) * max(1, k - 1))))
        self._observed = Observed(labelled.labels, amounts, left_out, n_scored)
        self._problem = self._blank_problem(room)
        self._texts = [
            self._add_text(number, name) for number, name in enumerate(labelled.rows.columns)
        ]
        self._usual = [_USUAL_WORD_WEIGHT] * self._n_word_terms
        self._usual += [_USUAL_WEIGHT / len(self._widths(name)) for (name,), _ in singles]
        self._weighting = FittedWeights(
            np.array(self._usual) / max(1, len(kinds) / 10), np.zeros(k)
        )
        self._add(singles)

    def _blank_problem(self, room: int) -> Problem:
        (labels, amounts, left_out, n), observations = self._observed, self._observations
        k, factors = len(self._units), self._units * self._factors
        if observations.stands_for is not None:
            factors = factors * observations.stands_for
        factors = (factors / factors.max())[labels]
        weights = amounts * factors
        sizes = np.bincount(labels, weights, k)
        if not sizes.sum() > 0:
            raise ValueError("class_weight is zero for every class that has rows.")
        # They sum to Kish's effective number of observations, which uneven weights lower.
        row_weights = padded(weights[:n] * (sizes.sum() / (weights * left_out * factors).sum()))
        terms = np.zeros((room, k - 1, len(row_weights)), np.float32)
        return Problem(terms, np.log(sizes), padded(labels[:n]), row_weights, sizes > 0)

    def _widths(self, name: Hashable) -> tuple[float, ...]:
        axis = self._axes[name]
        return _WIDTHS if isinstance(axis, Bins) and len(axis.cuts) > 1 else (0.0,)

    def _add_text(self, number: int, name: Hashable) -> Part:
        labelled, observed, unit = self._observations.labelled, self._observed, self._units.mean()
        encoder, rows = UnitWords({name: self._kinds[name]}).learn(labelled.rows, None)
        encoder.starts(labelled.n_labels)
        tally = WordFamily().tally(labelled.with_rows(rows))
        words = tally.by_word(encoder.is_bigram, unit)
        observed = observed._replace(
            left_out=observed.left_out * self._units[observed.labels] / unit
        )
        out = self._problem.terms[number * _N_WORD_TERMS :][:_N_WORD_TERMS]

        def task(block: Any, span: slice) -> None:
            kernels.evidence.leave_out_words(block, observed, words, span, out)

        scored = (
            rows.subset(np.arange(observed.n_scored)) if observed.n_scored < rows.n_rows else rows
        )
        map_blocks(scored, task, (100 + rows.cells_per_row) * (30 + labelled.n_labels))
        return Part(WordFamily, encoder, tally)

    def _leave_out(self, key: Key, width: float, out: Array) -> None:
        axes: tuple[Any, ...]
        if len(key) == 1:
            axes = self._codes[key[0]], self._axes[key[0]].decays(width), None, None
        else:
            axes = *self._pair_axes[key[0]][1:], *self._pair_axes[key[1]][1:]
        kernels.evidence.leave_out(self._observed, axes[0], axes[1], axes[2], axes[3], out)

    def _cost(self, n_cells: float) -> float:
        """Nanoseconds to leave all the rows out of one term."""
        k, observed = len(self._units), self._observed
        return 5000 + 2 * len(observed.labels) + k * (observed.n_scored + 15 * n_cells)

    def _add(self, terms: Sequence[tuple[Key, float]]) -> None:
        out = self._problem.terms[self._n_word_terms + len(self._chosen) :]

        def task(span: slice) -> None:
            for term, own in zip(terms[span], out[span], strict=False):
                self._leave_out(*term, own)

        run_all(task, even_spans(len(terms), self._cost(256)))
        self._chosen += terms

    def _problem_so_far(self) -> Problem:
        terms = self._problem.terms[: len(self._usual)]
        return self._problem._replace(terms=terms, usual_weights=np.array(self._usual))

    def weigh(self, least_gain: float) -> None:
        if len(self._units) > 1:
            self._weighting = fit_weights(self._problem_so_far(), self._weighting, 0, least_gain)

    def add_pairs(self) -> None:
        """Those for which one step of Newton's on their own weight gains most."""
        rivals = rival_probabilities(problem := self._problem_so_far(), self._weighting)
        candidates = self._candidates(rivals)

        def gains(span: slice) -> list[float]:
            term, found = np.zeros_like(rivals), []
            for key in candidates[span]:
                self._leave_out(key, _PAIR_WIDTH, term)
                slope, curvature = kernels.loss.derivatives(term, rivals, problem.row_weights)
                found.append(min(slope, 0) ** 2 / (curvature + 1) / 2)
            return found

        spans = even_spans(len(candidates), self._cost(_PAIR_CELLS**2 / 2))
        found = np.array([*itertools.chain(*run_all(gains, spans))])
        order = strongest(found, self.n_pairs)
        # The j-th best of m pairs would gain about log(m / j) by chance (Foster and Stine, 1999).
        prices = _CAUTION * np.log(len(found) / np.arange(1, len(order) + 1))
        best = order[: np.cumsum([0, *(found[order] - prices)]).argmax()]
        self._add(terms := [(candidates[j], _PAIR_WIDTH) for j in best])
        self._usual += [0.0] * len(terms)
        weights = np.concatenate([self._weighting.weights, np.zeros(len(terms))])
        self._weighting = self._weighting._replace(weights=weights)

    def _candidates(self, rivals: Array) -> list[Key]:
        """All pairs, or of many: the strongest columns with all, and the next with one another."""
        self._pair_axes = {name: self._coarse(name) for name in self._kinds if name in self._axes}
        names = [name for name, (_, codes, _) in self._pair_axes.items() if np.ptp(codes)]
        most = max(_LEAST_PARTNERS * len(names), _SEARCH_COST / self._cost(_PAIR_CELLS**2))
        if math.comb(len(names), 2) <= most:
            return list(itertools.combinations(names, 2))
        strengths = self._strengths(rivals)
        ranked = np.argsort([-strengths[name] for name in names], kind="stable").tolist()
        n_hubs, n_inner = int(most / 2 / len(names)), math.isqrt(int(most))
        return [
            (names[min(one, other)], names[max(one, other)])
            for rank, one in enumerate(ranked[:n_inner])
            for other in ranked[rank + 1 : None if rank < n_hubs else n_inner]
        ]

    def _strengths(self, rivals: Array) -> dict[Hashable, float]:
        """Roughly, the loss that dropping a column's terms would add."""
        strengths, problem = dict.fromkeys(self._axes, 0.0), self._problem
        terms, weights = (
            each[self._n_word_terms :] for each in (problem.terms, self._weighting.weights)
        )
        for ((name,), _), term, weight in zip(self._chosen, terms, weights, strict=False):
            curvature = kernels.loss.derivatives(term, rivals, problem.row_weights)[1]
            strengths[name] += weight**2 * curvature
        return strengths

    def _coarse(self, name: Hashable) -> tuple[Axis, Labels, Floats]:
        """A column as the axis of a pair, with its rows' cells and its decays."""
        fine, codes = self._axes[name], self._codes[name]
        coarse: Axis
        if isinstance(fine, Bins):
            lasts = last_of_each(np.append((fine.ranks[1:] + fine.ranks[:-1]) / 2, 1), _PAIR_CELLS)
            firsts = np.append(0, lasts[:-1] + 1)
            coarse = Bins(fine.cuts[lasts[:-1]], (fine.ranks[firsts] + fine.ranks[lasts]) / 2)
        else:
            commonest = np.sort(strongest(np.bincount(codes)[1:].astype(float), 2 * _PAIR_CELLS))
            coarse = Categories([fine.listed[code] for code in commonest], True)
        return coarse, coarser(fine, coarse).take(codes), coarse.decays(_PAIR_WIDTH)

    def terms(self, classes: Array) -> Terms:
        by_word, by_cell = np.split(self._weighting.weights, [self._n_word_terms])
        weights: dict[Key, dict[float, float]] = {key: {} for key in zip(self._axes)}
        for (key, width), weight in zip(self._chosen, by_cell.tolist(), strict=True):
            if weight:
                weights.setdefault(key, {})[width] = weight
        paired = {name for key in weights if len(key) > 1 for name in key}
        texts = by_word.reshape(-1, len(WORD_SMOOTHINGS), N_WORD_GROUPS)
        return Terms(
            self._kinds,
            self._observations.bins,
            {name: axis for name, (axis, *_) in self._pair_axes.items() if name in paired},
            weights,
            dict(zip(self._observations.labelled.rows.columns, texts, strict=True)),
            classes,
            self._units,
            self._weighting.biases,
        )

    def tally(self, terms: Terms) -> TableTally:
        observations, parts = self._observations, self._texts
        if terms.weights:
            cells = replace(Cells.blank(terms, self._kinds), levels=observations.levels)
            rows = observations.labelled.with_rows(cells.rows_of(observations.codes))
            parts = [Part(CellFamily, cells, CellFamily.of(cells.parameters()).tally(rows)), *parts]
        return TableTally.of_parts(observations.labelled, dict(enumerate(parts)))


def _in_units(observations: Observations) -> tuple[Floats, Floats, Floats]:
    """Each class's unit; and in those, each distinct row's amount and the part that is left out."""
    labelled = observations.labelled
    labels, weights, k = labelled.labels, np.asarray(labelled.weights), labelled.n_labels
    if (unit := observations.unit) is None:
        sizes = np.bincount(labels, minlength=k)
        units = np.bincount(labels, weights, k) / np.maximum(sizes, 1)
        units[sizes == 0] = weights.mean()
        return units, (amounts := weights / units[labels]), amounts
    return np.full(k, unit), (amounts := weights / unit), np.minimum(amounts, 1)
