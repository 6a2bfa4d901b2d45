"""What the kernels of the approximate search take."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallymeans._kernels.arrays import Floats, Labels, Singles, aligned_zeros

#: The centres that a row keeps in view, its own among them.
SHORTLIST = 8
#: Centres that are scanned side by side, each in a lane of its own.
SCAN_LANES = 32
#: The lengths to which vectors are scaled, so that a product of two fits 32 bits, or 16.
LONG_LENGTH, SHORT_LENGTH = 32_000, 176
#: Vectors enough to find a frame from.
FRAME_ROWS = 128
#: A row that has more of its cluster's weight than this stays, or the rest would lose its digits.
MOST_SHARE = 1 - 1e-6


class Quantized(NamedTuple):
    """Vectors in 16-bit integers: each is about its unit times its cells."""

    cells: NDArray[np.int16]  # (n, width), padded with zeros to a multiple of 32
    sizes: Singles  # (n, 2): the unit, and the squared norm after rounding

    @staticmethod
    def blank(n: int, n_columns: int) -> Quantized:
        width = 32 * math.ceil(n_columns / 32)
        return Quantized(aligned_zeros(n, width, np.int16), np.zeros((n, 2), np.float32))


class Members(NamedTuple):
    """Where each row stands, and the verdict when it was last judged. -1 is no cluster."""

    weights: Floats | None
    labels: Labels
    shortlists: Labels  # (n, SHORTLIST): its own cluster, and then others
    targets: Labels  # the cluster that suited it best
    sq_distances: Singles  # from that one
    rivals: Labels  # the second best
    due_at: Singles  # how far those two must have travelled for it to be judged again

    @staticmethod
    def blank(n: int, weights: Floats | None) -> Members:
        labels, shortlists = np.full(n, -1, np.int32), np.full((n, SHORTLIST), -1, np.int32)
        sq_distances, due_at = np.zeros((2, n), np.float32)
        targets, rivals = np.zeros((2, n), np.int32)
        return Members(weights, labels, shortlists, targets, sq_distances, rivals, due_at)


class Clusters(NamedTuple):
    sums: Floats  # (k, width): of the quantized rows, times their weights
    weights: Floats
    counts: Labels
    masses: Floats  # what a row's weight is set against: the weight, or under the cosine |sum|
    centres: Quantized
    origin: Floats | None  # (width,), under the cosine alone: what the rows were measured from
    travelled: Singles  # the length of each centre's path so far
    is_stale: NDArray[np.bool_]  # whether the centre is behind its sum
    is_unpacked: NDArray[np.bool_]  # whether the panels are behind the centre


class ScanPanels(NamedTuple):
    """Centres laid out for the scan, in panels of SCAN_LANES slots.

    A step is four columns in 8 bits each, or with `is_long` two in 16. An empty slot holds the
    centre -1. `terms` has each slot's unit times 2, squared norm, and Hartigan factor.
    """

    is_long: bool
    centre_in: Labels  # (slots,)
    slot_of: Labels  # (k,)
    cells: Labels  # (panels, steps, SCAN_LANES)
    cell_sums: Labels  # (slots,)
    terms: Singles  # (panels, 3, SCAN_LANES)


class Route(NamedTuple):
    """A row scans only the panels whose leaders are among its `n_probes` nearest."""

    leaders: ScanPanels  # one for each panel, in order
    n_probes: int


def frame_of(sample: Floats) -> tuple[Floats, float]:
    """An origin among these vectors, and a power of two that brings them to a size near 1.

    They are medians, so that an outlier costs the others no precision.
    """
    origin = np.median(sample, axis=0)
    extent = np.median(np.abs(sample - origin).max(axis=1))
    return origin, 2.0 ** -max(-1000, math.frexp(extent)[1])
