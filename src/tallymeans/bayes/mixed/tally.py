"""The tally of a table: a part for each family and encoder, tallied in tiles on threads."""

import itertools
import math
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from tallymeans._data.table.encoders import Encoder, Levels, Numbers
from tallymeans._data.table.reading import Table, map_columns
from tallymeans._data.table.schema import ColumnKind, Schema
from tallymeans._data.tallies.base import Tally, add_up, place
from tallymeans._data.tallies.categories import CategoryTally
from tallymeans._data.tallies.moments import MomentTally
from tallymeans._data.values import are_moderate
from tallymeans._engine.config import thread_count
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import DenseRows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Labels
from tallymeans.bayes.families.family import Family
from tallymeans.bayes.mixed.registry import KINDS
from tallymeans.bayes.mixed.sketch import Sketch

#: A tile is this many rows, by as many of a part's columns as make this many cells.
_TILE_ROWS, _TILE_CELLS = 2**17, 2**19
_SKETCHED_TOGETHER = 8  # columns


class Part(NamedTuple):
    """The columns that share a family and an encoder."""

    family_type: type[Family[Any]]
    encoder: Encoder
    tally: Any = None

    def family(self, parameters: Mapping[str, Any]) -> Family[Any]:
        return self.family_type.of({**parameters, **self.encoder.parameters()})

    def of(self, labelled: LabelledRows[Table]) -> Part:
        """These columns, with the tally of these rows alone."""
        encoder, rows = self.encoder.learn(labelled.rows, labelled.weights)
        encoder.starts(labelled.n_labels)  # refuses a tally that would be too large
        part = self._replace(encoder=encoder)
        return part._replace(tally=part.family({}).tally(labelled.with_rows(rows)))

    def plus(self, others: Sequence[Part]) -> Part:
        """With other rows of the same columns, which may come in another order."""
        if not others:
            return self
        encoder = self.encoder.union([part.encoder for part in others])
        starts = encoder.starts(len(self.tally.class_weights))
        tallies = (p.tally.spread(encoder.slots_of(p.encoder), starts) for p in (self, *others))
        return Part(self.family_type, encoder, add_up(tallies))

    def only(self, kinds: Schema) -> Part:
        """These of its columns, in this order."""
        encoder = self.encoder.only(kinds)
        if list(kinds) == list(self.encoder.kinds):
            return self._replace(encoder=encoder)
        starts = encoder.starts(len(self.tally.class_weights))
        return Part(
            self.family_type, encoder, self.tally.taken(self.encoder.slots_of(encoder), starts)
        )

    def beside(self, others: Sequence[Part]) -> Part:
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
    """A column that is still learning has a sketch. Only `settled` gives it a place in a part."""

    parts: dict[Hashable, Part]
    sketches: dict[Hashable, Sketch] = field(default_factory=dict)

    @staticmethod
    def of(labelled: LabelledRows[Table], kinds: Schema) -> TableTally:
        n_rows = labelled.rows.n_rows
        blanks = blank_parts({name: kind for name, kind in kinds.items() if not kind.learns})
        spans = row_spans(n_rows, _TILE_ROWS)
        width = max(1, _TILE_CELLS // spans[0].stop)
        groups = [
            (key, Part(blank.family_type, type(blank.encoder)(dict(columns[some]))))
            for key, blank in blanks.items()
            for columns in [list(blank.encoder.kinds.items())]
            for some in cut(range(len(columns)), width)
        ]
        totals = tally_tiles(labelled, spans, [part for _, part in groups])
        by_key: dict[Hashable, list[Part]] = {}
        for (key, _), part in zip(groups, totals, strict=True):
            by_key.setdefault(key, []).append(part)
        parts = {key: first.beside(rest) for key, (first, *rest) in by_key.items()}
        return TableTally.of_parts(labelled, parts, _sketch_tiles(labelled, kinds))

    @staticmethod
    def of_parts(
        labelled: LabelledRows[Table],
        parts: dict[Hashable, Part],
        sketches: dict[Hashable, Sketch] | None = None,
    ) -> TableTally:
        sketches = sketches or {}
        tallies = [
            *(p.tally for p in parts.values()),
            *(each.moments for each in sketches.values()),
        ]
        if tallies:
            return TableTally(tallies[0].class_weights, parts, sketches)
        class_weights = np.bincount(labelled.labels, labelled.weights, labelled.n_labels)
        return TableTally(class_weights.astype(np.float64), parts)

    def settled(self, kinds: Schema) -> tuple[TableTally, Schema]:
        """Decide the sketched columns, and give every column its place."""
        kinds, parts, unsketched = decided(kinds, self.sketches), {}, self.unsketched()
        for key, blank in blank_parts(kinds).items():
            own = blank.encoder.kinds
            found = [unsketched[key]] if key in unsketched else []
            found += [self._part_of(name, own[name]) for name in own if name in self.sketches]
            parts[key] = found[0].beside(found[1:]).only(own)
        return replace(self, parts=parts), kinds

    def _part_of(self, name: Hashable, kind: ColumnKind) -> Part:
        (blank,), sketch = blank_parts({name: kind}).values(), self.sketches[name]
        if not kind.bins:
            return blank._replace(tally=replace(sketch.moments, class_weights=self.class_weights))
        tally = CategoryTally(
            self.class_weights, sketch.counts(kind.bins), np.array([0, len(kind.bins)])
        )
        return Part(blank.family_type, Levels({name: kind}, [kind.bins]), tally)

    def unsketched(self) -> dict[Hashable, Part]:
        if not self.sketches:
            return self.parts
        return {
            key: part.only(kinds)
            for key, part in self.parts.items()
            if (
                kinds := {
                    n: kind for n, kind in part.encoder.kinds.items() if n not in self.sketches
                }
            )
        }

    @property
    def nbytes(self) -> int:
        return sum(part.tally.nbytes for part in self.parts.values())

    @property
    def is_moderate(self) -> bool:
        tallies = [part.tally for part in self.parts.values()]
        tallies += [sketch.moments for sketch in self.sketches.values()]
        return are_moderate(self.class_weights) and all(tally.is_moderate for tally in tallies)

    def __add__(self, other: TableTally) -> TableTally:
        theirs = other.unsketched()
        parts = {key: part.plus([theirs[key]]) for key, part in self.unsketched().items()}
        sketches = {name: each + other.sketches[name] for name, each in self.sketches.items()}
        return TableTally(self.class_weights + other.class_weights, parts, sketches)

    def placed(self, positions: Labels, n_classes: int) -> TableTally:
        parts = {
            key: part._replace(tally=part.tally.placed(positions, n_classes))
            for key, part in self.parts.items()
        }
        sketches = {name: each.placed(positions, n_classes) for name, each in self.sketches.items()}
        return TableTally(place(self.class_weights, positions, n_classes), parts, sketches)


def decided(kinds: Schema, sketches: Mapping[Hashable, Sketch]) -> Schema:
    return kinds | {name: sketch.decide(kinds[name]) for name, sketch in sketches.items()}


def tally_tiles(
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


def _sketch_tiles(labelled: LabelledRows[Table], kinds: Schema) -> dict[Hashable, Sketch]:
    def sketch(tile: tuple[Schema, slice]) -> list[Sketch]:
        own, span = tile
        some = labelled.with_rows(labelled.rows.select(own)).take(span)
        values = Numbers(own).encode(some.rows).values
        # Bins alone can take values that are too large to square.
        is_open = [kind.learns == "kind" for kind in own.values()]
        rows = DenseRows(values if all(is_open) else np.where(is_open, values, 0))
        moments = MomentTally.of(some.with_rows(rows))
        return [
            Sketch.of(column, some.labels, some.weights, moments.taken(np.array([j]), np.arange(2)))
            for j, column in enumerate(values.T)
        ]

    columns = [(name, kind) for name, kind in kinds.items() if kind.learns]
    spans = row_spans(labelled.rows.n_rows, _TILE_CELLS // _SKETCHED_TOGETHER)
    sketches: dict[Hashable, Sketch] = {}
    groups = [dict(columns[some]) for some in cut(range(len(columns)), _SKETCHED_TOGETHER)]
    for wave in cut(range(len(groups)), math.ceil(4 * thread_count() / len(spans))):
        found = map_columns(sketch, list(itertools.product(groups[wave], spans)), spans[0].stop)
        for group, own in zip(groups[wave], cut(range(len(found)), len(spans)), strict=True):
            sketches |= dict(zip(group, map(add_up, zip(*found[own], strict=True)), strict=True))
    return sketches


def row_spans(n_rows: int, most: int) -> list[slice]:
    return cut(range(n_rows), math.ceil(n_rows / math.ceil(n_rows / most)))
