"""Rows divided among clusters, and moved between them in batches by Hartigan's rule (1975).

All the rows of a batch are judged against the same centres, and then moved in order. So threads
change nothing.
"""

from collections.abc import Iterator

import numpy as np

from tallymeans._engine.blocks import even_spans
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import DenseRows
from tallymeans._engine.steps import cut, in_steps
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels, Positions, aligned_zeros
from tallymeans._kernels.shared.search import SCAN_LANES, Clusters, Members, Quantized
from tallymeans.cluster.search.rows import ShuffledRows
from tallymeans.cluster.search.scanner import Scanner, judge, judge_cost


class Partition:
    """It starts with the first k rows, one to a cluster. The rest are admitted in order.

    Errors and centres are in the frame of the shuffled rows, unless it says otherwise.
    """

    def __init__(self, rows: ShuffledRows, k: int) -> None:
        self.rows, self.k, self.n_admitted = rows, k, k
        width, origin = rows.held.cells.shape[1], None
        if rows.points.metric.style.spherical:
            origin = np.pad(rows.origin, (0, width - rows.n_columns))
        self.members = Members.blank(len(rows.order), rows.weights)
        self.clusters = Clusters(
            aligned_zeros(k, width, np.float64),
            np.zeros(k),
            np.zeros(k, np.int32),
            np.zeros(k),
            Quantized.blank(k, width),
            origin,
            np.zeros(k, np.float32),
            np.zeros(k, bool),
            np.zeros(k, bool),
        )
        self.relabel(np.arange(k, dtype=np.int32))

    def admitted(self) -> Labels:
        return np.arange(self.n_admitted, dtype=np.int32)

    def visit(self, chosen: Labels) -> Iterator[tuple[Members, Labels]]:
        """Hold each chunk that has any of these sorted rows. Yields its members, and those rows."""
        for chunk in self.rows.chunks(chosen[0], chosen[-1] + 1) if len(chosen) else ():
            first, stop = chosen.searchsorted(np.array([chunk.start, chunk.stop], np.int32))
            members = Members._make(None if each is None else each[chunk] for each in self.members)
            yield members, chosen[first:stop] - np.int32(chunk.start)

    def sweep(
        self, members: Members, chosen: Labels, batch_size: int, scanner: Scanner | None = None
    ) -> None:
        """Move chosen rows of the held chunk where it pays. A scanner first renews their lists."""
        for batch in cut(range(len(chosen)), batch_size):
            judge(self.rows.held, members, self.clusters, chosen[batch], scanner)
            self._commit(members, chosen[batch], scanner)

    def due(self, members: Members, n_rows: int) -> Labels:
        """Those of a chunk's first rows whose clusters have moved enough to change their minds."""
        due = np.empty(n_rows, np.int32)
        return due[: kernels.hartigan.list_due(members, self.clusters.travelled, due)]

    def _commit(self, members: Members, chosen: Labels, scanner: Scanner | None = None) -> None:
        clusters, held, k = self.clusters, self.rows.held, self.k
        moves = np.empty((len(chosen), 3), np.int32)
        if (n_moves := kernels.clusters.commit(members, clusters, chosen, moves)) == 0:
            return
        # A thread takes whole panels, so that no two write to one cache line.
        slot_of, n_slots, unit = None, k, 1
        if scanner:
            slot_of, n_slots = scanner.panels.slot_of, len(scanner.panels.centre_in)
            unit = SCAN_LANES

        def task(slots: slice) -> None:
            kernels.clusters.move(held, members.weights, moves[:n_moves], clusters, slot_of, slots)
            if scanner:
                scanner.pack(slots)

        cost = (n_moves + 2 * min(2 * n_moves, k)) * judge_cost(self.rows.n_columns) * 2
        run_all(task, even_spans(n_slots, cost / n_slots, unit))

    def relabel(self, labels: Labels) -> None:
        """Give the admitted rows these labels."""
        members, n = self.members, self.n_admitted
        members.targets[:n], members.due_at[:n] = labels, -1
        # A cluster's last row cannot leave until another has come.
        for _ in range(2):
            moved = np.flatnonzero(members.labels[:n] != labels).astype(np.int32)
            for held, chosen in self.visit(moved):
                self._commit(held, chosen)

    def place(self, changed: Positions, centres: Floats, weights: Floats) -> Labels:
        """Empty these clusters, and put their centres elsewhere, in the points' own units.

        Returns their rows, which now have no label. A centre stays until it gets a row.
        """
        is_changed = np.zeros(self.k, bool)
        is_changed[changed] = True
        displaced = np.flatnonzero(is_changed[self.members.labels[: self.n_admitted]])
        self.members.labels[displaced] = -1
        clusters = self.clusters
        clusters.sums[changed] = clusters.weights[changed] = clusters.counts[changed] = 0
        clusters.masses[changed] = weights
        self.rows.quantize(DenseRows(centres), changed.astype(np.int32), clusters.centres)
        return displaced.astype(np.int32)

    def error(self) -> float:
        """Roughly: each row counts with its distance when it was last judged."""
        sq_distances, weights = self.members.sq_distances[: self.n_admitted], self.rows.weights
        weighted = sq_distances if weights is None else sq_distances * weights[: self.n_admitted]
        return float(weighted.sum(dtype=np.float64))

    def explained(self) -> Floats:
        """By cluster. For the same rows, the error falls by exactly as much as their sum rises."""
        sums, weights, counts, masses, _, origin, *_ = self.clusters
        if origin is not None:
            return 2 * masses * (counts > 0)
        sq_sums = in_steps(sums, lambda span: np.einsum("ij,ij->i", sums[span], sums[span]))
        return np.concatenate(sq_sums) / np.where(counts > 0, weights, np.inf)

    def gain_since(self, explained: Floats) -> float:
        # Cluster by cluster, so that one far outlier does not drown the rest.
        return float((self.explained() - explained).sum())

    def centres(self) -> Floats:
        """In the points' own units, to 16 bits."""
        (cells, sizes), rows = self.clusters.centres, self.rows
        centres = np.empty((self.k, rows.n_columns))

        def write(span: slice) -> None:
            np.multiply(
                cells[span, : rows.n_columns],
                sizes[span, :1] / np.float64(rows.scale),
                centres[span],
            )
            centres[span] += rows.origin

        in_steps(centres, write)
        return centres
