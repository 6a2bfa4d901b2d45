"""What a family of likelihoods provides."""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import Any

import numpy as np

from tallymeans._data.errors import as_floats
from tallymeans._data.fields import Fields
from tallymeans._data.tallies.base import Tally
from tallymeans._data.values import Rule, locate_bad_value
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import Rows, Shaped
from tallymeans._kernels.arrays import Array, Floats
from tallymeans.bayes.families.likelihood import Likelihood, Scoring

#: Gives some rows' log-likelihoods with each taken off the tally in turn: a table for each alpha.
#: It holds all that is the size of the model, so that a call costs only what its rows do.
type LeaveOneOut = Callable[[LabelledRows[Any]], Iterator[Floats]]

#: The least alpha that is not forced, and the least with which rows are left out.
LEAST_ALPHA = 1e-10


class Learning[TallyType: Tally, Data: Shaped = Rows](ABC):
    """All that an estimator needs to fit."""

    @abstractmethod
    def tally(self, labelled: LabelledRows[Data]) -> TallyType: ...

    @abstractmethod
    def estimate(self, tally: TallyType) -> Scoring[Data]: ...

    @abstractmethod
    def leave_one_out(self, tally: TallyType, alphas: Sequence[Any]) -> LeaveOneOut:
        """Each of `alphas` stands in turn for the family's own."""

    @abstractmethod
    def importance(self, tally: TallyType, likelihood: Any) -> Floats:
        """By class and column of the tally: the column's evidence in the class's average row."""

    @abstractmethod
    def locating_bad_values(self, rows: Data) -> AbstractContextManager[None]:
        """Inside it, a kernel's refusal becomes an error that names the cell."""

    def bytes_per_alpha(self, tally: TallyType) -> int:
        """What `leave_one_out` holds for each of its alphas."""
        return tally.nbytes

    def shared_lengths(self, tally: TallyType) -> Callable[[LabelledRows[Data]], Floats] | None:
        """How to measure a left-out row, if longer ones make the model more overconfident."""
        return None


class Family[TallyType: Tally](Learning[TallyType, Rows]):
    """For the columns of a matrix. A subclass is a dataclass of its parameters."""

    @classmethod
    def of(cls: Any, parameters: Mapping[str, Any]) -> Any:
        """With those of the parameters that it has."""
        names = [field.name for field in dataclasses.fields(cls)]
        return cls(**{name: parameters[name] for name in names if name in parameters})

    @property
    @abstractmethod
    def rules(self) -> tuple[Rule, ...]:
        """What its kernels refuse."""

    @abstractmethod
    def estimate(self, tally: TallyType) -> Likelihood: ...

    @property
    def is_local(self) -> bool:
        """Whether a column's estimate needs only its own counts and the margins."""
        return False

    def margins(self, tally: TallyType) -> Floats:
        """What an estimate needs of all the columns at once. Those of batches add up."""
        return np.zeros(len(tally.class_weights))

    def estimate_columns(
        self, tally: TallyType, columns: Any, margins: Floats, n_columns: int
    ) -> Likelihood:
        """From the tally of these among so many columns: of them all, unless it `is_local`."""
        return self.estimate(tally)

    def can_take(self, tally: TallyType, columns: Array, values: Floats) -> bool:
        """Whether these cells are valid, and would leave the tally's shape as it is."""
        return not any(is_broken(values).any() for is_broken, _ in self.rules)

    @abstractmethod
    def store(self, tally: TallyType, likelihood: Any) -> dict[str, Any]:
        """Both as named arrays."""

    @abstractmethod
    def restore(
        self, fields: Fields, class_weights: Floats, width: int
    ) -> tuple[TallyType, Likelihood]:
        """From what `store` gave, for a tally with this many columns."""

    def locating_bad_values(self, rows: Rows) -> AbstractContextManager[None]:
        return locate_bad_value(rows, self.rules)


def pseudo_counts(alpha: Any, n_columns: int, least: float = LEAST_ALPHA) -> Floats:
    """One for each column."""
    if isinstance(alpha, str):
        raise ValueError("alpha='auto' is chosen by fit or a first batch: call fit again.")
    return np.broadcast_to(np.maximum(as_floats("alpha", alpha), least), n_columns)


def total_of(alphas: Floats) -> float:
    """One alpha, broadcast, needs no adding up."""
    return float(alphas[0] * len(alphas) if alphas.strides == (0,) else alphas.sum())


def count_importance(
    counts: Floats, sizes: Floats, alpha: Any, added: Any, weights: Floats
) -> Floats:
    """Count times log ratio, where a share is ``(count + alpha) / (size + added)``."""
    own = (counts + alpha) / (sizes + added)
    rest = (counts.sum(axis=0) - counts + alpha) / (sizes.sum(axis=0) - sizes + added)
    return counts / weights[:, None] * np.log(own / rest)
