"""Encoders make rows of numbers out of some of a table's columns."""

import functools
import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, ClassVar, Self

import numpy as np

from tallymeans._data.errors import warn
from tallymeans._data.fields import Fields
from tallymeans._data.table.bins import Interval, find_bin, find_bins
from tallymeans._data.table.cells import Category, bare, category_order, folded, sorted_in_steps
from tallymeans._data.table.columns import Column
from tallymeans._data.table.reading import LEAST_ROWS_FOR_THREADS, Table
from tallymeans._data.table.schema import ColumnKind, Schema
from tallymeans._data.tallies.categories import level_starts
from tallymeans._engine.blocks import even_spans
from tallymeans._engine.rows import DenseRows, Rows
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Positions

#: Nanoseconds to encode a cell.
_CELL_COST = 15
#: Finds the code of a column's category that has no exact match.
type _Matcher = Callable[[int, Category], int | None]
_LEAST_NEW = 5  # cells; fewer are no sign that a column has changed


@dataclass(frozen=True)
class Encoder(ABC):
    """It may learn from rows, as which categories there are. Its *features* are the columns of the
    rows that it makes, and each has one or more *slots*: the columns of a tally of those rows.
    """

    kinds: Schema
    #: Whether each column needs an encoder of its own.
    is_solitary: ClassVar[bool] = False

    @abstractmethod
    def encode(self, table: Table) -> Rows: ...

    def learn(self, table: Table, weights: Floats | None) -> tuple[Self, Rows]:
        """An encoder that knows these rows alone, and the rows."""
        return self, self.encode(table)

    def union(self, others: Sequence[Self]) -> Self:
        """With what the others know too. Columns that are new follow its own."""
        return replace(self, kinds=_all_kinds([self, *others]))

    def only(self, kinds: Schema) -> Self:
        """For some of its columns, in this order."""
        return self if list(kinds.items()) == list(self.kinds.items()) else self._with(kinds)

    def _with(self, kinds: Schema) -> Self:
        return replace(self, kinds=kinds)

    def slots_of(self, other: Self) -> Positions:
        """Where the other's slots are among its own, which must include them."""
        position = {name: number for number, name in enumerate(self.kinds)}
        return np.array([position[name] for name in other.kinds], np.int64)

    def starts(self, n_classes: int) -> Positions:
        """Where each feature's slots start, and the last end. Refuses a tally that is too large."""
        return np.arange(len(self.kinds) + 1)

    def parameters(self) -> dict[str, Any]:
        """What a model of its rows may need to know."""
        return {"names": list(self.kinds)}

    def feature_names(self, name_of: dict[Hashable, str]) -> Array:
        return np.array([name_of[name] for name in self.kinds], object)

    def slot_names(self, name_of: dict[Hashable, str]) -> Array:
        return self.feature_names(name_of)

    def sources(self, table: Table) -> list[list[Column]] | None:
        """For each feature, the columns that it comes from, unless its own value says more."""
        return None if self.is_solitary else [[table.columns[name]] for name in self.kinds]

    def respellings(self, earlier: Sequence[Self] = ()) -> list[str]:
        """Notes on new categories that differ from another only in case, width or spaces."""
        return []

    def value_names(self) -> Sequence[Sequence[Any]] | None:
        """For each feature, what its codes stand for, if they are not the values themselves."""
        return None

    def stored(self) -> dict[str, Any]:
        return {"columns": list(self.kinds)}

    def restored(self, fields: Fields) -> Self:
        return self


class Numbers(Encoder):
    """As they are, with NaN for a missing cell."""

    _is_as_read: ClassVar[bool] = True

    def encode(self, table: Table) -> DenseRows:
        if table.row is not None and self._is_as_read:
            return DenseRows(np.array([[table.row[name] for name in self.kinds]]))
        values = np.empty((len(self.kinds), table.n_rows))
        for row, (name, kind) in zip(values, self.kinds.items(), strict=True):
            row[:] = self._read(table.columns[name], kind)
        return DenseRows(values.T)

    def _read(self, column: Column, kind: ColumnKind) -> Array:
        return column.numbers(kind.is_dates)


class Counts(Numbers):
    """A missing count is none."""

    _is_as_read = False

    def _read(self, column: Column, kind: ColumnKind) -> Array:
        counts = column.numbers(False)
        if (counts < 0).any():
            column.refuse(counts < 0, "must hold counts, which are not negative")
        return np.fmax(counts, 0)


