"""The sums from which Lloyd's iterations take their means. Only rows that changed cluster move."""

import itertools
import math
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallymeans._engine.blocks import busy_threads, even_spans, longest_run, shrinking_spans
from tallymeans._engine.config import kernels
from tallymeans._engine.lanes import STRIPE_BYTES, LabelledRows
from tallymeans._engine.rows import ConvertedRows
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.blocks import Labelled
from tallymeans._kernels.shared.dense import CLUSTER_STATS, CentreStyle, ClusterSums, MeanReport

#: A stripe's rows for each of its sums, so that adding up the stripes costs little.
_ROWS_A_SUM = 96
_MOST_STRIPES = 64
_SPARE_ENTRIES = 4  # between stripes, so that no two share a cache line


class Step(NamedTuple):
    """What a move to the means did."""

    weights: Floats  # by cluster
    errors: Floats  # by cluster: the weighted sum of squared distances
    sq_shifts: Floats  # by cluster: its centre's squared move
    shift: float  # the sum of those
    error: float
    relative_move: float  # the mean of each squared move over its own cluster's variance
    are_filled: bool  # whether every cluster has weight

    @staticmethod
    def of(report: MeanReport) -> Step:
        return Step(
            report.weights, report.errors, report.sq_shifts, *kernels.means.add_up_step(report)
        )


class Means(NamedTuple):
    centres: Floats
    report: MeanReport

    @staticmethod
    def like(centres: Floats) -> Means:
        return Means(np.empty(centres.shape), MeanReport.blank(len(centres)))


