"""Small batches of CSR rows that a large tally has not yet taken in.

A post has a hundred of a model's hundred thousand words. So each batch is tallied over its own
columns alone, and kept as a run. Runs of like length merge, which keeps them few: a cell is copied
about log(batches) times. Nothing is changed in place, so a failed call and another thread both see
a whole model.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple, Self

import numpy as np

from tallymeans._data.tallies.base import Tally
from tallymeans._data.values import require
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import Rows, SparseRows
from tallymeans._engine.steps import copied
from tallymeans._kernels.arrays import Array, Floats, Positions
from tallymeans._kernels.shared.bayes import Screen
from tallymeans.bayes.families.family import Family
from tallymeans.bayes.families.likelihood import Finish, Likelihood, Scorer

RUN_GROWTH = 4  # each run is at least this many times as long as the next
#: Going by way of the runs costs about what estimating this many cells of a table does.
DETOUR_CELLS = 2**15


def touches_few_columns(rows: Rows) -> bool:
    return isinstance(rows, SparseRows) and 8 * rows.n_rows * rows.cells_per_row < rows.n_columns


class Run(NamedTuple):
    columns: Positions  # in order
    tables: dict[str, Floats]  # as a tally's, for those columns

    def __or__(self, other: Run) -> Run:
        # A stable sort merges two runs in one pass, where union1d would hash them.
        both = np.sort(np.concatenate([self.columns, other.columns]), kind="stable")
        columns = both[np.concatenate([[True], both[1:] != both[:-1]])]
        first, second = (np.searchsorted(columns, run.columns) for run in (self, other))
        tables = {}
        for name, table in self.tables.items():
            tables[name] = joined = np.zeros((len(table), len(columns)), order="F")
            joined[:, first] = table
            joined[:, second] += other.tables[name]
        return Run(columns, tables)


@dataclass(frozen=True)
class Backlog:
    """The tally is `base`, widened with zeros, plus the runs. `margins` are of all that."""

    family: Family[Any]
    base: Tally
    runs: Sequence[Run]
    class_weights: Floats
    margins: Floats
    n_columns: int
    #: How many cells of the table have been estimated for single calls, in its one entry.
    spent: list[int] = field(default_factory=lambda: [0], init=False)

    @classmethod
    def of(cls, family: Family[Any], tally: Tally, n_columns: int) -> Self:
        # The user may still hold these tables.
        tables = {name: copied(table, np.float64, "C") for name, table in tally.tables.items()}
        base = replace(tally, **tables)
        return cls(family, base, (), tally.class_weights.copy(), family.margins(base), n_columns)

    def adding(self, labelled: LabelledRows[Any]) -> Self:
        columns, rows = labelled.rows.compressed()
        batch = self.family.tally(labelled.with_rows(rows))
        class_weights = self.class_weights + batch.class_weights
        margins = self.margins + self.family.margins(batch)
        require(bool(class_weights.sum() + margins.sum() < np.inf))
        runs = [*self.runs, Run(columns, batch.tables)]
        while len(runs) > 1 and len(runs[-2].columns) < RUN_GROWTH * len(runs[-1].columns):
            runs[-2:] = [runs[-2] | runs[-1]]
        return replace(self, runs=runs, class_weights=class_weights, margins=margins)

    def whole(self) -> tuple[Any, Likelihood]:
        """The tally of all the columns, and its likelihood."""
        width = next(iter(self.base.tables.values())).shape[1]
        tally = self.base.spread(slice(width), np.array([self.n_columns]))
        for run in self.runs:
            for name, table in tally.tables.items():
                table[:, run.columns] += run.tables[name]
        tally = replace(tally, class_weights=self.class_weights)
        return tally, self.family.estimate_columns(tally, slice(None), self.margins, self.n_columns)

    @np.errstate(all="ignore")
    def likelihood_of(self, columns: Positions) -> Likelihood:
        """Of these columns alone, which are in order. It has the very bits of the whole."""
        tables = {}
        for name, base in self.base.tables.items():
            tables[name] = base.take(columns, axis=1, mode="clip")
            tables[name][:, np.searchsorted(columns, base.shape[1]) :] = 0
        for run in self.runs:
            places = run.columns.searchsorted(columns)
            found = (run.columns.take(places, mode="clip") == columns).nonzero()[0]
            for name, table in tables.items():
                table[:, found] += run.tables[name][:, places[found]]
        self.spent[0] += DETOUR_CELLS + 8 * len(self.class_weights) * len(columns)
        tally = type(self.base)(self.class_weights, **tables)
        return self.family.estimate_columns(tally, columns, self.margins, self.n_columns)

    @property
    def is_worth_keeping(self) -> bool:
        """Once calls have cost what the whole table would, it is time to make that."""
        return self.family.is_local and self.spent[0] < len(self.class_weights) * self.n_columns


@dataclass(frozen=True)
class BacklogLikelihood(Likelihood):
    """Scores a few CSR rows from the counts in their columns, and any others with the whole."""

    backlog: Backlog
    whole: Callable[[], Likelihood]
    zeros_speak = False

    def score(self, rows: Rows, log_prior: Floats, out: Floats | None, finish: Finish) -> None:
        if not (isinstance(rows, SparseRows) and touches_few_columns(rows)):
            return self.whole().score(rows, log_prior, out, finish)
        columns, rows = rows.compressed()
        self.backlog.likelihood_of(columns).score(rows, log_prior, out, finish)

    def terms(self, values: Floats, columns: Array, classes: Array, dtype: Any) -> Floats:
        distinct, places = np.unique(columns, return_inverse=True)
        if not 0 < 8 * len(distinct) < self.backlog.n_columns:
            return self.whole().terms(values, columns, classes, dtype)
        return self.backlog.likelihood_of(distinct).terms(values, places, classes, dtype)

    def scorer(self, log_prior: Floats, sparse: bool) -> Scorer:
        return self.whole().scorer(log_prior, sparse)

    def screen(self, log_prior: Floats, dtype: Any) -> Screen | None:
        return self.whole().screen(log_prior, dtype)
