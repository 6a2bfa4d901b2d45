"""Discrete columns as plain tables of probabilities, and back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass
from numbers import Real
from typing import Any, TypeAlias

import numpy as np

from tallymeans._base.cells import category_of, category_order
from tallymeans._base.tables import Table
from tallymeans._engine.rows import DenseRows
from tallymeans._kernels.arguments import Array, Floats
from tallymeans.bayes.bernoulli import Bernoulli
from tallymeans.bayes.categorical import Categorical
from tallymeans.bayes.mixed.bins import Interval, parse_bins
from tallymeans.bayes.mixed.kinds import ColumnKind
from tallymeans.bayes.mixed.parts import DiscretePart, Part

#: tables[column][label][value or interval] is a probability.
Tables: TypeAlias = dict[Hashable, dict[Any, dict[Any, float]]]

_GIVEN = "given to from_probabilities"
_ROUNDING = 0.02  # figures from a book may sum to a little over 1


@dataclass(frozen=True)
class GivenPart(DiscretePart):
    """`probabilities` is (levels, classes), with NaN for a figure that was not given."""

    probabilities: Any = None
    classes: Any = None

    def encode(self, table: Table) -> DenseRows:
        rows, starts = super().encode(table), self.starts(len(self.classes))
        for j, name in enumerate(self.kinds):
            is_lacking = np.isnan(self.probabilities[starts[j] : starts[j + 1]])
            is_bad = np.isin(rows.values[:, j], np.flatnonzero(is_lacking.any(axis=1)))
            if is_bad.any():
                lacking = self.classes[is_lacking[int(rows.values[is_bad.argmax(), j])]].tolist()
                table.columns[name].refuse(is_bad, f"needs a value with a figure for {lacking}")
        return rows

    def likelihood(self, alpha: float, var_smoothing: Any) -> Categorical:
        return Categorical(np.log(self.probabilities), self.starts(len(self.classes)))


def read_figures(name: str, figures: Any) -> dict[Any, float]:
    if not isinstance(figures, Mapping):
        raise TypeError(f"{name} must be a dict of probabilities, not {figures!r:.80}.")
    for key, figure in figures.items():
        if not (isinstance(figure, Real) and 0 <= float(figure) <= 1):
            raise ValueError(f"{name}[{key!r}] must be a probability, not {figure!r}.")
    if (total := sum(figures.values())) > 1 + _ROUNDING:
        raise ValueError(f"The probabilities in {name} sum to {total:g}, which is more than 1.")
    return dict(figures)


def given_part(tables: Any, classes: Array) -> GivenPart:
    if not isinstance(tables, Mapping) or not tables:
        raise TypeError("tables must be a dict from column to label to value to probability.")
    kinds, levels, blocks = {}, [], []
    for name, table in tables.items():
        if not isinstance(table, Mapping):
            raise TypeError(f"tables[{name!r}] must be a dict from label to probabilities.")
        if odd := set(table) ^ set(classes.tolist()):
            raise ValueError(f"tables[{name!r}] and the priors differ in the label(s) {odd}.")
        by_class = [read_figures(f"tables[{name!r}][{c!r}]", table[c]) for c in classes.tolist()]
        kinds[name], column_levels, block = _column_figures(name, by_class)
        levels.append(column_levels)
        blocks.append(block)
    return GivenPart(kinds, None, levels, np.concatenate(blocks), classes)


def _column_figures(name: Hashable, by_class: list[dict[Any, float]]) -> tuple[Any, Any, Floats]:
    keys = {key for figures in by_class for key in figures}
    level_of: dict[Any, Any] = {key: Interval.parse(key) for key in keys}
    if keys and all(level_of.values()):
        levels: Any = parse_bins(set(level_of.values()), name)
        kind = ColumnKind("binned", _GIVEN, levels, levels[0].is_dates)
    else:
        if any(level_of.values()):
            odd = next(key for key in keys if not level_of[key])
            raise ValueError(f"tables[{name!r}] has intervals, but also {odd!r}.")
        level_of = {key: category_of(key) for key in keys}
        if None in level_of.values():
            raise ValueError(f"tables[{name!r}] has a figure for missing cells, which are skipped.")
        kind = ColumnKind("categorical", _GIVEN)
        levels = sorted(set(level_of.values()), key=category_order)
    row_of = {level: row for row, level in enumerate(levels)}
    block = np.full((max(1, len(levels)), len(by_class)), np.nan)
    for label, figures in enumerate(by_class):
        if len({level_of[key] for key in figures}) < len(figures):
            raise ValueError(f"tables[{name!r}] spells one value in two ways: {list(figures)}.")
        block[[row_of[level_of[key]] for key in figures], label] = list(figures.values())
    return kind, levels, block


def tables_of(part: Part, likelihood: Any, classes: Array) -> Tables:
    if isinstance(likelihood, Bernoulli):
        levels: Any = [(0, 1)] * len(part.kinds)
        blocks: Any = [[-np.expm1(row), np.exp(row)] for row in likelihood.log_present]
    elif isinstance(part, DiscretePart):
        levels = [[str(v) if isinstance(v, Interval) else v for v in vs] for vs in part.levels]
        figures = part.probabilities if isinstance(part, GivenPart) else np.exp(likelihood.log_prob)
        blocks = np.split(figures, likelihood.starts[1:-1])
    else:
        return {}
    return {
        name: {
            label: {key: figure for key, figure in zip(keys, row, strict=False) if figure >= 0}
            for label, row in zip(classes.tolist(), np.transpose(block).tolist(), strict=True)
        }
        for name, keys, block in zip(part.kinds, levels, blocks, strict=True)
    }
