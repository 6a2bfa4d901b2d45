"""Columns and pairs of columns as the cells of tables, and the evidence in those."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

import numpy as np

from tallymeans._data.fields import Fields
from tallymeans._data.table.bins import bins_between
from tallymeans._data.table.columns import Column
from tallymeans._data.table.encoders import Encoder, Levels
from tallymeans._data.table.reading import Table, map_columns
from tallymeans._data.tallies.categories import CategoryTally, level_starts
from tallymeans._data.values import require
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans.bayes.families.categorical import CategoricalFamily, CategoricalLikelihood
from tallymeans.bayes.weighted.terms import Axis, Bins, Categories, Key, Terms, in_cell_order

MISSING, OTHER = "(missing)", "(other)"


def categorical(kinds: Any) -> Levels:
    """The encoder of the categorical columns. Code c is cell c + 1, and a gap's -1 is cell 0."""
    own = {name: kind for name, kind in kinds.items() if kind.kind == "categorical"}
    return Levels(own, [[] for _ in own], missing_code=-1)


def bin_codes(bins: Bins, values: Array, out: Labels) -> None:
    kernels.bins.find_bins(
        as_contiguous(values.astype(np.float64, copy=False)), as_contiguous(bins.cuts), out
    )


def coarser(fine: Axis, coarse: Axis) -> Labels:
    """For each cell of a column's own axis, and then one that is unknown, its cell in a pair."""
    if isinstance(fine, Bins) and isinstance(coarse, Bins):
        inner = 1 + coarse.cuts.searchsorted(np.append(fine.cuts, np.inf))
        return np.concatenate([[0], inner]).astype(np.int32)
    assert isinstance(fine, Categories)
    assert isinstance(coarse, Categories)
    cells, other = {level: 1 + j for j, level in enumerate(coarse.listed)}, 1 + len(coarse.listed)
    return np.array([0, *(cells.get(level, other) for level in fine.listed), other], np.int32)


