"""From joint log-likelihoods to classes and probabilities."""

cimport numpy as cnp
from bayes.exp cimport exp_of_negative
from libc.math cimport INFINITY, log
from libc.stdint cimport int32_t, int64_t
from libc.string cimport memcpy
from read.arrays cimport doubles, ints, scratch
from simd cimport *

cnp.import_array()

cdef enum:
    BATCH = 1024  # scores exponentiated at a time
    FEW_CLASSES = 256  # with more, a row fills the vectors by itself


def best_classes(scores, log_prior, out):
    """Reads scores (n, k) and log_prior (k,). Writes out (n,) int32."""
    cdef Py_ssize_t row, n_rows = len(out), k = len(log_prior)
    cdef const double *table = doubles(scores, n_rows * k)
    cdef int32_t *best = ints(out, n_rows)
    cdef int32_t likeliest = first_largest(doubles(log_prior, k), k)
    # Whole vectors are read, so the last rows go one by one.
    cdef Py_ssize_t n_together = 0
    if k <= FEW_CLASSES:
        n_together = max(0, n_rows - F64_LANES) // F64_LANES * F64_LANES
    cdef bint valid
    with nogil:
        valid = are_numbers(table, n_rows * k)
        for row from 0 <= row < n_together by F64_LANES:
            i32_store_whole(best + row, first_largest_of_rows(table + row * k, k, likeliest))
        for row in range(n_together, n_rows):
            best[row] = first_largest(table + row * k, k)
            if table[row * k + best[row]] == -INFINITY:
                best[row] = likeliest
    return valid


cdef bint are_numbers(const double *values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef int64_t n_nans = 0
    for i in range(n):
        n_nans += values[i] != values[i]
    return n_nans == 0


cdef inline f64s first_largest_of_rows(
    const double *rows, Py_ssize_t k, int32_t likeliest
) noexcept nogil:
    cdef f64s vectors[F64_LANES]
    cdef f64s largest = f64_broadcast(-INFINITY)
    cdef f64s best = f64_broadcast(likeliest), number = f64_broadcast(0)
    cdef Py_ssize_t first, i
    for first from 0 <= first < k by F64_LANES:
        for i in range(F64_LANES):
            vectors[i] = f64_load(rows + i * k + first)
        f64_transpose(vectors)
        for i in range(F64_LANES):
            if first + i < k:
                best = f64_select(f64_less(largest, vectors[i]), number, best)
                largest, number = f64_max(vectors[i], largest), number + f64_broadcast(1)
    return best


def normalize(scores, log_prior, bint as_logs):
    """Reads log_prior (k,). Overwrites scores (n, k)."""
    cdef list owner = []
    cdef Py_ssize_t k = len(log_prior), n_rows = len(scores), batch = max(1, BATCH // k)
    cdef Py_ssize_t first = 0, row, count, i
    cdef double *table = doubles(scores, n_rows * k)
    cdef const double *prior = doubles(log_prior, k)
    cdef double *odds = <double *>scratch(owner, batch * k * sizeof(double))
    cdef double *diffs
    cdef double total
    cdef bint valid = True
    with nogil:
        while first < n_rows:
            count, diffs = min(batch, n_rows - first), table + first * k
            valid &= are_numbers(diffs, count * k)
            for row in range(count):
                subtract_largest(diffs + row * k, prior, k)
            for i from 0 <= i < count * k by F64_LANES:
                f64_store(odds + i, exp_of_negative(f64_load_up_to(diffs + i, count * k - i)))
            for row in range(count):
                total = total_of(odds + row * k, k)
                if as_logs:
                    total = log(total)
                    for i in range(row * k, row * k + k):
                        diffs[i] -= total
                else:
                    for i in range(row * k, row * k + k):
                        diffs[i] = odds[i] / total
            first += count
    return valid


cdef inline int32_t first_largest(const double *values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t best = 0
    cdef double largest = largest_of(values, n)
    while best < n - 1 and values[best] != largest:
        best += 1
    return best


cdef inline double largest_of(const double *values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double largest = values[0]
    cdef f64s lanes
    if n < F64_LANES:
        for i in range(1, n):
            largest = values[i] if values[i] > largest else largest
        return largest
    lanes = f64_load(values + n - F64_LANES)
    for i in range(n // F64_LANES):
        lanes = f64_max(lanes, f64_load(values + i * F64_LANES))
    return f64_largest(lanes)


cdef inline double total_of(const double *values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef f64s lanes = f64_broadcast(0)
    for i from 0 <= i < n by F64_LANES:
        lanes = lanes + f64_load_up_to(values + i, n - i)
    return f64_sum(lanes)


cdef inline void subtract_largest(double *scores, const double *prior, Py_ssize_t k) noexcept nogil:
    cdef Py_ssize_t i
    cdef double largest = largest_of(scores, k)
    if largest == -INFINITY:
        memcpy(scores, prior, k * sizeof(double))
        largest = largest_of(scores, k)
    for i in range(k):
        # The test lets infinite scores share the certainty, where a difference would be NaN.
        scores[i] = 0.0 if scores[i] == largest else scores[i] - largest
