"""Sums of the logarithms of smoothed counts, from which each row has been taken off.

Most weights are 1. Those counts are multiplied, with the product's exponent kept apart so that it
cannot overflow, and only the product has its logarithm taken.
"""

cimport numpy as cnp
from libc.math cimport M_LN2, M_SQRT2
from libc.stdint cimport int32_t, int64_t
from read.arrays cimport doubles, ints, longs
from simd cimport *

from tallymeans._kernels.shared.bayes import USED_UP

cnp.import_array()

cdef double used_up = USED_UP

cdef enum:
    HELD = 128  # cells
    CHAINS = 4  # products that are made side by side

# Some of a row's cells, for one vector of classes.
ctypedef struct Held:
    f64s left[HELD]  # the counts, less what is taken
    const double *added[HELD]
    double weights[HELD]
    Py_ssize_t n

ctypedef struct Job:
    const int64_t *starts
    const int64_t *columns
    const double *weights
    const double *taken
    const double *counts
    const double *added
    Py_ssize_t k, counts_step, added_step


def add_logs(cells, counts, added, out):
    """Reads WeightedCells, counts (d or 1, k) and added (d or 1, s). Updates out (s, n, k)."""
    cdef Py_ssize_t n_smoothings, n_rows, k, n_cells = len(cells.columns)
    n_smoothings, n_rows, k = out.shape
    cdef Job job = Job(
        longs(cells.starts, n_rows + 1), longs(cells.columns, n_cells),
        doubles(cells.weights, n_cells), doubles(cells.taken, n_cells),
        doubles(counts, len(counts) * k), doubles(added, len(added) * n_smoothings),
        k, k * (len(counts) > 1), n_smoothings * (len(added) > 1),
    )
    cdef const int32_t *labels = ints(cells.labels, n_rows)
    cdef double *sums = doubles(out, n_smoothings * n_rows * k)
    cdef bint is_own_taken = cells.is_own_taken
    cdef double shares[F64_LANES]
    cdef Py_ssize_t row, label, lane, first, stop
    with nogil:
        for row in range(n_rows):
            for first from job.starts[row] <= first < job.starts[row + 1] by HELD:
                stop = min(first + HELD, job.starts[row + 1])
                prefetch_counts(job, first, stop)
                for label from 0 <= label < k by F64_LANES:
                    for lane in range(F64_LANES):
                        shares[lane] = (label + lane == labels[row]) == is_own_taken
                    if not add_cells(
                        job, first, stop, label, f64_load(shares),
                        n_smoothings, sums + row * k + label, n_rows * k,
                    ):
                        break


cdef inline void prefetch_counts(Job job, Py_ssize_t first, Py_ssize_t stop) noexcept nogil:
    """Of the first classes. Each later line is asked for as the ones before it are read."""
    cdef Py_ssize_t cell, label
    for cell in range(first, stop):
        if job.weights[cell] != 0:
            for label from 0 <= label < min(job.k + 7, <Py_ssize_t>32) by 8:
                prefetch(job.counts + job.columns[cell] * job.counts_step + label)


cdef inline bint add_cells(
    Job job, Py_ssize_t first, Py_ssize_t stop, Py_ssize_t label, f64s shares,
    Py_ssize_t n_smoothings, double *out, Py_ssize_t out_step,
) noexcept nogil:
    """For a vector of classes from `label` on. Returns whether any cell has weight."""
    cdef Held whole, other
    cdef f64s count, left, total
    cdef const double *counts
    cdef Py_ssize_t cell, s, n_whole = 0, n_other = 0, n_labels = job.k - label
    for cell in range(first, stop):
        if job.weights[cell] == 0:
            continue
        counts = job.counts + job.columns[cell] * job.counts_step + label
        if n_labels > 24:
            prefetch(counts + 24)
        count = f64_load_up_to(counts, n_labels)
        left = count - shares * f64_broadcast(job.taken[cell])
        left = f64_select(f64_less(count * f64_broadcast(used_up), left), left, f64_broadcast(0))
        whole.left[n_whole] = other.left[n_other] = left
        whole.added[n_whole] = other.added[n_other] = job.added + job.columns[cell] * job.added_step
        other.weights[n_other] = job.weights[cell]
        n_whole, n_other = n_whole + (job.weights[cell] == 1), n_other + (job.weights[cell] != 1)
    whole.n = n_whole
    for s in range(n_smoothings if n_whole + n_other else 0):
        total = log_of_product(&whole, s)
        for cell in range(n_other):
            left = other.left[cell] + f64_broadcast(other.added[cell][s])
            total = f64_fma(f64_broadcast(other.weights[cell]), log(left), total)
        f64_store_up_to(out, f64_load_up_to(out, n_labels) + total, n_labels)
        out += out_step
    return n_whole + n_other


cdef inline f64s log_of_product(const Held *held, Py_ssize_t s) noexcept nogil:
    cdef f64s products[CHAINS]
    cdef f64s product
    cdef i64s exponents = f64_exponent(f64_broadcast(0))
    cdef Py_ssize_t cell, n_even = held.n - held.n % CHAINS
    cdef int chain
    for chain in range(CHAINS):
        products[chain] = f64_broadcast(1)
    for cell from 0 <= cell < n_even by CHAINS:
        for chain in range(CHAINS):
            product = products[chain] * smoothed(held, cell + chain, s)
            products[chain], exponents = f64_mantissa(product), exponents + f64_exponent(product)
    for cell in range(n_even, held.n):
        product = products[0] * smoothed(held, cell, s)
        products[0], exponents = f64_mantissa(product), exponents + f64_exponent(product)
    for chain in range(1, CHAINS):
        products[0] = products[0] * products[chain]
    product = f64_from_whole(exponents) - f64_broadcast(1023.0 * held.n)
    return f64_fma(product, f64_broadcast(M_LN2), log(products[0]))


cdef inline f64s smoothed(const Held *held, Py_ssize_t cell, Py_ssize_t s) noexcept nogil:
    return held.left[cell] + f64_broadcast(held.added[cell][s])


cdef inline f64s log(f64s x) noexcept nogil:
    """Of a normal number, as n log 2 + 2 atanh((m - 1) / (m + 1)), with m within root 2 of 1."""
    cdef i64s exponent = f64_exponent(x * f64_broadcast(M_SQRT2))
    cdef f64s one = f64_broadcast(1), m = f64_scaled_down(x, exponent)
    cdef f64s t = (m - one) / (m + one), series = f64_broadcast(2.0 / 19)
    cdef int power
    for power in range(17, 0, -2):
        series = f64_fma(series, t * t, f64_broadcast(2.0 / power))
    return f64_fma(f64_from_whole(exponent) - f64_broadcast(1023), f64_broadcast(M_LN2), t * series)
