"""Discrete columns as plain tables of probabilities, and back."""

from collections.abc import Hashable, Mapping
from dataclasses import dataclass, replace
from numbers import Real
from typing import Any, Self

import numpy as np

from tallymeans._data.fields import Fields
from tallymeans._data.table.bins import Interval, parse_bins
from tallymeans._data.table.cells import category_of, category_order
from tallymeans._data.table.encoders import Encoder, Levels
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import ColumnKind
from tallymeans._engine.rows import DenseRows
from tallymeans._kernels.arrays import Array, Floats
from tallymeans.bayes.families.categorical import CategoricalLikelihood
from tallymeans.bayes.families.likelihood import Likelihood
from tallymeans.bayes.mixed.product import ProductLikelihood

#: tables[column][label][value or interval] is a probability.
type Tables = dict[Hashable, dict[Any, dict[Any, float]]]

_GIVEN = "given to from_probabilities"
_ROUNDING = 0.02  # figures from a book may sum to a little over 1


@dataclass(frozen=True)
class GivenLevels(Levels):
    """`probabilities` is (levels, classes), with NaN for one that was not given."""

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

    def likelihood(self) -> ProductLikelihood:
        with np.errstate(divide="ignore"):
            log_prob = np.log(self.probabilities)
        return ProductLikelihood(
            [(self, CategoricalLikelihood(log_prob, self.starts(len(self.classes))))]
        )

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"probabilities": self.probabilities}

    def restored(self, fields: Fields) -> Self:
        known, k = super().restored(fields), len(self.classes)
        shape = int(known.starts(k)[-1]), k
        return replace(known, probabilities=fields.table("probabilities", shape, "probabilities"))


def read_probabilities(name: str, given: Any) -> dict[Any, float]:
    if not isinstance(given, Mapping):
        raise TypeError(f"{name} must be a dict of probabilities, not {given!r:.80}.")
    for key, p in given.items():
        if not (isinstance(p, Real) and 0 <= float(p) <= 1):
            raise ValueError(f"{name}[{key!r}] must be a probability, not {p!r}.")
    if (total := sum(given.values())) > 1 + _ROUNDING:
        raise ValueError(f"The probabilities in {name} sum to {total:g}, which is more than 1.")
    return dict(given)


def given_levels(tables: Any, classes: Array) -> GivenLevels:
    if not isinstance(tables, Mapping) or not tables:
        raise TypeError("tables must be a dict from column to label to value to probability.")
    kinds, levels, blocks = {}, [], []
    for name, table in tables.items():
        if not isinstance(table, Mapping):
            raise TypeError(f"tables[{name!r}] must be a dict from label to probabilities.")
        if odd := set(table) ^ set(classes.tolist()):
            raise ValueError(f"tables[{name!r}] and the priors differ in the label(s) {odd}.")
        by_class = [
            read_probabilities(f"tables[{name!r}][{c!r}]", table[c]) for c in classes.tolist()
        ]
        kinds[name], column_levels, block = _column_table(name, by_class)
        levels.append(column_levels)
        blocks.append(block)
    return GivenLevels(kinds, levels, np.concatenate(blocks), classes)


def _column_table(name: Hashable, by_class: list[dict[Any, float]]) -> tuple[Any, Any, Floats]:
    keys = {key for given in by_class for key in given}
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
    for label, given in enumerate(by_class):
        if len({level_of[key] for key in given}) < len(given):
            raise ValueError(f"tables[{name!r}] spells one value in two ways: {list(given)}.")
        block[[row_of[level_of[key]] for key in given], label] = list(given.values())
    return kind, levels, block


def tables_of(encoder: Encoder, likelihood: Likelihood, classes: Array) -> Tables:
    if isinstance(encoder, GivenLevels):
        blocks = np.split(encoder.probabilities, encoder.starts(len(classes))[1:-1])
    elif not (blocks := likelihood.probabilities()):
        return {}
    levels = encoder.value_names() or [range(len(block)) for block in blocks]
    return {
        name: {
            label: {key: p for key, p in zip(keys, row, strict=False) if p >= 0}
            for label, row in zip(classes.tolist(), block.T.tolist(), strict=True)
        }
        for name, keys, block in zip(encoder.kinds, levels, blocks, strict=True)
    }
