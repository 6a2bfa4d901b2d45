"""A table as points. Each column has a variance of 1, times its weight."""

import functools
from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.table.cells import date_text
from tallymeans._data.table.encoders import Levels, Numbers
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import Schema
from tallymeans._engine.rows import DenseRows, Rows, SparseRows
from tallymeans._kernels.arrays import Array, Floats, Positions
from tallymeans._kernels.shared.blocks import Sparse

_DENSE_WIDTH = 4  # features for each column, up to which dense rows are the quicker
_ROUNDING = 1e-15  # a smaller spread, beside a column's largest value, is none


class Encoded(NamedTuple):
    """A missing cell's features are 0."""

    matrix: Any  # an array or CSR
    is_missing: Array  # (rows, columns)

    @property
    def rows(self) -> Rows:
        if not sparse.issparse(matrix := self.matrix):
            return DenseRows(matrix)
        n_cells = self.is_missing.shape[1]
        return SparseRows(
            Sparse(matrix.data, matrix.indices, matrix.indptr, matrix.shape[1], n_cells)
        )

    def gappy_rows(self) -> Positions:
        return np.flatnonzero(self.is_missing.any(axis=1))

    def take(self, positions: Array) -> Encoded:
        return Encoded(self.matrix[positions], self.is_missing[positions])


@dataclass(frozen=True)
class Features:
    """The numbers come first, one feature each, and then each category has one.

    A number's feature is (value - mean) * factor, and a category's is 0 or its column's factor.
    """

    numbers: Numbers
    levels: Levels
    means: Floats  # by feature, as values or as shares
    factors: Floats  # by column

    @staticmethod
    def blank(kinds: Schema) -> tuple[Numbers, Levels]:
        return (
            Numbers({name: kind for name, kind in kinds.items() if kind.kind == "numeric"}),
            Levels({name: kind for name, kind in kinds.items() if kind.kind == "categorical"}),
        )

    @staticmethod
    def learn(
        table: Table, kinds: Schema, weights: Floats | None, stress: Mapping[Hashable, float]
    ) -> tuple[Features, Encoded]:
        numbers, levels = Features.blank(kinds)
        values, (levels, rows) = numbers.encode(table).values, levels.learn(table, weights)
        codes, found = rows.values, list[tuple[Any, float]]()
        for column in values.T:
            is_there = ~np.isnan(column) if weights is None else ~np.isnan(column) & (weights > 0)
            found.append(_moments(column[is_there], None if weights is None else weights[is_there]))
        for column, known in zip(codes.T, levels.levels, strict=True):
            is_there = column >= 0
            own = None if weights is None else weights[is_there]
            counts = np.bincount(column[is_there].astype(np.intp), own, max(1, len(known)))
            shares = counts / (counts.sum() or 1)
            found.append((shares, float(np.sqrt((shares * (1 - shares)).sum()))))
        means, spreads = zip(*found, strict=True)
        roots = np.sqrt([stress.get(name, 1.0) for name in (*numbers.kinds, *levels.kinds)])
        factors = np.divide(roots, spreads, out=np.zeros(len(roots)), where=np.array(spreads) > 0)
        features = Features(numbers, levels, np.hstack(means), factors)
        return features, features._encoded(values, codes)

    @functools.cached_property
    def starts(self) -> Positions:
        """Where each column's features start, and the last end."""
        widths = [1] * len(self.numbers.kinds) + [max(1, len(each)) for each in self.levels.levels]
        return np.cumsum([0, *widths])

    @property
    def middle(self) -> Floats:
        """The mean of the points that it was learned from."""
        middle = self.means * self.factors.repeat(np.diff(self.starts))
        middle[: len(self.numbers.kinds)] = 0
        return middle

    def encode(self, table: Table) -> Encoded:
        return self._encoded(self.numbers.encode(table).values, self.levels.encode(table).values)

    def _encoded(self, values: Floats, codes: Array) -> Encoded:
        (n, m), starts = values.shape, self.starts
        is_missing = np.hstack([np.isnan(values), np.isnan(codes)])
        index = np.int32 if is_missing.size < 2**31 else np.int64
        places = np.fmax(codes, 0).astype(index) + starts[m:-1].astype(index)
        is_narrow = starts[-1] <= _DENSE_WIDTH * is_missing.shape[1]
        if not is_narrow:
            places = np.hstack([np.broadcast_to(np.arange(m, dtype=index), (n, m)), places])
        # Filled in place, since this is as large as the whole table.
        cells: Floats = np.zeros((n, starts[-1]) if is_narrow else is_missing.shape)
        numbers = np.subtract(values, self.means[:m], out=cells[:, :m])
        numbers *= self.factors[:m]
        numbers[is_missing[:, :m]] = 0
        if is_narrow:
            np.put_along_axis(cells, places, self.factors[m:] * ~is_missing[:, m:], axis=1)
            return Encoded(cells, is_missing)
        np.multiply(self.factors[m:], ~is_missing[:, m:], out=cells[:, m:])
        ends = np.arange(0, cells.size + 1, cells.shape[1], dtype=index)
        matrix = sparse.csr_array((cells.ravel(), places.ravel(), ends), (n, starts[-1]))
        return Encoded(matrix, is_missing)

    def shown(self, centres: Floats) -> dict[Hashable, list[Any]]:
        """By column: the centres as numbers, as ISO dates, or as their commonest categories."""
        factors, columns = self.factors.repeat(np.diff(self.starts)), {}
        m, is_flat = len(self.numbers.kinds), factors == 0
        plain = np.where(is_flat, self.means, centres / np.where(is_flat, 1, factors))
        plain[:, :m] += self.means[:m] * ~is_flat[:m]
        for (name, kind), values in zip(self.numbers.kinds.items(), plain.T, strict=False):
            columns[name] = [shown_number(value, kind.is_dates) for value in values.tolist()]
        shares = np.split(plain, self.starts[m:-1], axis=1)[1:]
        for name, known, own in zip(self.levels.kinds, self.levels.levels, shares, strict=True):
            columns[name] = [(known or [None])[code] for code in own.argmax(axis=1)]
        return columns

    def stored(self) -> dict[str, Any]:
        categories = self.levels.stored()["categories"]
        return {"categories": categories, "means": self.means, "factors": self.factors}

    @staticmethod
    def restored(fields: Fields, kinds: Schema) -> Features:
        numbers, levels = Features.blank(kinds)
        bare = Features(numbers, levels := levels.restored(fields), np.zeros(0), np.zeros(0))
        means = fields.table("means", (int(bare.starts[-1]),), "finite")
        return Features(
            numbers, levels, means, fields.table("factors", (len(bare.starts) - 1,), COUNTS)
        )


def shown_number(value: float, is_date: bool) -> Any:
    return date_text(round(value)) if is_date else value


def _moments(values: Floats, weights: Floats | None) -> tuple[float, float]:
    """The mean and standard deviation, of values of any size."""
    if not (largest := float(np.abs(values).max(initial=0))):
        return 0.0, 0.0
    mean = np.average(values := values / largest, weights=weights)
    spread = float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))
    return float(mean) * largest, spread * largest * (spread > _ROUNDING)
