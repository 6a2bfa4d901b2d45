"""What the kernels of dense K-means take."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallymeans._kernels.arrays import Array, Floats, Labels, Positions

#: Centres in a panel of a `NormTable`, as in by_norms.pxd. Every backend's search panel divides it.
PANEL_SIZE = 16
#: A cluster is summed afresh once this many times its size has been added and taken away.
MOST_TURNOVER = 1e4
#: A cluster's weight and its sum of w |x - anchor|^2; then both with removals counted as additions,
#: which bounds what rounding has done to them.
CLUSTER_STATS = np.dtype([(name, "f8") for name in ("weight", "sq_sum", "abs_weight", "abs_sum")])


class SearchPlan(NamedTuple):
    """How the dense search is laid out. It changes the time taken, never a label.

    `order` lists the centres so that each `group_size` of them share a lower bound. Hamerly's
    search has one group, in order, and may sharpen its bounds by each centre's neighbours.
    Yinyang's may filter in 16-bit integers, and may keep the rows so from the first pass on.
    Bounds are kept for `n_bounded_rows`, in runs of `run_rows`.
    """

    order: Labels
    group_size: int
    n_groups: int
    run_rows: int
    n_bounded_rows: int
    is_hamerly: bool = False
    uses_i16: bool = False
    keeps_i16: bool = False
    uses_neighbours: bool = False


class NormTable(NamedTuple):
    """Centres made ready for their products with rows."""

    centres: Floats  # (k, d)
    origin: Floats  # (d,)
    panels: Floats  # (panels, d up to a multiple of 8, PANEL_SIZE): the centres less the origin
    sq_norms: Floats  # (panels * PANEL_SIZE,): of those


class ClusterSums(NamedTuple):
    """Weighted sums of dense clusters, taken about an anchor so that no digits are lost.

    Each stripe of the rows has its own `offsets`, the sums of w (x - anchor), and `cluster_stats`.
    Those may have more than k entries a stripe, which keeps threads off each other's cache lines.
    """

    anchors: Floats  # (k, d)
    offsets: Floats  # (stripes, k, d)
    cluster_stats: Array  # (stripes, k) of CLUSTER_STATS
    stripe_starts: Positions  # (stripes + 1,): the first row of each, and the end of the last


class MeanReport(NamedTuple):
    """For each cluster, what moving its centre to the mean does."""

    weights: Floats
    sq_shifts: Floats
    errors: Floats  # the weighted squared distances about the new centre
    needs_recompute: NDArray[np.bool_]  # whether a dense cluster's sums have lost digits

    @staticmethod
    def blank(k: int) -> MeanReport:
        return MeanReport(np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(k, bool))


class CentreStyle(NamedTuple):
    """Whether centres are scaled to unit length, and whether they are rounded to float32."""

    spherical: bool = False
    float32: bool = False