@dataclass(frozen=True)
class Cells(Encoder):
    """A feature for each of the terms' columns and pairs. A column learns new categories."""

    terms: Terms
    levels: Levels

    @staticmethod
    def blank(terms: Terms, kinds: Any) -> Cells:
        return Cells(in_cell_order(kinds), terms, categorical(kinds))

    @functools.cached_property
    def axes(self) -> dict[Key, tuple[Axis, ...]]:
        listed = zip(self.levels.kinds, self.levels.levels, strict=True)
        own: dict[Hashable, Axis] = {name: Categories(levels, False) for name, levels in listed}
        own |= self.terms.bins
        return {
            key: tuple((own if len(key) == 1 else self.terms.pair_axes)[name] for name in key)
            for key in self.terms.weights
        }

    @functools.cached_property
    def _n_slots(self) -> Positions:
        return np.array([np.prod([len(a.decays(0)) for a in axes]) for axes in self.axes.values()])

    @functools.cached_property
    def _pairing(self) -> tuple[list[tuple[int, Array]], Array]:
        """For each axis of a pair, its column and cells; and each pair's axes and second size."""
        places = {name: j for j, name in enumerate(self.kinds)}
        axes = self.terms.pair_axes
        maps = [
            (places[n], coarser(self.axes[n,][0], axis).astype("f4")) for n, axis in axes.items()
        ]
        numbers = {name: number for number, name in enumerate(axes)}
        pairs = [key for key in self.axes if len(key) == 2]
        found = [(numbers[a], numbers[b], len(axes[b].decays(0))) for a, b in pairs]
        return maps, np.array(found, np.intp).reshape(-1, 3)

    def encode(self, table: Table) -> DenseRows:
        return self.rows_of(self._codes(table, self.levels.encode(table)))

    def learn(self, table: Table, weights: Floats | None) -> tuple[Self, DenseRows]:
        levels, rows = self.levels.learn(table, weights)
        learned = replace(self, levels=levels)
        return learned, learned.rows_of(learned._codes(table, rows))

    def _codes(self, table: Table, categories: DenseRows) -> Labels:
        codes, n = np.empty((len(self.kinds), table.n_rows), np.int32), len(self.levels.kinds)
        unknown = np.array([len(levels) for levels in self.levels.levels], np.float32)[:, None]
        np.add(np.fmin(categories.values.T, unknown), 1, out=codes[:n], casting="unsafe")

        def fill(item: tuple[Hashable, Labels]) -> None:
            name, out = item
            bin_codes(
                self.terms.bins[name], table.columns[name].numbers(self.kinds[name].is_dates), out
            )

        map_columns(fill, list(zip(list(self.kinds)[n:], codes[n:], strict=True)), table.n_rows)
        return codes

    def rows_of(self, codes: Labels) -> DenseRows:
        """From each column's cells, (columns, rows)."""
        (maps, pairs), d = self._pairing, len(codes)
        cells = np.empty((len(self.axes), codes.shape[1]), np.float32)
        cells[:d], coarse = codes, [coarse.take(codes[j]) for j, coarse in maps]
        for out, (first, second, size) in zip(cells[d:], pairs.tolist(), strict=True):
            np.multiply(coarse[first], size, out=out)
            out += coarse[second]
        return DenseRows(cells.T)

    def union(self, others: Sequence[Self]) -> Self:
        return replace(self, levels=self.levels.union([other.levels for other in others]))

    def slots_of(self, other: Self) -> Positions:
        starts, slots = np.cumsum(self._n_slots) - self._n_slots, []
        for j, n_slots in enumerate(other._n_slots):
            own = np.arange(n_slots)
            if n_slots != self._n_slots[j]:
                own[1:] = 1 + self.levels.codes_of(j, other.levels.levels[j])
            slots.append(starts[j] + own)
        return np.concatenate(slots)

    def starts(self, n_classes: int) -> Positions:
        return level_starts(self._n_slots, n_classes, [key[0] for key in self.axes])

    def parameters(self) -> dict[str, Any]:
        return {"min_categories": self._n_slots, "axes": self.axes}

    def feature_names(self, name_of: dict[Hashable, str]) -> Array:
        return np.array([" & ".join(name_of[name] for name in key) for key in self.axes], object)

    def cell_names(self, key: Key) -> list[list[str]]:
        """For each of a term's axes."""
        return [
            [MISSING, *map(str, bins_between(axis.cuts.tolist(), self.kinds[name].is_dates))]
            if isinstance(axis, Bins)
            else [MISSING, *map(str, axis.listed), *[OTHER] * axis.has_others]
            for name, axis in zip(key, self.axes[key], strict=True)
        ]

    def slot_names(self, name_of: dict[Hashable, str]) -> Array:
        names = [
            " & ".join(f"{name_of[name]} = {cell}" for name, cell in zip(key, cells, strict=True))
            for key in self.axes
            for cells in itertools.product(*self.cell_names(key))
        ]
        return np.array(names, object)

    def sources(self, table: Table) -> list[list[Column]]:
        return [[table.columns[name] for name in key] for key in self.axes]

    def respellings(self, earlier: Sequence[Self] = ()) -> list[str]:
        return self.levels.respellings([each.levels for each in earlier])

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"categories": self.levels.stored()["categories"]}

    def restored(self, fields: Fields) -> Self:
        return replace(self, levels=self.levels.restored(fields))


@dataclass(frozen=True)
class CellFamily(CategoricalFamily):
    """Its "log-probabilities" are weighted evidence, less its mean over the classes."""

    axes: Any = None
    terms: Any = None

    def tally(self, labelled: Any) -> CategoryTally:
        return CategoryTally.within(labelled, self.min_categories)

    def estimate(self, tally: CategoryTally) -> CategoricalLikelihood:
        table = np.zeros(tally.counts.shape[::-1])
        spans = itertools.starmap(slice, itertools.pairwise(tally.starts))
        for (key, axes), span in zip(self.axes.items(), spans, strict=True):
            counts = np.ascontiguousarray(tally.counts[:, span] / self.terms.units[:, None])
            for width, weight in self.terms.weights[key].items():
                first, second, *_ = *(axis.decays(width) for axis in axes), None
                kernels.evidence.add_table(counts, first, second, weight, table[span])
        table -= np.einsum("ij->i", table)[:, None] / len(tally.counts)
        require(bool(np.isfinite(table).all()))
        return CategoricalLikelihood(table, tally.starts)

    def importance(self, tally: CategoryTally, likelihood: Any) -> Floats:
        return tally.counts / tally.class_weights[:, None] * likelihood.log_prob.T