@dataclass(frozen=True)
class Levels(Encoder):
    """Codes for categories and bins. `levels` has each column's sorted categories, or its bins.

    A column that has no categories yet has one slot, which nothing matches.
    """

    levels: Sequence[Sequence[Any]] = ()
    #: For a missing category. One that is unknown gets NaN, as by default this does.
    missing_code: int | None = field(default=None, kw_only=True)

    @functools.cached_property
    def _codes(self) -> list[dict[Any, int]]:
        return [{level: code for code, level in enumerate(levels)} for levels in self.levels]

    @functools.cached_property
    def _n_slots(self) -> Positions:
        return np.array([max(1, len(levels)) for levels in self.levels])

    @functools.cached_property
    def _folded_codes(self) -> dict[int, dict[Any, int | None]]:
        """Filled by column, as they are needed. None where several categories fold alike."""
        return {}

    def encode(self, table: Table) -> DenseRows:
        """A category matches by its spelling, or else by its folded form if only one has that."""
        if table.row is not None and (codes := self._codes_of_row(table.row)) is not None:
            return DenseRows(np.array([codes], np.float32))
        rows, unknown = self._encoded(table, lambda j, name: self._read(table, name), self._like)
        if unknown:
            warn(
                f"Most values are new to the model, and are skipped, in {', '.join(unknown[:10])}."
            )
        return rows

    def _codes_of_row(self, row: dict[Hashable, Any]) -> list[Any] | None:
        """None if a number lies in no bin."""
        codes: list[Any] = []
        for j, (name, kind) in enumerate(self.kinds.items()):
            if not kind.bins:
                codes.append(self._code(j, row[name], self._like))
            elif (code := find_bin(kind.bins, row[name])) is None:
                return None
            else:
                codes.append(code)
        return codes

    def _code(self, j: int, category: Category | None, like: _Matcher) -> int | None:
        if (code := self._codes[j].get(category)) is not None:
            return code
        return self.missing_code if category is None else like(j, category)

    def _like(self, j: int, category: Category) -> int | None:
        if j not in self._folded_codes:
            codes: dict[Any, int | None] = {}
            for code, key in enumerate(map(folded, self.levels[j])):
                codes[key] = None if key in codes else code
            self._folded_codes[j] = codes
        return self._folded_codes[j].get(folded(category))

    def learn(self, table: Table, weights: Floats | None) -> tuple[Self, DenseRows]:
        read = [self._read(table, name) for name in self.kinds]
        levels = [
            kind.bins or _sorted(_counted(cells, weights))
            for kind, cells in zip(self.kinds.values(), read, strict=True)
        ]
        learned = replace(self, levels=levels)
        return learned, learned._encoded(table, lambda j, name: read[j], lambda *_: None)[0]

    def _read(self, table: Table, name: Hashable) -> Any:
        column, kind = table.columns[name], self.kinds[name]
        return column.numbers(kind.is_dates) if kind.bins else column.categories()

    def _encoded(
        self,
        table: Table,
        cells_of: Callable[[int, Hashable], Any],
        like: _Matcher,
    ) -> tuple[DenseRows, list[str]]:
        """The codes, and a note on each column in which most values are unknown."""
        codes, columns = np.empty((len(self.kinds), table.n_rows), "f4"), list(self.kinds.items())

        def fill(j: int) -> str:
            name, kind = columns[j]
            if kind.bins:
                codes[j] = find_bins(kind.bins, cells_of(j, name), table.columns[name])
                return ""
            categories, positions = cells_of(j, name)
            found = [self._code(j, category, like) for category in categories]
            np.array(found, np.float32).take(positions, out=codes[j], mode="wrap")
            is_new = [f is None and c is not None for f, c in zip(found, categories, strict=True)]
            if not any(is_new):
                return ""
            is_new, n_known = np.array(is_new)[positions], np.count_nonzero(codes[j] >= 0)
            is_most = is_new.sum() >= max(_LEAST_NEW, int(n_known) + 1)
            return f"column {name!r} ({table.columns[name].first_of(is_new)})" if is_most else ""

        cost = _CELL_COST * table.n_rows if table.n_rows >= LEAST_ROWS_FOR_THREADS else 0
        spans = even_spans(len(columns), cost)
        notes = run_all(lambda span: [fill(j) for j in range(span.start, span.stop)], spans)
        return DenseRows(codes.T), list(filter(None, itertools.chain(*notes)))

    @functools.cached_property
    def _spellings(self) -> dict[Hashable, dict[str, list[str]]]:
        """By column: its categories that are text, by their bare form."""
        found: dict[Hashable, dict[str, list[str]]] = {name: {} for name in self.kinds}
        for alike, levels in zip(found.values(), self.levels, strict=True):
            for level in levels:
                if isinstance(level, str):
                    alike.setdefault(bare(level), []).append(level)
        return found

    def _knows(self, other: Self) -> bool:
        codes = dict(zip(self.kinds, self._codes, strict=True))
        columns = zip(other.kinds, other.levels, strict=True)
        return all(level in codes.get(name, ()) for name, levels in columns for level in levels)

    def respellings(self, earlier: Sequence[Self] = ()) -> list[str]:
        if any(each._knows(self) for each in earlier):
            return []
        notes = []
        for name, alike in self._spellings.items():
            known = [each._spellings[name] for each in earlier if name in each.kinds]
            for form, own in alike.items():
                before = {level for spellings in known for level in spellings.get(form, ())}
                if len(group := before.union(own)) > max(1, len(before)):
                    notes.append(f"{' and '.join(map(repr, sorted(group)))} in column {name!r}")
        return notes

    def _with(self, kinds: Schema) -> Self:
        levels = dict(zip(self.kinds, self.levels, strict=True))
        return replace(self, kinds=kinds, levels=[levels[name] for name in kinds])

    def union(self, others: Sequence[Self]) -> Self:
        known: dict[Hashable, list[Sequence[Any]]] = {}
        for encoder in (self, *others):
            for name, levels in zip(encoder.kinds, encoder.levels, strict=True):
                known.setdefault(name, []).append(levels)
        united = [
            lists[0]
            if all(other == lists[0] for other in lists)
            else _sorted(itertools.chain(*lists))
            for lists in known.values()
        ]
        return replace(self, kinds=_all_kinds([self, *others]), levels=united)

    def slots_of(self, other: Self) -> Positions:
        starts, slots = np.cumsum(self._n_slots) - self._n_slots, []
        for j, levels in zip(super().slots_of(other), other.levels, strict=True):
            is_same = len(levels) == len(self.levels[j])
            codes = np.arange(len(levels)) if is_same else self.codes_of(j, levels)
            slots.append(starts[j] + (codes if len(codes) else np.zeros(1, np.int64)))
        return np.concatenate(slots)

    def codes_of(self, column: int, levels: Sequence[Any]) -> Positions:
        return np.array([self._codes[column][level] for level in levels], np.int64)

    def starts(self, n_classes: int) -> Positions:
        return level_starts(self._n_slots, n_classes, list(self.kinds))

    def parameters(self) -> dict[str, Any]:
        return {"min_categories": self._n_slots}

    def slot_names(self, name_of: dict[Hashable, str]) -> Array:
        return level_names(self.feature_names(name_of), self.levels)

    def value_names(self) -> Sequence[Sequence[Any]]:
        return [[str(v) if isinstance(v, Interval) else v for v in vs] for vs in self.levels]

    def stored(self) -> dict[str, Any]:
        columns = zip(self.kinds.values(), self.levels, strict=True)
        categories = [[] if kind.bins else list(levels) for kind, levels in columns]
        return super().stored() | {"categories": categories}

    def restored(self, fields: Fields) -> Self:
        columns = zip(self.kinds.values(), fields.raw("categories"), strict=True)
        levels = [kind.bins or checked_levels(fields, found) for kind, found in columns]
        return replace(self, levels=levels)


