"""The columns of one kind: how they become rows for a likelihood, and their tally."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from tallymeans._base.cells import Category, category_order, sorted_in_steps
from tallymeans._base.columns import Column
from tallymeans._base.counts import CountTally
from tallymeans._base.estimator import check_table_size
from tallymeans._base.matrices import as_rows
from tallymeans._base.moments import MomentTally
from tallymeans._base.tables import Table
from tallymeans._engine.blocks import LabelledRows
from tallymeans._engine.rows import DenseRows, Rows
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arguments import Array, Floats, Labels
from tallymeans.bayes.bernoulli import Bernoulli, PresenceTally
from tallymeans.bayes.categorical import Categorical, CategoryTally, level_starts
from tallymeans.bayes.gaussian import Gaussian, Smoothing, left_out_moments
from tallymeans.bayes.likelihood import LeftOutScorer, Likelihood
from tallymeans.bayes.marks import Marks, gaussian_marks
from tallymeans.bayes.mixed.bins import find_bins
from tallymeans.bayes.mixed.kinds import ColumnKind
from tallymeans.bayes.multinomial import Multinomial, left_out_counts, log_shares, word_marks
from tallymeans.text.counting import Census, Tokenizer
from tallymeans.text.vocabulary import Vocabulary


class Batch(LabelledRows):
    """A labelled table, and the kinds of its columns."""

    def __init__(
        self,
        table: Any,
        labels: Labels,
        n_labels: int,
        weights: Floats | None,
        kinds: dict[Hashable, ColumnKind],
    ) -> None:
        super().__init__(table, labels, n_labels, weights)
        self.table: Table = table
        self.kinds = kinds

    def take(self, span: Any) -> "Batch":
        weights = None if self.weights is None else self.weights[span]
        return Batch(self.table.take(span), self.labels[span], self.n_labels, weights, self.kinds)

    def labelled(self, rows: Rows) -> LabelledRows:
        return LabelledRows(rows, self.labels, self.n_labels, self.weights)


@dataclass(frozen=True)
class Part(ABC):
    kinds: dict[Hashable, ColumnKind]
    tally: Any = None

    @abstractmethod
    def of(self, batch: Batch) -> Self:
        """These columns, with the tally of this batch alone."""

    @abstractmethod
    def encode(self, table: Table) -> Rows: ...

    @abstractmethod
    def likelihood(self, alpha: float, var_smoothing: Any) -> Likelihood: ...

    @abstractmethod
    def left_out(self, alphas: Any, var_smoothing: Any) -> LeftOutScorer: ...

    @abstractmethod
    def marks(self, names: Array, alpha: float, var_smoothing: Any) -> Marks: ...

    def feature_names(self, name_of: dict[Hashable, str]) -> Array:
        return np.array([name_of[name] for name in self.kinds], object)

    @abstractmethod
    def __add__(self, other: Self) -> Self:
        """The tallies' sum. The other's columns may come in another order."""

    def placed(self, positions: Labels, n_classes: int) -> Self:
        return replace(self, tally=self.tally.placed(positions, n_classes))


class NumberPart(Part):
    def __add__(self, other: Self) -> Self:
        position = {name: number for number, name in enumerate(other.kinds)}
        order = [position[name] for name in self.kinds]
        tables = {name: t[:, order] for name, t in vars(other.tally).items() if t.ndim == 2}
        return replace(self, tally=self.tally + replace(other.tally, **tables))

    def encode(self, table: Table) -> Rows:
        values = np.empty((len(self.kinds), table.n_rows))
        for row, (name, kind) in zip(values, self.kinds.items(), strict=True):
            row[:] = self._read(table.columns[name], kind)
        return DenseRows(values.T)

    def _read(self, column: Column, kind: ColumnKind) -> Array:
        return column.numbers(kind.is_dates)


class GaussianPart(NumberPart):
    def of(self, batch: Batch) -> Self:
        return replace(self, tally=MomentTally.of(batch.labelled(self.encode(batch.table))))

    def likelihood(self, alpha: float, var_smoothing: Any) -> Gaussian:
        return Gaussian.of(self.tally, Smoothing(self.tally, var_smoothing, [*self.kinds]))

    def left_out(self, alphas: Any, var_smoothing: Any) -> LeftOutScorer:
        return left_out_moments(self.tally, var_smoothing, len(alphas))

    def marks(self, names: Array, alpha: float, var_smoothing: Any) -> Marks:
        variance = self.likelihood(alpha, var_smoothing).variance.T
        return Marks(gaussian_marks(self.tally, variance), names)


class BernoulliPart(NumberPart):
    def of(self, batch: Batch) -> Self:
        return replace(self, tally=PresenceTally.of(batch.labelled(self.encode(batch.table)), 0.0))

    def likelihood(self, alpha: float, var_smoothing: Any) -> Bernoulli:
        alphas = np.full(len(self.kinds), alpha)
        return Bernoulli(self.tally.log_present(alphas, alphas), 0.0)

    def left_out(self, alphas: Any, var_smoothing: Any) -> LeftOutScorer:
        return self.tally.left_out(0.0, alphas, None)

    def marks(self, names: Array, alpha: float, var_smoothing: Any) -> Marks:
        return Marks(self.tally.marks(alpha, alpha), names)


class CountPart(Part):
    def likelihood(self, alpha: float, var_smoothing: Any) -> Multinomial:
        counts = self.tally.counts
        return Multinomial(log_shares(counts, np.full(counts.shape[1], alpha)))

    def left_out(self, alphas: Any, var_smoothing: Any) -> LeftOutScorer:
        return left_out_counts(self.tally, alphas)

    def marks(self, names: Array, alpha: float, var_smoothing: Any) -> Marks:
        return Marks(word_marks(self.tally, np.full(len(names), alpha)), names)


class MultinomialPart(NumberPart, CountPart):
    def _read(self, column: Column, kind: ColumnKind) -> Array:
        counts = column.numbers(False)
        if (counts < 0).any():
            column.refuse(counts < 0, "must hold counts, which are not negative")
        return np.fmax(counts, 0)

    def of(self, batch: Batch) -> Self:
        return replace(self, tally=CountTally.of(batch.labelled(self.encode(batch.table))))


@dataclass(frozen=True)
class TextPart(CountPart):
    """The words of one column. Until it has any, its tally has one column that nothing matches."""

    words: Sequence[str] = ()

    @cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(list(self.words) or [""])

    def _texts(self, table: Table) -> Array:
        return table.columns[next(iter(self.kinds))].texts()

    def of(self, batch: Batch) -> Self:
        texts = self._texts(batch.table)
        if batch.weights is not None:
            texts[batch.weights == 0] = None
        census = Census(texts, Tokenizer(), keep_rows=True)
        chosen = census.all_in_order()
        counts = census.matrix(chosen)
        counts.resize(len(texts), max(1, len(chosen)))
        self._check_size(len(chosen), batch.n_labels)
        tally = CountTally.of(batch.labelled(as_rows(counts, "MixedNB")))
        return replace(self, tally=tally, words=census.vocabulary(chosen).terms)

    def encode(self, table: Table) -> Rows:
        return as_rows(Tokenizer().matrix(self._texts(table), self._vocabulary), "MixedNB")

    def __add__(self, other: Self) -> Self:
        # Two sorted runs, which Python's sort merges in one pass.
        words = sorted(dict.fromkeys([*self.words, *other.words]))
        self._check_size(len(words), len(self.tally.counts))
        counts = sum(_spread(part.tally.counts, part.words, words) for part in (self, other))
        class_weights = self.tally.class_weights + other.tally.class_weights
        return replace(self, tally=CountTally(class_weights, np.asarray(counts)), words=words)

    def feature_names(self, name_of: dict[Hashable, str]) -> Array:
        column = super().feature_names(name_of)[0]
        return np.array([f"{column}: {word}" for word in self._vocabulary.terms], object)

    def _check_size(self, n_words: int, n_classes: int) -> None:
        name = next(iter(self.kinds))
        cause = f"The {n_words:,} words of column {name!r}, by {n_classes:,} classes,"
        check_table_size(n_words * n_classes, cause, "Count them with WordCounter and min_df.")


@dataclass(frozen=True)
class DiscretePart(Part):
    """Categorical and binned columns. `levels` has each one's sorted categories, or its bins.

    A column that has no categories yet has one place in the tally, which nothing matches.
    """

    levels: Sequence[Sequence[Any]] = ()

    @cached_property
    def _codes(self) -> list[dict[Any, int]]:
        return [{level: code for code, level in enumerate(levels)} for levels in self.levels]

    def of(self, batch: Batch) -> Self:
        read = self._read(batch.table)
        levels = [
            kind.bins or _sorted(_counted(cells, batch.weights))
            for kind, cells in zip(self.kinds.values(), read, strict=True)
        ]
        part = replace(self, levels=levels)
        n_levels = np.diff(part.starts(batch.n_labels))
        tally = CategoryTally.of(batch.labelled(part._encoded(batch.table, read)), n_levels)
        return replace(part, tally=tally)

    def starts(self, n_classes: int) -> Array:
        n_levels = [max(1, len(levels)) for levels in self.levels]
        return level_starts(n_levels, n_classes, list(self.kinds))

    def encode(self, table: Table) -> DenseRows:
        return self._encoded(table, self._read(table))

    def _read(self, table: Table) -> list[Any]:
        return [
            table.columns[name].numbers(kind.is_dates)
            if kind.bins
            else table.columns[name].categories()
            for name, kind in self.kinds.items()
        ]

    def _encoded(self, table: Table, read: list[Any]) -> DenseRows:
        codes, columns = np.empty((len(read), table.n_rows), np.float32), list(self.kinds.items())

        def fill(j: int) -> None:
            name, kind = columns[j]
            if kind.bins:
                codes[j] = find_bins(kind.bins, read[j], table.columns[name])
            else:
                known = [self._codes[j].get(category, np.nan) for category in read[j][0]]
                np.array(known, np.float32).take(read[j][1], out=codes[j], mode="wrap")

        if table.n_rows < 5000:
            for j in range(len(read)):
                fill(j)
        else:
            run_all(fill, range(len(read)))
        return DenseRows(codes.T)

    def __add__(self, other: Self) -> Self:
        theirs = dict(
            zip(other.kinds, zip(other.levels, other._counts(), strict=True), strict=True)
        )
        levels = [
            kind.bins or _sorted([*ours, *theirs[name][0]])
            for (name, kind), ours in zip(self.kinds.items(), self.levels, strict=True)
        ]
        starts = replace(self, levels=levels).starts(len(self.tally.counts))
        counts = [
            _spread(counts, ours, union) + _spread(theirs[name][1], theirs[name][0], union)
            for name, ours, counts, union in zip(
                self.kinds, self.levels, self._counts(), levels, strict=True
            )
        ]
        class_weights = self.tally.class_weights + other.tally.class_weights
        tally = CategoryTally(class_weights, np.concatenate(counts, axis=1), starts)
        return replace(self, tally=tally, levels=levels)

    def _counts(self) -> list[Floats]:
        return np.split(self.tally.counts, self.tally.starts[1:-1], axis=1)

    def likelihood(self, alpha: float, var_smoothing: Any) -> Categorical:
        return self.tally.likelihood(alpha)

    def left_out(self, alphas: Any, var_smoothing: Any) -> LeftOutScorer:
        return self.tally.left_out(alphas)

    def marks(self, names: Array, alpha: float, var_smoothing: Any) -> Marks:
        return self.tally.marks(alpha, names, self.levels)


_PART_OF_KIND: dict[str, type[Part]] = {
    "gaussian": GaussianPart,
    "bernoulli": BernoulliPart,
    "multinomial": MultinomialPart,
    "categorical": DiscretePart,
    "binned": DiscretePart,
    "text": TextPart,
}


def blank_parts(kinds: dict[Hashable, ColumnKind]) -> dict[Hashable, Part]:
    """The parts that these columns make, under keys that do not depend on the columns' order."""
    groups: dict[tuple[type[Part], Hashable], dict[Hashable, ColumnKind]] = {}
    for name, kind in kinds.items():
        if kind.kind != "drop":
            key = _PART_OF_KIND[kind.kind], name if kind.kind == "text" else None
            groups.setdefault(key, {})[name] = kind
    return {key: key[0](group) for key, group in groups.items()}


def _counted(cells: tuple[list[Any], Array], weights: Floats | None) -> list[Any]:
    """The categories of the rows that have weight."""
    categories, codes = cells
    if weights is None:
        return categories
    return [categories[code] for code in np.unique(codes[weights > 0])]


def _sorted(categories: Iterable[Category | None]) -> list[Category]:
    return sorted_in_steps([c for c in dict.fromkeys(categories) if c is not None], category_order)


def _spread(counts: Floats, keys: Sequence[Any], union: Sequence[Any]) -> Floats:
    """The counts, each under its own key's column among more."""
    if len(keys) == len(union):
        return counts
    column = {key: number for number, key in enumerate(union)}
    spread = np.zeros((len(counts), len(union)))
    spread[:, [column[key] for key in keys]] = counts[:, : len(keys)]
    return spread
