"""The least time in which this machine could read some bytes and do some arithmetic."""

import functools
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from scipy import sparse

import tallymeans


def _least_time(call):
    times = []
    for _ in range(12):
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


@functools.cache
def bandwidth():
    """Bytes a second, with every thread reading."""
    n_threads = tallymeans.get_config()["n_threads"]
    parts = np.ones((n_threads, 4 * 10**8 // n_threads), np.uint8)
    with ThreadPoolExecutor(n_threads) as pool:
        return parts.nbytes / _least_time(lambda: list(pool.map(np.max, parts)))


@functools.cache
def peak(dtype):
    """Operations a second, in the BLAS's product of large matrices."""
    first, second = np.ones((2, 2000, 2000), dtype)
    return 2 * 2000**3 / _least_time(lambda: first @ second)


def describe():
    rates = ", ".join(f"{peak(dtype) / 1e9:.0f} GFLOP/s in {dtype}" for dtype in ("f4", "f8"))
    return f"This machine reads {bandwidth() / 1e9:.0f} GB/s, and does {rates}."


def reading(n_bytes):
    return n_bytes / bandwidth()


def one_pass(X, operations_a_cell=0, dtype="f8"):
    """Reading X once, or doing so much for each stored cell, whichever is slower."""
    n_bytes = X.data.nbytes + X.indices.nbytes if sparse.issparse(X) else X.nbytes
    return max(reading(n_bytes), X.size * operations_a_cell / peak(dtype))


def lloyd(X, k, n_iter):
    """Iterations that measure every distance, in float32. Bounds and codes can beat this."""
    return (n_iter + 1) * one_pass(X, 2 * k, "f4")


def seeding(X, k):
    """Greedy k-means++, with one pass for each centre."""
    return k * one_pass(X, 2 * (2 + int(np.log(k))), "f4")