def warn_of_respellings(notes: list[str]) -> None:
    if notes:
        more = f", and {len(notes) - 10:,} more" * (len(notes) > 10)
        warn(
            f"These are kept as different categories: {'; '.join(notes[:10])}{more}. "
            "If they are one, spell them alike."
        )


def level_names(names: Iterable[str], levels: Iterable[Sequence[Any]]) -> Array:
    pairs = zip(names, levels, strict=True)
    return np.array([f"{name} = {v}" for name, values in pairs for v in values or [""]], object)


def checked_levels(fields: Fields, values: Any, kind: Any = Category.__value__) -> list[Any]:
    if fields.is_checked:
        is_sound = isinstance(values, list) and all(isinstance(value, kind) for value in values)
        if not (is_sound and values == sorted(set(values), key=category_order)):
            fields.refuse("its categories or words", "distinct and in order")
    return values


def _all_kinds(encoders: Sequence[Encoder]) -> Schema:
    # The first to have a column keeps its place and its reasons.
    kinds = {name: kind for encoder in encoders for name, kind in encoder.kinds.items()}
    return kinds | encoders[0].kinds


def _counted(cells: tuple[list[Any], Array], weights: Floats | None) -> list[Any]:
    """The categories of the rows that have weight."""
    categories, codes = cells
    if weights is None:
        return categories
    return [categories[code] for code in np.unique(codes[weights > 0])]


def _sorted(categories: Iterable[Category | None]) -> list[Category]:
    return sorted_in_steps([c for c in dict.fromkeys(categories) if c is not None], category_order)
