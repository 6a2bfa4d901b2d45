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
from tallymeans._engine.config import kernels
from tallymeans._kernels.arrays import Floats, Labels
from tallymeans._kernels.shared.bins import cells_of, floats_at
from tallymeans.bayes.mixed.evidence import Histogram

_MOST_CELLS, _MOST_COUNTS = 1024, 2**17


@dataclass(frozen=True)
class Sketch:
    shift: int
    tops: Floats  # the greatest float of each cell in use
    weights: Floats  # (classes, cells)
    moments: MomentTally

    @staticmethod
    def of(
        values: Floats, labels: Labels, weights: Floats | None, moments: MomentTally, shift: int = 0
    ) -> Sketch:
        k = len(moments.class_weights)
        most = max(16, min(_MOST_CELLS, _MOST_COUNTS // k))
        shift, cells, table = kernels.bins.count_cells(values, labels, weights, k, shift, most)
        return Sketch(shift, floats_at(cells << shift), table.T.copy(), moments)

    def __add__(self, other: Sketch) -> Sketch:
        tops, weights = (
            np.concatenate([self.tops, other.tops]),
            np.hstack([self.weights, other.weights]),
        )
        labels, cells = weights.nonzero()
        return Sketch.of(
            tops[cells],
            labels.astype(np.int32),
            weights[labels, cells],
            self.moments + other.moments,
            max(self.shift, other.shift),
        )

    def placed(self, positions: Labels, n_classes: int) -> Sketch:
        weights = place(self.weights, positions, n_classes)
        return Sketch(self.shift, self.tops, weights, self.moments.placed(positions, n_classes))

    def decide(self, kind: ColumnKind) -> ColumnKind:
        """The column's bins; and if that is open too, whether they beat a Gaussian."""
        if len(self.tops) == 0:
            return kind._replace(
                bins=bins_between([], kind.is_dates) if kind.kind == "binned" else ()
            )
        lowest = floats_at(((cells_of(self.tops, self.shift) - 1) << self.shift) + 1)
        weights = self.weights[self.weights.any(axis=1)]
        histogram = Histogram(lowest, lowest + (self.tops - lowest) / 2, self.tops, weights)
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
        np.add.at(counts, np.searchsorted([b.high for b in bins], self.tops), self.weights.T)
        return counts.T

    def stored(self) -> dict[str, Any]:
        return {
            "shift": self.shift,
            "tops": self.tops,
            "weights": self.weights,
            **self.moments.tables,
        }

    @staticmethod
    def restored(fields: Fields, class_weights: Floats) -> Sketch:
        n = np.size(fields.raw("tops"))
        shift = fields.value("shift", "from 0 to 62", lambda shift: shift in range(63))
        cells = cells_of(fields.table("tops", (n,), "finite"), shift)
        if (np.diff(cells) <= 0).any():
            fields.refuse("tops", "in order")
        weights = fields.table("weights", (len(class_weights), n), COUNTS)
        if not weights.any(axis=0).all():
            fields.refuse("weights", "above 0 in each cell")
        moments = MomentTally.restored(fields, class_weights, 1)
        return Sketch(shift, floats_at(cells << shift), weights, moments)
