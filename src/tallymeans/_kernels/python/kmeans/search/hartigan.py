"""Hartigan's rule on shortlists, in float32. The compiled kernel derives the costs."""

import numpy as np

from tallymeans._kernels.arrays import Labels, Singles
from tallymeans._kernels.shared.search import SHORTLIST, Clusters, Members, Quantized

_ABSENT, _LEAST_MASS, _LEAST_REST = 2.0**120, 2.0**-80, 2.0**-20


@np.errstate(all="ignore")
def judge(
    quantized: Quantized, members: Members, clusters: Clusters, chosen: Labels, leeway: float
) -> None:
    """Find the best and second best cluster on each chosen row's shortlist."""
    shortlists, each = members.shortlists[chosen], np.arange(len(chosen))
    listed, is_absent = np.maximum(shortlists, 0), shortlists < 0
    dots = np.einsum(
        "ij,irj->ir", quantized.cells[chosen], clusters.centres.cells[listed], dtype=np.int32
    )
    row_units, row_sq_norms = quantized.sizes[chosen].T[:, :, None]
    units, sq_norms = np.moveaxis(clusters.centres.sizes[listed], 2, 0)
    sq_norms[is_absent] = _ABSENT
    sq_distances = abs((row_sq_norms + sq_norms) - dots.astype("f4") * (2 * row_units) * units)
    masses = np.where(is_absent, np.inf, clusters.masses[listed]).astype(np.float32)
    weights = 1 if members.weights is None else members.weights[chosen, None].astype(np.float32)
    shares = weights / np.maximum(masses, _LEAST_MASS)
    shares[:, 0] *= -1
    after = 1 + shares
    if clusters.origin is not None:
        after = 0.5 * (after + np.sqrt(np.maximum(after * after - shares * sq_distances, 0)))
    costs = sq_distances / np.maximum(after, _LEAST_REST)
    costs[after[:, 0] <= _LEAST_REST, 0] = 0
    tagged = np.sort(costs.view(np.int32) & -SHORTLIST | np.arange(SHORTLIST, dtype=np.int32))
    (best, second), (least, next_least) = tagged[:, :2].T % SHORTLIST, tagged.view("f4")[:, :2].T
    targets, rivals = shortlists[each, best], shortlists[each, second]
    rivals = np.where(rivals < 0, targets, rivals)
    members.targets[chosen], members.rivals[chosen] = targets, rivals
    members.sq_distances[chosen] = sq_distances[each, best]
    leads, travelled = np.sqrt(next_least) - np.sqrt(least), clusters.travelled
    members.due_at[chosen] = travelled[targets] + travelled[rivals] + np.float32(leeway) * leads


def list_due(members: Members, travelled: Singles, due: Labels) -> int:
    """Of the first len(due) rows, list those that are due to be judged again, and count them."""
    n = len(due)
    travel = travelled[members.labels[:n]] + travelled[members.rivals[:n]]
    found = np.flatnonzero(travel > members.due_at[:n])
    due[: len(found)] = found
    return len(found)
