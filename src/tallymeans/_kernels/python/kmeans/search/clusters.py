"""Keeping the clusters: rows come in as 16-bit integers, and move between sums."""

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.blocks import Dense, dense_values
from tallymeans._kernels.shared.search import LONG_LENGTH, MOST_SHARE, Clusters, Members, Quantized


@np.errstate(all="ignore")
def quantize(values: Floats, places: Array, out: Quantized) -> bool:
    """Scale each vector to LONG_LENGTH and round it. Returns whether their squares suit float32."""
    lengths = np.linalg.norm(values, axis=1).astype(np.float32).astype(np.float64)
    if not (lengths < 2.0**48).all():
        return False
    ratios = np.where(lengths > 2.0**-100, LONG_LENGTH / lengths, 0)
    cells = np.rint((values * ratios[:, None]).astype(np.float32)).astype(np.int64)
    units = (lengths / LONG_LENGTH).astype(np.float32).astype(np.float64)
    out.cells[places, : values.shape[1]] = cells
    out.sizes[places] = np.c_[units, units * units * (cells**2).sum(axis=1)]
    return True


@np.errstate(all="ignore")
def quantize_rows(
    source: Dense, origin: Floats, scale: float, places: Labels, out: Quantized
) -> bool:
    """Put each row, less the origin and times the scale, in its place, unless that is -1."""
    return quantize((dense_values(source)[places >= 0] - origin) * scale, places[places >= 0], out)


def commit(members: Members, clusters: Clusters, chosen: Labels, moves: Labels) -> int:
    """Move rows to their targets in order, but for those that would leave a cluster empty.

    The sums are left to `move`. Lists each (row, source, target); returns their number.
    """
    n_moves = 0
    for row in chosen[members.labels[chosen] != members.targets[chosen]]:
        source, target = members.labels[row], members.targets[row]
        weight = 1.0 if members.weights is None else members.weights[row]
        if source >= 0:
            if clusters.counts[source] < 2 or weight > MOST_SHARE * clusters.weights[source]:
                continue
            clusters.counts[source] -= 1
            clusters.weights[source] -= weight
            clusters.is_stale[source] = True
        clusters.counts[target] += 1
        clusters.weights[target] += weight
        members.labels[row], clusters.is_stale[target] = target, True
        shortlist = members.shortlists[row]
        shortlist[shortlist == target] = source
        shortlist[0] = target
        moves[n_moves], n_moves = (row, source, target), n_moves + 1
    return n_moves


@np.errstate(all="ignore")
def move(
    quantized: Quantized,
    weights: Floats | None,
    moves: Labels,
    clusters: Clusters,
    slot_of: Labels | None,
    slots: slice,
) -> None:
    """Apply the moves to the clusters in these slots, which without `slot_of` are their numbers."""
    rows, touched = moves[:, 0].repeat(2), moves[:, 1:].ravel()
    factors = quantized.sizes[rows, 0] * np.tile([-1.0, 1.0], len(moves))
    factors *= 1 if weights is None else weights[rows]
    slot = touched if slot_of is None else slot_of[touched]
    is_own = (touched >= 0) & (slot >= slots.start) & (slot < slots.stop)
    for row, cluster, factor in zip(rows[is_own], touched[is_own], factors[is_own], strict=True):
        clusters.sums[cluster] += factor * quantized.cells[row]
    stale = np.unique(touched[is_own & clusters.is_stale[touched]])
    masses = clusters.weights[stale]
    centres = clusters.sums[stale] * (1 / masses[:, None])
    if clusters.origin is not None:
        centres += clusters.origin
        lengths = np.linalg.norm(centres, axis=1)
        centres = centres * np.where(lengths > 0, 1 / lengths, 0)[:, None] - clusters.origin
        masses = masses * lengths
    cells, sizes = clusters.centres
    before = cells[stale] * sizes[stale, :1].astype(np.float64)
    clusters.travelled[stale] += np.linalg.norm(centres - before, axis=1).astype(np.float32)
    quantize(centres, stale, clusters.centres)
    clusters.masses[stale], clusters.is_stale[stale], clusters.is_unpacked[stale] = (
        masses,
        False,
        True,
    )
