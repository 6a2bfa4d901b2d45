"""Inputs and plain oracles that several test modules use."""

import inspect
import itertools
import os
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from scipy import sparse
from sklearn.datasets import load_wine

import tallymeans

ROOT = Path(__file__).parent.parent
BAYES = ["BernoulliNB", "CategoricalNB", "ComplementNB", "GaussianNB", "MultinomialNB"]
DTYPES = ["?", "i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8", "g", ">f4", ">i2"]


def column(values, dtype=float):
    return np.array(values, dtype)[:, None]


def on_python(call):
    with tallymeans.config_context(backend="python"):
        return call()


def run_python(code, **environment):
    command = [sys.executable, "-c", code]
    return subprocess.run(
        command, env=os.environ | environment, capture_output=True, text=True, timeout=300
    )


def memory_growth(call):
    tracemalloc.start()
    try:
        call()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def interrupted(call, n_steps):
    """Make the call, with Ctrl-C as the library enters its n-th function. Counts those entered."""
    entered = itertools.count(1)

    def watch(frame, event, _):
        # Python would swallow an interrupt in a generator that is being closed.
        is_ours = frame.f_globals.get("__name__", "").startswith("tallymeans.")
        is_ours &= not frame.f_code.co_flags & inspect.CO_GENERATOR
        if event == "call" and is_ours and next(entered) == n_steps:
            raise KeyboardInterrupt

    with tallymeans.config_context(n_threads=1):
        sys.setprofile(watch)
        try:
            call()
        finally:
            sys.setprofile(None)
    return next(entered) - 1


def counts(n_rows, n_columns, n_classes, seed=0):
    """Small whole numbers, half of them zero, which every Naive Bayes model takes."""
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(n_rows) % n_classes)
    X = random.poisson(random.uniform(0.2, 1.5, (n_classes, n_columns))[y])
    return X.astype(float), y


def blobs(n_rows, n_columns, n_blobs, seed=0):
    random = np.random.default_rng(seed)
    centres = random.normal(0, 2, (n_blobs, n_columns))
    return centres[random.integers(n_blobs, size=n_rows)] + random.normal(size=(n_rows, n_columns))


def planted(n_columns, k, size, spread, seed):
    """Rows sorted by their clusters, which differ in size, and the true centres."""
    random = np.random.default_rng(seed)
    centres = random.normal(0, spread, (k, n_columns))
    sizes = random.integers(size // 4, 2 * size, k)
    return centres.repeat(sizes, axis=0) + random.normal(size=(sizes.sum(), n_columns)), centres


def _read_only(X):
    X = X.copy()
    X.flags.writeable = False
    return X


def _unaligned(X):
    shifted = np.zeros(X.nbytes + 1, np.uint8)[1:].view(X.dtype).reshape(X.shape)
    shifted[:] = X
    return shifted


def _wide_indices(X):
    matrix = sparse.csr_array(X)
    matrix.indices, matrix.indptr = matrix.indices.astype("i8"), matrix.indptr.astype("i8")
    return matrix


def _unsorted(X):
    flipped = sparse.csr_array(X[:, ::-1])
    return sparse.csr_array(
        (flipped.data, X.shape[1] - 1 - flipped.indices, flipped.indptr), shape=X.shape
    )


def _repeated(X):
    half = sparse.csr_array(X / 2)
    cells = half.data.repeat(2), half.indices.repeat(2), half.indptr * 2
    return sparse.csr_array(cells, shape=X.shape)


def _stored_zeros(X):
    matrix = sparse.csr_array(np.ones(X.shape))
    matrix.data[:] = X.ravel()
    return matrix


def _names(X):
    return [f"c{number}" for number in range(X.shape[1])]


LAYOUTS = {
    "fortran": np.asfortranarray,
    "strided": lambda X: X.repeat(2, axis=0).repeat(3, axis=1)[::2, ::3],
    "reversed": lambda X: X[::-1, ::-1].copy()[::-1, ::-1],
    "read-only": _read_only,
    "unaligned": _unaligned,
}
SPARSE_FORMS = {
    "csr": sparse.csr_array,
    "csr matrix": sparse.csr_matrix,
    "csc": sparse.csc_array,
    "coo": sparse.coo_array,
    "64-bit indices": _wide_indices,
    "unsorted": _unsorted,
    "repeated": _repeated,
    "stored zeros": _stored_zeros,
}
OTHER_FORMS = {
    "list": lambda X: X.tolist(),
    "objects": lambda X: X.astype(object),
    "masked": np.ma.masked_invalid,
    "pandas": lambda X: pd.DataFrame(X, columns=_names(X)),
    "pandas nullable": lambda X: pd.DataFrame(X, columns=_names(X)).convert_dtypes(),
    "pandas objects": lambda X: pd.DataFrame(X, columns=_names(X)).convert_dtypes().astype(object),
    "polars": lambda X: pl.DataFrame(X, schema=_names(X), orient="row").fill_nan(None),
}
FORMS = LAYOUTS | SPARSE_FORMS | OTHER_FORMS


def squared_distances(X, centres):
    """The deciding distance, as the docs define it."""
    gaps = np.asarray(X, float)[:, None] - np.asarray(centres, float)
    return np.cumsum(gaps**2, axis=2)[:, :, -1]


POSTS = ["[0, 0.05]", "(0.05, 0.2)", "[0.2, inf)"]
KINDS = {"size": "gaussian", "rate": POSTS, "when": "binned", "a": "multinomial"}
KINDS |= {"b": "multinomial", "seen": "bernoulli", "note": "text"}


def people(n_rows=120):
    random = np.random.default_rng(0)
    y = np.sort(random.integers(3, size=n_rows))
    frame = pd.DataFrame(
        {
            "size": random.normal(y),
            "rate": random.choice([0, 0.05, 0.1, 0.2, 3], n_rows),
            "when": pd.Timestamp("2020-01-01")
            + pd.to_timedelta(y * 9 + random.integers(12, size=n_rows), "D"),
            "a": random.poisson(1 + y),
            "b": random.poisson(2, n_rows),
            "seen": random.random(n_rows) < 0.3 + y / 5,
            "note": [f"word{label + random.integers(3)} and more" for label in y],
            "town": [["Oslo", "Zürich", "7", "Lima"][label + random.integers(2)] for label in y],
            "member": random.random(n_rows) < 0.5,
        }
    )
    gappy = ["size", "rate", "when", "note", "town"]
    frame[gappy] = frame[gappy].mask(random.random((n_rows, 5)) < 0.1)
    return frame, y


WINES = load_wine(as_frame=True).data
TEXTS = ["the moon the orbit", "the moon launch", "the goal the team", "the team won"] * 5
TOPICS = ["space", "space", "sport", "sport"] * 5
