"""A fine histogram of a column of numbers by class, which merges, and from which bins are cut.

Its cells are the runs of floats that share their first bits, with as many bits as keep the cells in
use few enough. So they suit any scale or skew, and are the same however the rows were batched.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.table.bins import Interval, bins_between
from tallymeans._data.table.schema import ColumnKind
from tallymeans._data.tallies.base import place
from tallymeans._data.tallies.moments import MomentTally
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import DenseRows
from tallymeans._kernels.arrays import Array, Floats, Labels, Positions
from tallymeans.bayes.mixed.evidence import Histogram

_MOST_CELLS, _MOST_COUNTS = 1024, 2**18
_MAGNITUDE = 2**63 - 1
_LARGEST = np.finfo(np.float64).max


@dataclass(frozen=True)
class Sketch:
    """Cell c holds the floats whose rank, over 2^shift and rounded up, is c."""

    shift: int
    cells: Positions
    weights: Floats  # (classes, cells)
    moments: MomentTally

    @staticmethod
    def of(values: Array, labelled: LabelledRows[Any], kind: ColumnKind) -> "Sketch":
        values, k = np.require(values, np.float64, "A"), labelled.n_labels
        # Bins alone can take values that are too large to square.
        squared = values if kind.learns == "kind" else np.zeros_like(values)
        moments = MomentTally.of(labelled.with_rows(DenseRows(squared[:, None])))
        labels, weights, is_counted = labelled.labels, labelled.weights, ~np.isnan(values)
        if weights is not None:
            is_counted &= weights > 0
        if not is_counted.all():
            values, labels = values[is_counted], labels[is_counted]
            weights = None if weights is None else weights[is_counted]
        shift, cells = _coarsened(0, _ranks(_distinct(np.sort(values))), k)
        places = _floats(cells << shift).searchsorted(values) + len(cells) * labels.astype(np.intp)
        table = np.bincount(places, weights, k * len(cells)).astype(np.float64)
        return Sketch(shift, cells, table.reshape(k, len(cells)), moments)

    def __add__(self, other: "Sketch") -> "Sketch":
        shift, k = max(self.shift, other.shift), len(self.weights)
        both = np.concatenate([_cells_at(each.cells, shift - each.shift) for each in (self, other)])
        wider, cells = _coarsened(shift, _distinct(np.sort(both)), k)
        weights = np.zeros((len(cells), k))
        places = cells.searchsorted(_cells_at(both, wider - shift))
        np.add.at(weights, places, np.hstack([self.weights, other.weights]).T)
        return Sketch(wider, cells, weights.T.copy(), self.moments + other.moments)

    def placed(self, positions: Labels, n_classes: int) -> "Sketch":
        weights = place(self.weights, positions, n_classes)
        return Sketch(self.shift, self.cells, weights, self.moments.placed(positions, n_classes))

    def decide(self, kind: ColumnKind) -> ColumnKind:
        """The column's bins; and if that is open too, whether they beat a Gaussian."""
        if len(self.cells) == 0:
            return kind._replace(
                bins=bins_between([], kind.is_dates) if kind.kind == "binned" else ()
            )
        lowest, highest = _floats(((self.cells - 1) << self.shift) + 1), self._tops()
        weights = self.weights[self.weights.any(axis=1)].T
        histogram = Histogram(lowest, lowest + (highest - lowest) / 2, highest, weights)
        if kind.learns == "kind":
            gaussian, binned = histogram.held_out_likelihoods()
            why = f"held-out log-likelihood {gaussian:.4f} if Gaussian, {binned:.4f} if binned"
            kind = kind._replace(kind="binned" if binned > gaussian + 1e-9 else "gaussian", why=why)
        if kind.kind == "gaussian":
            return kind._replace(bins=())
        # A date is written to the microsecond.
        cuts = histogram.cuts(6) if kind.is_dates else histogram.cuts()
        return kind._replace(bins=bins_between(cuts, kind.is_dates))

    def counts(self, bins: tuple[Interval, ...]) -> Floats:
        """(classes, bins), for bins that cut no cell."""
        counts = np.zeros((len(bins), len(self.weights)))
        np.add.at(counts, np.searchsorted([b.high for b in bins], self._tops()), self.weights.T)
        return counts.T

    def _tops(self) -> Floats:
        return _floats(self.cells << self.shift)

    def stored(self) -> dict[str, Any]:
        return {
            "shift": self.shift,
            "tops": self._tops(),
            "weights": self.weights,
            **self.moments.tables,
        }

    @staticmethod
    def restored(fields: Fields, class_weights: Floats) -> "Sketch":
        n = np.size(fields.raw("tops"))
        shift = fields.value("shift", "from 0 to 62", lambda shift: shift in range(63))
        cells = _cells_at(_ranks(fields.table("tops", (n,), "finite")), shift)
        if (np.diff(cells) <= 0).any():
            fields.refuse("tops", "in order")
        weights = fields.table("weights", (len(class_weights), n), COUNTS)
        return Sketch(shift, cells, weights, MomentTally.restored(fields, class_weights, 1))


def _ranks(values: Floats) -> Positions:
    """Whole numbers in the order of the floats, with no gaps."""
    bits = values.view(np.int64)
    return np.where(bits < 0, -(bits & _MAGNITUDE), bits)


def _floats(ranks: Positions) -> Floats:
    return np.copysign(np.fmin(np.abs(ranks).view(np.float64), _LARGEST), ranks)


def _cells_at(cells: Positions, n_bits: int) -> Positions:
    return -(-cells >> n_bits)


def _distinct(in_order: Array) -> Array:
    return np.concatenate([in_order[:1], in_order[1:][in_order[1:] > in_order[:-1]]])


def _coarsened(shift: int, cells: Positions, n_classes: int) -> tuple[int, Positions]:
    """The least further shift that leaves few enough of these distinct cells."""
    most = max(16, min(_MOST_CELLS, _MOST_COUNTS // n_classes))
    if len(cells) <= most:
        return shift, cells
    # Two neighbours stay apart until the highest bit in which they differ is gone.
    partings = (-cells[1:] ^ -cells[:-1]).view(np.uint64)
    n_bits = int(np.partition(partings, -most)[-most]).bit_length()
    return shift + n_bits, _distinct(_cells_at(cells, n_bits))
