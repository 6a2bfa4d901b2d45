"""What a first fit chooses, and later rows leave as it is: axes, terms and weights."""

from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.labels import positions_in
from tallymeans._data.table.encoders import checked_levels
from tallymeans._data.table.schema import ColumnKind, Schema
from tallymeans._kernels.arrays import Array, Floats

#: A text has a weight for each smoothing, each length of n-gram, and each band of frequency.
WORD_SMOOTHINGS = np.array([0.03, 1, 30])
WORD_BANDS = np.array([2.0, 4, 16, 64, 256]) - 0.5
N_WORD_GROUPS = 2 * (len(WORD_BANDS) + 1)


class Bins(NamedTuple):
    """An axis for numbers. Cell 0 is for missing ones, and the bins follow, each closed above.

    `ranks` places the bins between 0 and 1, so that smoothing suits any scale or skew.
    """

    cuts: Floats
    ranks: Floats

    def decays(self, width: float) -> Floats:
        """For the kernels: the share of a count that passes from each cell to the next."""
        decays = np.zeros(1 + len(self.ranks))
        if width:
            np.exp((self.ranks[:-1] - self.ranks[1:]) / width, out=decays[2:])
        return decays


class Categories(NamedTuple):
    """An axis for categories. Cell 0 is for missing ones; in a pair, the last is for all others."""

    listed: Sequence[Any]
    has_others: bool

    def decays(self, width: float) -> Floats:
        return np.zeros(1 + len(self.listed) + self.has_others)


type Axis = Bins | Categories
type Key = tuple[Hashable, ...]


class Terms(NamedTuple):
    """`weights` has, for each column and pair, the weight of its table at each width of smoothing.

    A class's `unit` is the weight of one of its observations, which smoothing is measured against.
    """

    kinds: Schema
    bins: dict[Hashable, Bins]
    pair_axes: dict[Hashable, Axis]
    weights: dict[Key, dict[float, float]]
    word_weights: dict[Hashable, Floats]  # (smoothings, groups)
    classes_: Array
    units: Floats
    intercepts: Floats

    def for_classes(self, classes: Array) -> Terms:
        """A class that is new has the usual unit, and no intercept."""
        places = positions_in(self.classes_, classes)
        units = np.where(places < 0, self.units.mean(), self.units[places])
        intercepts = np.where(places < 0, 0, self.intercepts[places])
        return self._replace(classes_=classes, units=units, intercepts=intercepts)

    def plain(self) -> dict[str, Any]:
        return self._asdict() | {
            "kinds": {name: kind.plain() for name, kind in self.kinds.items()},
            "bins": {name: np.concatenate(axis) for name, axis in self.bins.items()},
            # As a list, since not every format takes a pair for a key.
            "weights": [[list(key), list(own.items())] for key, own in self.weights.items()],
            "pair_axes": {
                name: np.concatenate(axis) if isinstance(axis, Bins) else list(axis.listed)
                for name, axis in self.pair_axes.items()
            },
        }

    @staticmethod
    def from_plain(plain: Any, is_checked: bool = True) -> Terms:
        if not (isinstance(plain, Mapping) and set(plain) == set(Terms._fields)):
            raise ValueError("terms must be the terms_ of a fitted WeightedNB, or None.")
        fields = Fields(plain, "WeightedNB's terms", is_checked)
        kinds = {name: ColumnKind.from_plain(kind) for name, kind in plain["kinds"].items()}
        texts = fields.within(plain["word_weights"], "The words' weights")
        shape, k = (len(WORD_SMOOTHINGS), N_WORD_GROUPS), fields.classes()
        terms = Terms(
            kinds,
            {
                n: _bins(fields, plain["bins"].get(n))
                for n, kind in kinds.items()
                if kind.is_numeric
            },
            {
                name: _bins(fields, axis)
                if kinds[name].is_numeric
                else Categories(checked_levels(fields, axis), True)
                for name, axis in plain["pair_axes"].items()
            },
            {tuple(key): dict(own) for key, own in plain["weights"]},
            {n: texts.table(n, shape, COUNTS) for n, kind in kinds.items() if kind.kind == "text"},
            plain["classes_"],
            fields.table("units", (k,), "finite and above 0"),
            fields.table("intercepts", (k,), "logarithms"),
        )
        fields.value(
            "weights", "for its columns and their pairs, and not negative", terms._is_sound
        )
        return terms

    def _is_sound(self, _: object) -> bool:
        singles, weights = [(name,) for name in in_cell_order(self.kinds)], self.weights
        pairs = list(weights)[len(singles) :]
        figures = [x for own in weights.values() for item in own.items() for x in item]
        return (
            list(weights)[: len(singles)] == singles
            and all(len(key) == 2 and set(key) <= set(self.pair_axes) for key in pairs)
            and all(0 <= figure < np.inf for figure in figures)
        )


def in_cell_order(kinds: Schema) -> Schema:
    """The columns that have cells: the categorical ones, and then the numbers."""
    order = "categorical", "numeric"
    return {name: kind for wanted in order for name, kind in kinds.items() if kind.kind == wanted}


def _bins(fields: Fields, stored: Any) -> Bins:
    joined = np.asarray(stored, np.float64).ravel()
    bins = Bins(joined[: len(joined) // 2], joined[len(joined) // 2 :])
    is_sound = len(joined) % 2 and np.isfinite(joined).all()
    if not (is_sound and all((part[1:] >= part[:-1]).all() for part in bins)):
        fields.refuse("bins", "cuts and then ranks, each in order")
    return bins
