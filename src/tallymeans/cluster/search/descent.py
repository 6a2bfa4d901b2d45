"""Passes over a partition: scans that renew the shortlists, and sweeps that work through them."""

import numpy as np
from numpy.random import RandomState

from tallymeans._engine.rows import DenseRows
from tallymeans._kernels.arrays import Labels
from tallymeans._kernels.shared.search import Members, Quantized, Route
from tallymeans.cluster.metric import Euclidean, Points
from tallymeans.cluster.search.partition import Partition
from tallymeans.cluster.search.rows import ShuffledRows
from tallymeans.cluster.search.scanner import (
    GROUP_SIZE,
    Scanner,
    judge,
    judge_cost,
    scan_cost,
    slots_by_group,
)

#: Nanoseconds of work that a batch should have, to be worth sharing among many threads.
_BATCH_COST = 2e6
#: In a pass. With fewer, too many rows would move at once, each unaware of the others.
_BATCHES = range(12, 64)
_FEW_ROWS = 2048  # are not worth cutting into batches
#: A batch adds at most this share to the rows that its centres were found from.
_GROWTH = 1 / 8
_MOST_SWEEPS = 100
_HORIZON = 15  # sweeps
_SWEEP_COST = 200_000  # nanoseconds, whatever it judges
_LISTING_COST = 1 / 30  # of judging a row: to see whether it is due
_TRIAL_ROWS = 256
#: What 8 bits, and then routing, may add to the error of those rows. Routing's misses differ from
#: pass to pass, and a row keeps the best centre that it has found.
_BITS_LOSS, _ROUTE_LOSS = 0.002, 0.015
_GROUPING_SCANS = 5  # of all the centres: what grouping them costs


