"""A fitted likelihood, and the passes that score rows with one."""

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any

import numpy as np

from tallymeans._data.values import require
from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows, Shaped, SparseRows
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.bayes import Screen
from tallymeans._kernels.shared.blocks import Block, Dense
from tallymeans.bayes.families.screening import is_worth_screening

#: Writes a block's joint log-likelihoods, and says whether its values were valid.
type Scorer = Callable[[Block, Floats], bool]
#: Takes a block's scores, and its span.
type Finish = Callable[[Floats, slice], object]
#: Takes the position of each row's best class, and the block's span.
type Keep = Callable[[Labels, slice], object]
_CELLS_AT_A_TIME = 2**16


class Scoring[Data: Shaped = Rows](ABC):
    """All that an estimator needs to predict."""

    @abstractmethod
    def score(self, rows: Data, log_prior: Floats, out: Floats | None, finish: Finish) -> None:
        """Score each block, into `out` or a scratch table, and finish it while it is in cache."""

    def classify(self, rows: Data, log_prior: Floats, keep: Keep) -> None:
        """Find each block's best classes."""
        self.score(rows, log_prior, None, deciding(log_prior, keep))


class Likelihood(Scoring[Rows]):
    """Of the columns of a matrix. Its tables are (columns, classes)."""

    #: Whether a cell of zero is evidence.
    zeros_speak = True

    @abstractmethod
    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        """The log-likelihood of each value, in its column and class. X had this dtype."""

    @abstractmethod
    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer: ...

    def probabilities(self) -> list[Floats]:
        """Each column's (values, classes) table, if its values can be listed."""
        return []

    def scores(self, rows: Rows, n_classes: int) -> Floats:
        """The rows' log-likelihoods, without priors."""
        out = np.empty((rows.n_rows, n_classes))
        self.score(rows, np.zeros(n_classes), out, lambda *_: None)
        return out

    def array_scorer(self, n_classes: int) -> Callable[[Floats], Floats]:
        """As `scores`, for many small arrays of valid values."""
        score = self.scorer(np.zeros(n_classes), False)

        def score_array(values: Floats) -> Floats:
            score(Dense(values), out := np.empty((len(values), n_classes)))
            return out

        return score_array

    def score(self, rows: Rows, log_prior: Floats, out: Floats | None, finish: Finish) -> None:
        n_classes, score = len(log_prior), self.scorer(log_prior, isinstance(rows, SparseRows))

        def task(block: Block, span: slice) -> None:
            scores = np.empty((span.stop - span.start, n_classes)) if out is None else out[span]
            require(score(block, scores))
            finish(scores, span)

        _map_scored(rows, task, n_classes)

    def screen(self, log_prior: Floats, dtype: Any) -> Screen | None:
        """A float32 stand-in for the scores of rows of this dtype, if they are linear."""
        return None

    def classify(self, rows: Rows, log_prior: Floats, keep: Keep) -> None:
        """The classes that a screen finds are those that the scores would give."""
        k = len(log_prior)
        screen = self.screen(log_prior, rows.dtype) if is_worth_screening(rows, k) else None
        if screen is None:
            return super().classify(rows, log_prior, keep)
        score = self.scorer(log_prior, False)

        def task(block: Any, span: slice) -> None:
            best = np.empty(len(block.values), np.int32)
            kernels.screen.clear_classes(block, screen, best)
            if len(unclear := (best < 0).nonzero()[0]):
                # Copying many rows would cost more than scoring them all.
                chosen: Any = unclear if len(unclear) < len(best) / 16 else slice(None)
                values = block.values[chosen]
                require(score(Dense(values), scores := np.empty((len(values), k))))
                best[chosen] = _best_classes(scores, log_prior)
            keep(best, span)

        _map_scored(rows, task, k)


def _map_scored(rows: Rows, task: Callable[[Block, slice], None], n_classes: int) -> None:
    cell_cost = (0.25 + n_classes / 50) * (5 if isinstance(rows, SparseRows) else 1)
    cost = 3 + n_classes / 2 + rows.cells_per_row * cell_cost
    map_blocks(rows, task, cost, most_rows=_CELLS_AT_A_TIME // n_classes)


def _best_classes(scores: Floats, log_prior: Floats) -> Labels:
    best = np.empty(len(scores), np.int32)
    require_numbers(kernels.decide.best_classes(scores, log_prior, best))
    return best


def require_numbers(are_numbers: bool) -> None:
    """Valid cells never score NaN in a model as it was fitted."""
    if not are_numbers:
        raise ValueError("A fitted attribute of the model contains NaN, or is out of its range.")


def deciding(log_prior: Floats, keep: Keep) -> Finish:
    return lambda scores, span: keep(_best_classes(scores, log_prior), span)
