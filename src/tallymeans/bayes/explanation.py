"""Why a Naive Bayes model prefers one class to another, feature by feature."""

import functools
import itertools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tallymeans._base.names import Names
from tallymeans._base.parameters import check_whole
from tallymeans._base.printing import cell_text, table_frame, table_html, table_text
from tallymeans._engine.rows import Rows, SparseRows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.blocks import cells
from tallymeans.bayes.families.likelihood import Likelihood

UNSTORED = "(cells not stored)"

_HEADING = "feature", "value", "evidence"
_SHOWN_ROWS = 5
_CELLS_AT_A_TIME = 2**17


class Factor(NamedTuple):
    """Some of a model's features. `shown` has the user's columns for each, if those differ."""

    rows: Rows
    likelihood: Likelihood
    names: Names | Array
    shown: Any = None


@dataclass(frozen=True, repr=False)
class Explanation:
    """For each row, ``prior + evidence.sum(axis=1)`` is the log odds of `label` against `versus`.

    Attributes
    ----------
    label, versus, prior, log_odds : ndarray of shape (n_samples,)
    evidence : ndarray or CSR array of shape (n_samples, len(feature_names))
        In natural logarithms; above 0 speaks for `label`. It is sparse for sparse rows. If the
        cells that those do not store are evidence too, a last column holds their total.
    feature_names : ndarray of str
    """

    label: Array
    versus: Array
    prior: Floats
    log_odds: Floats
    evidence: Any
    _factors: list[Factor]

    @functools.cached_property
    def feature_names(self) -> Array:
        names = itertools.chain(*(factor.names for factor in self._factors), [UNSTORED])
        return np.fromiter(names, object, self.evidence.shape[1])

    def __len__(self) -> int:
        return len(self.label)

    def top(self, row: int = 0, n: int = 10) -> list[tuple[str, Any, float]]:
        """The name, value and evidence of a row's strongest features, for or against."""
        check_whole("n", n, 0)
        if not -len(self) <= row < len(self):
            raise IndexError(f"There is no row {row}: the explanation has {len(self)}.")
        row %= len(self)
        if sparse.issparse(self.evidence):
            stored = slice(*self.evidence.indptr[row : row + 2])
            columns, evidence = self.evidence.indices[stored], self.evidence.data[stored]
        else:
            columns, evidence = np.arange(self.evidence.shape[1]), self.evidence[row]
        order = np.lexsort((columns, -np.abs(evidence)))[: min(n, np.count_nonzero(evidence))]
        columns, start = columns[order], 0
        names, values = np.full(len(order), UNSTORED, object), np.full(len(order), "", object)
        for factor in self._factors:
            places = np.flatnonzero((columns >= start) & (columns < start + len(factor.names)))
            own, start = columns[places] - start, start + len(factor.names)
            names[places] = factor.names[own]
            values[places] = np.fromiter(_values(factor, row, own), object, len(own))
        return list(zip(names, values, evidence[order].tolist(), strict=True))

    def lines(self, row: int = 0, n: int = 10) -> list[tuple[str, Any, float]]:
        """As `top`, then the other features together and the prior: they sum to the log odds."""
        check_whole("n", n, 0)
        everything = self.top(row, self.evidence.shape[1])
        lines, others = everything[:n], everything[n:]
        if others:
            lines.append((f"({len(others):,} more)", "", sum(line[2] for line in others)))
        return [*lines, ("(prior)", "", float(self.prior[row]))]

    def table(self, row: int = 0, n: int = 10) -> str:
        """A row's `lines` as text."""
        title, lines = self._titled(row, n)
        return f"{title}\n{table_text(lines)}"

    def to_frame(self, n: int = 10, *, backend: Any = "pandas") -> Any:
        """Every row's `lines`, one under another. `backend` may be "polars"."""
        labels, versus = self.label.tolist(), self.versus.tolist()
        lines = [
            (row, labels[row], versus[row], name, None if str(value) == "" else value, evidence)
            for row in range(len(self))
            for name, value, evidence in self.lines(row, n)
        ]
        return table_frame([("row", "label", "versus", *_HEADING), *lines], backend)

    def _titled(self, row: int, n: int = 10) -> tuple[str, list[tuple[Any, ...]]]:
        title = f"{cell_text(self.label[row])} against {cell_text(self.versus[row])}"
        body = [(name, value, f"{evidence:+.2f}") for name, value, evidence in self.lines(row, n)]
        return f"Row {row}: {title}, log odds {self.log_odds[row]:+.2f}", [_HEADING, *body]

    def _first_rows(self, show: Callable[[int], str]) -> list[str]:
        more = [f"And {len(self) - _SHOWN_ROWS:,} more rows: see .table(row)."]
        return [*map(show, range(min(len(self), _SHOWN_ROWS))), *more * (len(self) > _SHOWN_ROWS)]

    def __repr__(self) -> str:
        return "\n\n".join(self._first_rows(self.table))

    def _repr_html_(self) -> str:
        def show(row: int) -> str:
            title, lines = self._titled(row)
            return table_html(lines, title)

        return "".join(self._first_rows(show))


