"""The tally of a table: a part for each family and encoder, tallied in tiles on threads."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tallymeans._data.table.encoders import Encoder
from tallymeans._data.table.reading import Table, map_columns
from tallymeans._data.table.schema import Schema
from tallymeans._data.tallies.base import Tally, add_up, place
from tallymeans._engine.config import thread_count
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Labels
from tallymeans.bayes.families.family import Family
from tallymeans.bayes.mixed.registry import KINDS

#: A tile is this many rows, by as many of a part's columns as make this many cells.
_TILE_ROWS, _TILE_CELLS = 2**17, 2**19


class Part(NamedTuple):
    """The columns that share a family and an encoder."""

    family_type: type[Family[Any]]
    encoder: Encoder
    tally: Any = None

    def family(self, parameters: Mapping[str, Any]) -> Family[Any]:
        return self.family_type.of({**parameters, **self.encoder.parameters()})

    def of(self, labelled: LabelledRows[Table]) -> "Part":
        """These columns, with the tally of these rows alone."""
        encoder, rows = self.encoder.learn(labelled.rows, labelled.weights)
        encoder.starts(labelled.n_labels)  # refuses a tally that would be too large
        part = self._replace(encoder=encoder)
        return part._replace(tally=part.family({}).tally(labelled.with_rows(rows)))

    def plus(self, others: Sequence["Part"]) -> "Part":
        """With other rows of the same columns, which may come in another order."""
        if not others:
            return self
        encoder = self.encoder.union([part.encoder for part in others])
        starts = encoder.starts(len(self.tally.class_weights))
        tallies = (p.tally.spread(encoder.slots_of(p.encoder), starts) for p in (self, *others))
        return Part(self.family_type, encoder, add_up(tallies))

    def beside(self, others: Sequence["Part"]) -> "Part":
        """With other columns of the same rows."""
        if not others:
            return self
        encoder = self.encoder.union([part.encoder for part in others])
        starts = encoder.starts(len(self.tally.class_weights))
        return Part(self.family_type, encoder, self.tally.beside([p.tally for p in others], starts))


def blank_parts(kinds: Schema) -> dict[Hashable, Part]:
    """The parts that these columns make, under keys that do not depend on the columns' order."""
    groups: dict[tuple[Any, ...], Schema] = {}
    for name, kind in kinds.items():
        if kind.kind != "drop":
            family_type, encoder_type = KINDS[kind.kind]
            key = family_type, encoder_type, name if encoder_type.is_solitary else None
            groups.setdefault(key, {})[name] = kind
    return {key: Part(key[0], key[1](group)) for key, group in groups.items()}


@dataclass(frozen=True)
class TableTally(Tally):
    parts: dict[Hashable, Part]

    @staticmethod
    def of(labelled: LabelledRows[Table], kinds: Schema) -> "TableTally":
        n_rows, blanks = labelled.rows.n_rows, blank_parts(kinds)
        spans = cut(range(n_rows), math.ceil(n_rows / math.ceil(n_rows / _TILE_ROWS)))
        width = max(1, _TILE_CELLS // spans[0].stop)
        groups = [
            (key, Part(blank.family_type, type(blank.encoder)(dict(columns[some]))))
            for key, blank in blanks.items()
            for columns in [list(blank.encoder.kinds.items())]
            for some in cut(range(len(columns)), width)
        ]
        totals = _tally_tiles(labelled, spans, [part for _, part in groups])
        by_key: dict[Hashable, list[Part]] = {}
        for (key, _), part in zip(groups, totals, strict=True):
            by_key.setdefault(key, []).append(part)
        parts = {key: first.beside(rest) for key, (first, *rest) in by_key.items()}
        if totals:
            return TableTally(totals[0].tally.class_weights, parts)
        class_weights = np.bincount(labelled.labels, labelled.weights, labelled.n_labels)
        return TableTally(class_weights.astype(np.float64), parts)

    @property
    def nbytes(self) -> int:
        return sum(part.tally.nbytes for part in self.parts.values())

    def __add__(self, other: "TableTally") -> "TableTally":
        parts = {key: part.plus([other.parts[key]]) for key, part in self.parts.items()}
        return TableTally(self.class_weights + other.class_weights, parts)

    def placed(self, positions: Labels, n_classes: int) -> "TableTally":
        parts = {
            key: part._replace(tally=part.tally.placed(positions, n_classes))
            for key, part in self.parts.items()
        }
        return TableTally(place(self.class_weights, positions, n_classes), parts)


def _tally_tiles(
    labelled: LabelledRows[Table], spans: list[slice], groups: list[Part]
) -> list[Part]:
    """Each group's total. Tiles go in waves, so that only a few tallies are held at once."""

    def tally(tile: tuple[slice, Part]) -> Part:
        span, group = tile
        return group.of(labelled.with_rows(labelled.rows.select(group.encoder.kinds)).take(span))

    totals: list[Part] = []
    n_rows = spans[0].stop
    for wave in cut(range(len(spans)), math.ceil(4 * thread_count() / max(1, len(groups)))):
        found = totals + map_columns(tally, list(itertools.product(spans[wave], groups)), n_rows)
        by_group = [found[number :: len(groups)] for number in range(len(groups))]
        totals = map_columns(lambda parts: parts[0].plus(parts[1:]), by_group, n_rows)
    return totals
