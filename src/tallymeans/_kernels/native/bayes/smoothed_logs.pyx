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
    HELD = 12  # smoothings, whose sums are made in one pass
    LEAD = 8  # how many cells ahead to prefetch

ctypedef struct Job:
    const int64_t *starts
    const int64_t *columns
    const double *weights
    const double *taken
    const double *counts
    const double *added
    Py_ssize_t n_cells, k, counts_step, added_step


def add_logs(cells, counts, added, out):
    """Reads WeightedCells, counts (d or 1, k) and added (d or 1, s). Updates out (s, n, k)."""
    cdef Py_ssize_t n_smoothings, n_rows, k, n_cells = len(cells.columns)
    n_smoothings, n_rows, k = out.shape
    cdef Job job = Job(
        longs(cells.starts, n_rows + 1), longs(cells.columns, n_cells),
        doubles(cells.weights, n_cells), doubles(cells.taken, n_cells),
        doubles(counts, len(counts) * k), doubles(added, len(added) * n_smoothings),
        n_cells, k, k * (len(counts) > 1), n_smoothings * (len(added) > 1),
    )
    cdef const int32_t *labels = ints(cells.labels, n_rows)
    cdef double *sums = doubles(out, n_smoothings * n_rows * k)
    cdef bint is_own_taken = cells.is_own_taken
    cdef double shares[F64_LANES]
    cdef Py_ssize_t row, label, lane, first
    with nogil:
        for row in range(n_rows):
            for label from 0 <= label < k by F64_LANES:
                for lane in range(F64_LANES):
                    shares[lane] = (label + lane == labels[row]) == is_own_taken
                for first from 0 <= first < n_smoothings by HELD:
                    add_row(
                        &job, row, label, f64_load(shares), first,
                        min(<Py_ssize_t>HELD, n_smoothings - first),
                        sums + (first * n_rows + row) * k + label, n_rows * k,
                    )


cdef inline void add_row(
    const Job *given, Py_ssize_t row, Py_ssize_t label, f64s shares, Py_ssize_t first,
    Py_ssize_t n_held, double *out, Py_ssize_t out_step,
) noexcept nogil:
    """For a vector of classes from `label` on, and the smoothings from `first` on."""
    cdef Job job = given[0]
    cdef f64s sums[HELD]
    cdef f64s products[HELD]
    cdef i64s exponents[HELD]
    cdef f64s count, left
    cdef const double *counts = job.counts + label
    cdef const double *added
    cdef double weight
    cdef Py_ssize_t cell, s, n_factors = 0, n_labels = job.k - label
    for s in range(n_held):
        sums[s], products[s] = f64_broadcast(0), f64_broadcast(1)
        exponents[s] = f64_exponent(sums[s])
    for cell in range(job.starts[row], job.starts[row + 1]):
        weight = job.weights[cell]
        if weight == 0:
            continue
        prefetch(counts + job.columns[min(cell + LEAD, job.n_cells - 1)] * job.counts_step)
        count = f64_load_up_to(counts + job.columns[cell] * job.counts_step, n_labels)
        left = count - shares * f64_broadcast(job.taken[cell])
        left = f64_select(f64_less(count * f64_broadcast(used_up), left), left, f64_broadcast(0))
        added = job.added + job.columns[cell] * job.added_step + first
        if weight != 1:
            for s in range(n_held):
                sums[s] = f64_fma(
                    f64_broadcast(weight), log(left + f64_broadcast(added[s])), sums[s]
                )
            continue
        n_factors += 1
        for s in range(n_held):
            count = products[s] * (left + f64_broadcast(added[s]))
            products[s], exponents[s] = f64_mantissa(count), exponents[s] + f64_exponent(count)
    for s in range(n_held):
        count = f64_from_whole(exponents[s]) - f64_broadcast(1023.0 * n_factors)
        count = sums[s] + f64_fma(count, f64_broadcast(M_LN2), log(products[s]))
        f64_store_up_to(out, f64_load_up_to(out, n_labels) + count, n_labels)
        out += out_step


cdef inline f64s log(f64s x) noexcept nogil:
    """Of a normal number, as n log 2 + 2 atanh((m - 1) / (m + 1)), with m within root 2 of 1."""
    cdef i64s exponent = f64_exponent(x * f64_broadcast(M_SQRT2))
    cdef f64s one = f64_broadcast(1), m = f64_scaled_down(x, exponent)
    cdef f64s t = (m - one) / (m + one), series = f64_broadcast(2.0 / 19)
    cdef int power
    for power in range(17, 0, -2):
        series = f64_fma(series, t * t, f64_broadcast(2.0 / power))
    return f64_fma(f64_from_whole(exponent) - f64_broadcast(1023), f64_broadcast(M_LN2), t * series)