class Descent:
    """`batch_size`, if given, is the most rows to scan between two moves of the centres."""

    def __init__(
        self, partition: Partition, random: RandomState, batch_size: int | None = None
    ) -> None:
        self.partition, self._random, self._batch_size = partition, random, batch_size
        self.n_batches = 0
        self._is_long, self._n_probes = False, round(2 * partition.k**0.25)
        self.scanner: Scanner

    def admit(self, stop: int) -> None:
        """Give the rows up to `stop` their first clusters."""
        partition = self.partition
        while (start := partition.n_admitted) < stop:
            # The centres change much as the rows multiply, so they are packed afresh.
            end = stop if stop < 5 * start else 3 * start
            arrivals = np.arange(start, end, dtype=np.int32)
            self.repack(arrivals, with_trial=end == stop or end > 64 * _TRIAL_ROWS)
            for members, chosen in partition.visit(arrivals):
                size = min(_batch_rows(self.scanner.cost, end), max(1, int(start * _GROWTH)))
                self._scan(members, chosen, size)
            partition.n_admitted = end

    def scan_and_sweep(self, least_gain: float, scans: bool = True, deficit: float = 0) -> float:
        """One pass. Returns what its scans gained, of which the next pass will gain about half.

        Sweeps go on while they gain as much for their time as a pass that gains `least_gain`, and
        are on course to make up the `deficit`.
        """
        partition, start = self.partition, self.partition.explained()
        n, cost, gain = partition.n_admitted, judge_cost(partition.rows.n_columns), 0.0
        least_gain, scanned = least_gain * cost / self.scanner.cost / n, 0.0
        for members, chosen in partition.visit(partition.admitted()):
            if scans:
                self._scan(members, chosen, _batch_rows(self.scanner.cost, n))
                before, gain = gain, partition.gain_since(start)
                scanned += gain - before
            for _ in range(_MOST_SWEEPS):
                due = partition.due(members, len(chosen))
                size = min(max(_FEW_ROWS, _batch_rows(cost, len(due))), 1 + n // _BATCHES.start)
                partition.sweep(members, due, size)
                before, gain = gain, partition.gain_since(start)
                work = len(due) + _LISTING_COST * len(chosen) + _SWEEP_COST / cost
                behind = deficit - gain
                if gain - before <= max(least_gain * work, behind * len(chosen) / n / _HORIZON):
                    break
        return scanned

    def rehouse(self, displaced: Labels, with_trial: bool) -> None:
        """Find clusters for rows that have lost theirs, all against the centres as they are."""
        self.repack(self.partition.admitted(), with_trial)
        for members, chosen in self.partition.visit(displaced):
            self.partition.sweep(members, chosen, max(1, len(chosen)), self.scanner)

    def neighbours(self) -> Labels:
        """Each centre's shortlist, which starts with itself."""
        partition, own = self.partition, np.arange(self.partition.k, dtype=np.int32)
        self.scanner.pack(slice(0, len(self.scanner.panels.centre_in)))
        members = Members.blank(len(own), None)._replace(labels=own)
        judge(partition.clusters.centres, members, partition.clusters, own, self.scanner)
        return np.where(members.shortlists < 0, own[:, None], members.shortlists)

    def _scan(self, members: Members, chosen: Labels, batch_size: int) -> None:
        if self._batch_size:
            batch_size = min(batch_size, max(self._batch_size, 2 * self.scanner.least_rows))
        self.n_batches += -(-len(chosen) // batch_size)
        self.partition.sweep(members, chosen, batch_size, self.scanner)

    def repack(self, upcoming: Labels, with_trial: bool = False) -> None:
        """Make a scanner for these rows. New slots give a centre new rivals for its lane.

        A trial on a few of the rows shows whether 8 bits, and the route, find what they should.
        """
        partition = self.partition
        k, d, clusters = partition.k, partition.rows.n_columns, partition.clusters
        slot_of = self._random.permutation(k).astype(np.int32)
        if with_trial:
            few = next(partition.visit(upcoming))[1][:_TRIAL_ROWS]
            least = self._error_of(few, Scanner(clusters, d, slot_of, True))
            if not self._is_long:
                found = self._error_of(few, Scanner(clusters, d, slot_of, False))
                self._is_long = found > least * (1 + _BITS_LOSS)
        if self._is_worth_routing(len(upcoming)):
            grouped = slots_by_group(self._groups())
            self.scanner = scanner = Scanner(clusters, d, grouped, self._is_long, self._n_probes)
            while with_trial and self._error_of(few, scanner) > least * (1 + _ROUTE_LOSS):
                self._n_probes = self._n_probes * 3 // 2
                if not self._is_worth_routing(len(upcoming)):
                    break
                assert scanner.route is not None
                scanner.route = Route(scanner.route.leaders, self._n_probes)
            else:
                return
        self.scanner = Scanner(clusters, d, slot_of, self._is_long)

    def _error_of(self, few: Labels, scanner: Scanner) -> float:
        """Of rows in the held chunk, if they had only this scanner to find them clusters."""
        cells, sizes = self.partition.rows.held
        members, rows = Members.blank(len(few), None), Quantized(cells[few], sizes[few])
        judge(rows, members, self.partition.clusters, np.arange(len(few), dtype=np.int32), scanner)
        masses = self.partition.clusters.masses[members.targets]
        return float((members.sq_distances * masses / (masses + 1)).sum())

    def _is_worth_routing(self, n_rows: int) -> bool:
        k, d = self.partition.k, self.partition.rows.n_columns
        direct, routed = (scan_cost(k, d, self._is_long, each) for each in (None, self._n_probes))
        grouping = 3e6 + _GROUPING_SCANS * k * (scan_cost(k // GROUP_SIZE, d, False, None) + 2 * d)
        return n_rows * (direct - 1.3 * routed) > grouping

    def _groups(self) -> Labels:
        """Cluster the centres themselves."""
        k, (cells, sizes) = self.partition.k, self.partition.clusters.centres
        centres = DenseRows(
            cells[:, : self.partition.rows.n_columns], sizes[:, 0].astype(np.float64)
        )
        rows = ShuffledRows(Points(centres, None, Euclidean()), self._random.permutation(k), k)
        descent = Descent(Partition(rows, k // GROUP_SIZE), self._random)
        descent._is_long = self._is_long
        descent.admit(k)
        descent.scan_and_sweep(0.3 * descent.partition.error(), scans=False)
        groups = np.empty(k, np.int32)
        groups[rows.order] = descent.partition.members.labels
        return groups


def _batch_rows(cost: float, n_rows: int) -> int:
    return max(
        1, int(min(max(_BATCH_COST / cost, n_rows / _BATCHES.stop), n_rows / _BATCHES.start))
    )