def _values(factor: Factor, row: int, features: Array) -> list[Any]:
    if factor.shown is not None:
        found = ([column.cell(row) for column in factor.shown[j]] for j in features)
        return [own[0] if len(own) == 1 else " & ".join(map(cell_text, own)) for own in found]
    return factor.rows.take(np.array([row])).to_array()[0, features].tolist()


@np.errstate(all="ignore")
def explanation_of(
    factors: list[Factor],
    classes: Array,
    pairs: Array,
    joint: Floats,
    log_prior: Floats,
    temperatures: Floats,
    biases: Floats,
) -> Explanation:
    """`pairs` has two classes for each row, and `joint` their joint log-likelihoods."""
    prior, log_odds = _diff(*log_prior[pairs].T), _diff(*joint.T)
    # Where both classes are impossible, only the priors speak.
    is_void = (joint == -np.inf).all(axis=1)
    log_odds[is_void] = prior[is_void]
    tables = [_evidence(factor, pairs, is_void, temperatures) for factor in factors]
    bias = _diff(*biases[pairs].T)
    prior, log_odds = prior / temperatures + bias, log_odds / temperatures + bias
    if any(isinstance(f.rows, SparseRows) and f.likelihood.zeros_speak for f in factors):
        rest = _diff(log_odds, prior + sum(table.sum(axis=1) for table in tables))
        tables.append(rest[:, None])
    if len(tables) == 1:
        evidence = tables[0]
    elif any(map(sparse.issparse, tables)):
        evidence = sparse.hstack(list(map(sparse.csr_array, tables)), format="csr")
    else:
        evidence = np.hstack([np.empty((len(pairs), 0)), *tables])
    label, versus = classes[pairs].T
    return Explanation(label, versus, prior, log_odds, evidence, factors)


def _diff(first: Floats, second: Floats) -> Floats:
    return np.where(first == second, 0, first - second)


def _evidence(factor: Factor, pairs: Array, is_void: Array, temperatures: Floats) -> Any:
    rows = factor.rows
    evidence, n_done = np.empty(round(rows.n_rows * rows.cells_per_row)), 0
    for span in cut(range(rows.n_rows), rows.rows_per(_CELLS_AT_A_TIME)):
        in_row, columns, values = cells(rows.block(span))
        in_row = in_row + span.start
        terms = (
            factor.likelihood.terms(values, columns, side, rows.dtype) for side in pairs[in_row].T
        )
        diffs = np.where(is_void[in_row], 0, _diff(*terms) / temperatures[in_row])
        evidence[n_done : n_done + len(diffs)], n_done = diffs, n_done + len(diffs)
    if not isinstance(rows, SparseRows):
        return evidence.reshape(rows.n_rows, rows.n_columns)
    _, indices, indptr, *_ = rows.block(slice(None))
    shape = rows.n_rows, rows.n_columns
    return sparse.csr_array((evidence, indices[: len(evidence)], indptr), shape=shape, copy=True)
