"""Squared distances from dense rows: (x - c)^2 added in float64, column by column."""

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.blocks import Dense, dense_values, sum_in_order
from tallymeans._kernels.shared.dense import NormTable


@np.errstate(all="ignore")
def to_all(source: Dense, table: Floats, deciding: bool, out: Floats) -> bool:
    """Distances to the columns of `table`, and whether all are finite.

    Unless `deciding`, a compiled kernel may fuse its arithmetic and differ in the last bits.
    """
    out[:] = 0
    for values, entries in zip(dense_values(source).T, table, strict=True):
        out += (values[:, None] - entries) ** 2
    return bool(np.isfinite(out).all())


def to_all_by_norms(source: Dense, table: NormTable, out: Floats) -> bool:
    """The same distances. A compiled kernel takes them from norms and products, to ten digits."""
    return to_all(source, table.centres.T, False, out)


@np.errstate(all="ignore")
def to_own(source: Dense, centres: Floats, labels: Labels, out: Floats) -> None:
    """The deciding distance from each row to the centre that its label names."""
    out[:] = sum_in_order(((dense_values(source) - centres[labels]) ** 2).T)


def keep_smallest(sq_distances: Floats, indices: Labels, smallest: Floats) -> None:
    """Each row's smallest values in order, ties to the lowest index, as many as fit."""
    indices[:] = np.argsort(sq_distances, axis=1, kind="stable")[:, : indices.shape[1]]
    smallest[:] = np.take_along_axis(sq_distances, indices, axis=1)


def take_roots(values: Floats, out: Array) -> None:
    """`out` has their shape. It may be float32, or the values themselves."""
    np.sqrt(values, out=out, casting="same_kind")


def nearest_few(values: Array, table: Floats, n: int) -> tuple[Labels, Floats] | None:
    """Both steps at once, for a row or a few: the nearest, and their distances, not squared.

    None if there are not n, or if one is not finite.
    """
    to_all(Dense(values), table, True, sq_distances := np.empty((len(values), table.shape[1])))
    if not 0 < n <= table.shape[1]:
        return None
    indices, smallest = np.empty((len(values), n), np.int32), np.empty((len(values), n))
    keep_smallest(sq_distances, indices, smallest)
    return (indices, np.sqrt(smallest)) if np.isfinite(smallest).all() else None