class DenseSums:
    """Each cluster's sums about an anchor, for dense rows. They start empty.

    Each stripe of the rows, a multiple of `unit`, has sums of its own, as in `_engine/lanes.py`.
    `recompute` writes to the anchors.
    """

    def __init__(self, labelled: LabelledRows, anchors: Floats, unit: int = 2**10) -> None:
        (k, d), n_rows = anchors.shape, labelled.rows.n_rows
        n_entries = k + _SPARE_ENTRIES
        stripe_bytes = n_entries * (8 * d + CLUSTER_STATS.itemsize)
        most = min(_MOST_STRIPES, STRIPE_BYTES // stripe_bytes, n_rows // (_ROWS_A_SUM * n_entries))
        n_units = math.ceil(n_rows / unit)
        n_stripes = 2 ** int(math.log2(max(1, min(most, n_units))))
        self._starts = [min(n_rows, i * n_units // n_stripes * unit) for i in range(n_stripes + 1)]
        self._labelled, self._all_clusters = labelled, range(k)
        shape = n_stripes, k + _SPARE_ENTRIES * (n_stripes > 1)
        self._spans = even_spans(k, 30 + d * (3 + 2 * n_stripes))
        sums = np.zeros((*shape, d)), np.zeros(shape, CLUSTER_STATS)
        self.tables = ClusterSums(anchors, *sums, np.array(self._starts, np.int64))
        self._find_means = partial(kernels.means.find_means, self.tables)

    def stripes_as_blocks(self, cost: float) -> list[slice] | None:
        """Runs of whole stripes, if at this cost a row they are short enough, and enough."""
        rows, n_stripes = self._labelled.rows, len(self._starts) - 1
        most = min(rows.block_limit, longest_run(cost)) * n_stripes // rows.n_rows
        if most == 0 or n_stripes < 2 * busy_threads(rows.n_rows * cost) - 1:
            return None
        return self._rows_of(shrinking_spans(n_stripes, cost * rows.n_rows / n_stripes, 1, most))

    def _rows_of(self, stripes: list[slice]) -> list[slice]:
        return [slice(self._starts[span.start], self._starts[span.stop]) for span in stripes]

    def move_block(self, block: Any, span: slice, previous: Labels) -> None:
        """As `move_rows`, for whole stripes."""
        owned = self._labelled.owned(span, self._all_clusters)
        kernels.means.move_rows(block, owned, previous[span], self.tables, span.start)

    def add_all(self) -> None:
        labels = self._labelled.labels
        self.move_rows(np.full_like(labels, -1), len(labels))

    def move_rows(self, previous: Labels, n_updates: int) -> None:
        """Move each row from its `previous` cluster, which may be -1 for none, to its label's."""
        labelled, tables = self._labelled, self.tables
        n_rows, n_stripes = labelled.rows.n_rows, len(tables.offsets)
        if isinstance(labelled.rows, ConvertedRows) and n_updates < n_rows / 2:
            return self._move_few_rows(previous)

        def add(_: int, block: Any, owned: Labelled, span: slice) -> None:
            kernels.means.move_rows(block, owned, previous[span], tables, span.start)

        # A row that moves is seldom in cache, and nor are its clusters' sums.
        cost = 1 + n_updates / n_rows * (100 + 2 * labelled.rows.n_columns)
        # The kernel keeps the stripes apart itself, so one call can take several.
        each = max(1, n_stripes // max(1, 2 * busy_threads(n_rows * cost) - 2))
        stripes = self._rows_of(cut(range(n_stripes), each))
        # Each share scans all the labels, so there is only one to a thread.
        n_shares = math.ceil(busy_threads(n_rows * cost) / len(stripes))
        if isinstance(labelled.rows, ConvertedRows):
            n_shares = 1
        shares = cut(self._all_clusters, math.ceil(labelled.n_labels / n_shares))
        labelled.visit(add, cost, stripes, [self._all_clusters[share] for share in shares])

    def _move_few_rows(self, previous: Labels) -> None:
        """Converting the few rows that moved beats converting them all."""
        labelled = self._labelled
        for stripe in itertools.starmap(slice, itertools.pairwise(self._starts)):
            moved = stripe.start + np.flatnonzero(labelled.labels[stripe] != previous[stripe])
            for span in cut(range(len(moved)), labelled.rows.block_limit):
                piece = labelled.take(moved[span])
                block: Any = piece.rows.block(slice(None))
                owned = piece.owned(slice(None), self._all_clusters)
                kernels.means.move_rows(
                    block, owned, previous[moved[span]], self.tables, stripe.start
                )

    def means(
        self, old: Floats, style: CentreStyle, out: Means, inherited: Floats | None = None
    ) -> bool:
        """Write the centres that follow `old`. Returns whether any sums have lost digits.

        With `inherited`, each anchor counts with that weight.
        """
        return any(run_all(partial(self._find_means, inherited, old, style, *out), self._spans))

    def exact_means(self, old: Floats, style: CentreStyle, out: Means | None = None) -> Means:
        """Sums that have lost digits are first made afresh.

        They are taken about a member, which is exact if all are equal. If that one turns out to be
        an outlier, they are taken about the mean.
        """
        out = out or Means.like(old)
        if self.means(old, style, out):
            self.recompute(out.report.needs_recompute)
            if self.means(old, style, out):
                self.means(old, CentreStyle(), plain := Means.like(old))
                self.recompute(out.report.needs_recompute, plain.centres)
                self.means(old, style, out)
        return out

    def recompute(self, is_chosen: Array, anchors: Floats | None = None) -> None:
        """Sum these clusters afresh: about the given anchors, or else each about a member."""
        labelled, tables, chosen = self._labelled, self.tables, np.flatnonzero(is_chosen)
        labels, is_member = labelled.labels, is_chosen[labelled.labels]
        members = np.flatnonzero(
            is_member if labelled.weights is None else is_member * labelled.weights
        )
        if anchors is not None:
            tables.anchors[chosen] = anchors[chosen]
        elif len(members):
            last = np.full(len(is_chosen), members[0])
            last[labels[members]] = members
            tables.anchors[chosen] = labelled.rows.take(last[chosen]).to_array()
        tables.offsets[:, chosen] = tables.cluster_stats[:, chosen] = 0
        self.move_rows(np.where(is_member, np.int32(-1), labels), len(members))

    def totals(self, name: str) -> Floats:
        """One field of the clusters' statistics, over all the stripes."""
        return self.tables.cluster_stats[name][:, : len(self.tables.anchors)].sum(axis=0)
