"""The tally and the likelihood of a whole table, worked out a piece of it at a time."""

import functools
import operator
from collections.abc import Hashable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._base.labels import place
from tallymeans._base.tables import Table
from tallymeans._engine.rows import cut
from tallymeans._kernels.arguments import Floats, Labels
from tallymeans.bayes.likelihood import Finish, Keep, Likelihood, deciding
from tallymeans.bayes.mixed.parts import Batch, Part, blank_parts

_CELLS_AT_A_TIME = 2**21


def _pieces(table: Table, n_scores: int) -> list[slice]:
    return cut(range(table.n_rows), max(1, _CELLS_AT_A_TIME // (4 + table.n_columns + n_scores)))


@dataclass(frozen=True)
class MixedTally:
    class_weights: Floats
    parts: dict[Hashable, Part]

    @staticmethod
    def of(batch: Batch) -> "MixedTally":
        def tally(piece: Batch) -> MixedTally:
            class_weights = np.bincount(piece.labels, piece.weights, piece.n_labels)
            parts = {key: part.of(piece) for key, part in blank_parts(piece.kinds).items()}
            return MixedTally(class_weights.astype(np.float64), parts)

        pieces = map(batch.take, _pieces(batch.table, 0))
        return functools.reduce(operator.add, map(tally, pieces))

    def __add__(self, other: "MixedTally") -> "MixedTally":
        parts = {key: part + other.parts[key] for key, part in self.parts.items()}
        return MixedTally(self.class_weights + other.class_weights, parts)

    @property
    def nbytes(self) -> int:
        return sum(part.tally.nbytes for part in self.parts.values())

    def left_out(self, alphas: Any, var_smoothing: Any) -> Any:
        scorers = [(part, part.left_out(alphas, var_smoothing)) for part in self.parts.values()]

        def score(batch: Batch) -> Iterator[Floats]:
            by_part = [score(batch.labelled(part.encode(batch.table))) for part, score in scorers]
            for _ in alphas:
                yield sum(map(next, by_part), np.zeros((len(batch.labels), batch.n_labels)))

        return score

    def placed(self, positions: Labels, n_classes: int) -> "MixedTally":
        parts = {key: part.placed(positions, n_classes) for key, part in self.parts.items()}
        return MixedTally(place(self.class_weights, positions, n_classes), parts)


@dataclass(frozen=True)
class Product:
    """The product of the parts' likelihoods."""

    factors: list[tuple[Part, Likelihood]]

    def score(self, table: Table, log_prior: Floats, out: Floats | None, finish: Finish) -> None:
        for span in _pieces(table, len(log_prior)):
            piece = table.take(span)
            scores = np.empty((piece.n_rows, len(log_prior))) if out is None else out[span]
            self._score_piece(piece, log_prior, scores)
            finish(scores, span)

    def classify(self, table: Table, log_prior: Floats, keep: Keep) -> None:
        self.score(table, log_prior, None, deciding(log_prior, keep))

    def _score_piece(self, piece: Table, log_prior: Floats, scores: Floats) -> None:
        def add(terms: Floats, span: slice) -> None:
            scores[span] += terms

        scores[:] = log_prior
        for part, likelihood in self.factors:
            likelihood.score(part.encode(piece), np.zeros_like(log_prior), None, add)
