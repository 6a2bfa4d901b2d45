"""What refinement's kernels take, and the constants that they share with their twins."""

from typing import NamedTuple

import numpy as np

from tallymeans._kernels.arrays import Floats, Labels

#: Steps of the power method, from a random mix of a cluster's rows toward its main axis.
POWER_STEPS = 4
#: The even parts into which a cluster's extent along that axis is divided. It is cut between two.
N_CUTS = 16
#: The last bits of a merge's cost, which are rounded away so that ties fall alike on every backend.
ROUNDED_BITS = 29
#: Two pieces that may merge. `n_merged` says when it was priced, and `number` breaks ties.
EDGE = np.dtype(
    [("cost", "f8"), *((name, "i4") for name in ("first", "second", "n_merged", "number"))]
)


class Pieces(NamedTuple):
    """Sets of rows, known only by their means (n, d) and weights."""

    means: Floats
    weights: Floats


class Forest(NamedTuple):
    """Pieces on their way to being merged. A root has the mean and weight of its whole tree."""

    parents: Labels
    changed_at: Labels  # how many merges had been made when it last grew
