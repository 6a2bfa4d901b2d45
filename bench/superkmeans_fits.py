"""SuperKMeans, timed in a Python of its own, since it has no wheels for ours.

Usage: python superkmeans_fits.py folder fit once_after k [iterations]
It reads the folder's rows.npy, and writes the seconds and the centres to result.npz beside it.
"""

import sys
from functools import partial
from pathlib import Path

import numpy as np
from superkmeans import SuperKMeans
from timing import best_time

FLAT = {"hierarchical": False, "sampling_fraction": 1.0, "early_termination": False}


def lloyd(X, k, n_iter):
    return SuperKMeans(k, X.shape[1], iters=n_iter, max_points_per_cluster=len(X), **FLAT).train(X)


def flat(X, k):
    """With labels for all the rows, as `KMeans.fit` gives them."""
    model = SuperKMeans(k, X.shape[1], **FLAT)
    model.assign(X, centres := model.train(X))
    return centres


def hierarchical(X, k):
    """Its default above 100,000 rows, and its quickest mode."""
    return SuperKMeans(k, X.shape[1], hierarchical=True).train(X)


if __name__ == "__main__":
    folder, name, once_after, *numbers = sys.argv[1:]
    fit = {each.__name__: each for each in (lloyd, flat, hierarchical)}[name]
    call = partial(fit, np.load(Path(folder, "rows.npy")), *map(int, numbers))
    seconds, centres = best_time(call, once_after=float(once_after))
    np.savez(Path(folder, "result.npz"), seconds=seconds, centres=centres)
