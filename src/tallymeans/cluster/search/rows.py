"""The rows of a search: shuffled, in 16 bits, and held a chunk at a time if they are many."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tallymeans._engine.blocks import map_blocks
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows
from tallymeans._engine.steps import cut
from tallymeans._kernels.arrays import Floats, Labels, Positions
from tallymeans._kernels.shared.search import FRAME_ROWS, Quantized, frame_of
from tallymeans.cluster.assign.plan import bytes_for_bounds
from tallymeans.cluster.metric import Points

_ROW_UPKEEP = 40  # bytes beside a row's cells: its unit and norm, and refinement's arrays


class TooFineError(Exception):
    """16 bits cannot describe these rows with their weights, or one of them is not finite."""


class ShuffledRows:
    """Row i is the points' row `order[i]`, less `origin`, times `scale`. Weights average 1."""

    def __init__(self, points: Points, order: Positions, least_held: int) -> None:
        self.points, self.order = points, order
        rows, weights, metric = points
        self.n_columns = rows.n_columns
        self.weights: Floats | None = None
        self.mean_weight = 1.0
        if weights is not None:
            self.mean_weight = float((weights := weights[order]).mean())
            self.weights = weights / self.mean_weight if np.ptp(weights) else None
        self.origin, scale = frame_of(rows.take(np.sort(order[:FRAME_ROWS])).to_array())
        self.scale = 1.0 if metric.style.spherical else scale
        row_bytes = Quantized.blank(1, rows.n_columns).cells.nbytes + _ROW_UPKEEP
        n_chunks = math.ceil(len(order) / max(least_held, bytes_for_bounds(rows) // row_bytes))
        self._chunks = cut(range(len(order)), math.ceil(len(order) / n_chunks))
        self.held = Quantized.blank(self._chunks[0].stop, rows.n_columns)
        self._held_chunk: slice | None = None

    def chunks(self, start: int, stop: int) -> Iterator[slice]:
        """Hold each chunk that has rows in this range, in turn. The one already held is first."""
        wanted = [chunk for chunk in self._chunks if chunk.start < stop and start < chunk.stop]
        for chunk in sorted(wanted, key=lambda chunk: chunk != self._held_chunk):
            if chunk != self._held_chunk:
                places = np.full(self.points.rows.n_rows, -1, np.int32)
                places[self.order[chunk]] = np.arange(chunk.stop - chunk.start, dtype=np.int32)
                self.quantize(self.points.rows, places, self.held)
                self._held_chunk = chunk
            yield chunk

    def quantize(self, rows: Rows, places: Labels, out: Quantized) -> None:
        def task(block: Any, span: slice) -> bool:
            return kernels.clusters.quantize_rows(block, self.origin, self.scale, places[span], out)

        if not all(map_blocks(rows, task, 20 + rows.n_columns / 2)):
            raise TooFineError
