"""The log loss of weighted terms, and its derivatives. Rows lie across the lanes.

terms (t, k - 1, n) is float32, and n is a multiple of 16. It says how much more each term speaks
for each of a row's rivals than for its own class. Rival j is class j below that, and else j + 1.
"""

cimport numpy as cnp
from bayes.exp cimport exp_of_negative
from libc.math cimport log
from libc.stdint cimport int32_t
from read.arrays cimport doubles, floats, ints, scratch
from simd cimport *

from tallymeans._kernels.shared.weighted import LEAST_PROBABILITY

cnp.import_array()


def log_loss(terms, weights, offsets, labels, row_weights, span, gradient, rivals):
    """Reads terms, weights (t,), finite offsets (k,), labels and row_weights (n,), in the span.

    Adds to gradient (t + k,). Writes the rivals' probabilities (k - 1, n) float32, if it is given.
    """
    cdef list owner = []
    cdef Py_ssize_t n_terms = terms.shape[0], n_rivals = terms.shape[1], n = terms.shape[2]
    cdef Py_ssize_t first = span.start, size = span.stop - first, t, j, i
    if first % 16 or size % 16 or first + size > n:
        raise ValueError("A span of terms must be whole vectors.")
    cdef const float *evidence = floats(terms, n_terms * n_rivals * n) + first
    cdef const double *weight = doubles(weights, n_terms)
    cdef const double *offset = doubles(offsets, n_rivals + 1)
    cdef const int32_t *label = ints(labels, n) + first
    cdef const double *row_weight = doubles(row_weights, n) + first
    cdef double *slopes = doubles(gradient, n_terms + n_rivals + 1)
    cdef float *kept = floats(rivals, n_rivals * n)
    # scores (k - 1, size) become probabilities, and then each one's pull on the gradient.
    cdef double *scores = <double *>scratch(owner, (n_rivals + 2) * size * sizeof(double))
    cdef double *own = scores + n_rivals * size
    cdef double *pulls = own + size
    cdef double loss = 0, least = LEAST_PROBABILITY
    cdef f64s below, above, residual, zero = f64_broadcast(0)
    with nogil:
        for i in range(size):
            own[i] = offset[label[i]]
        for j in range(n_rivals):
            for i from 0 <= i < size by F64_LANES:
                below, above = f64_broadcast(offset[j]), f64_broadcast(offset[j + 1])
                f64_store(
                    scores + j * size + i,
                    f64_select(is_below(j, label + i), below, above) - f64_load(own + i),
                )
            for t in range(n_terms):
                if weight[t]:
                    add_scaled(
                        scores + j * size, evidence + (t * n_rivals + j) * n, weight[t], size
                    )
        normalize(scores, n_rivals, size, own)
        for i in range(size):
            loss -= row_weight[i] * log(own[i] + least)
            pulls[i] = row_weight[i] * own[i] / (own[i] + least)
            slopes[n_terms + label[i]] -= pulls[i] * (1 - own[i])
        for j in range(n_rivals):
            below = above = zero
            for i from 0 <= i < size by F64_LANES:
                if kept != NULL:
                    f64_store_as_f32(kept + j * n + first + i, f64_load(scores + j * size + i))
                residual = f64_load(scores + j * size + i) * f64_load(pulls + i)
                f64_store(scores + j * size + i, residual)
                below = below + f64_select(is_below(j, label + i), residual, zero)
                above = above + f64_select(is_below(j, label + i), zero, residual)
            slopes[n_terms + j] += f64_sum(below)
            slopes[n_terms + j + 1] += f64_sum(above)
            for t in range(n_terms):
                slopes[t] += dot(scores + j * size, evidence + (t * n_rivals + j) * n, size)
    return loss


cdef inline i64s is_below(Py_ssize_t rival, const int32_t *labels) noexcept nogil:
    return f64_less(f64_broadcast(rival), f64_load_i32(labels))


cdef inline void add_scaled(
    double *sums, const float *values, double factor, Py_ssize_t n
) noexcept nogil:
    cdef Py_ssize_t i
    for i from 0 <= i < n by F64_LANES:
        f64_store(
            sums + i, f64_fma(f64_load_f32(values + i), f64_broadcast(factor), f64_load(sums + i))
        )


cdef inline double dot(const double *one, const float *other, Py_ssize_t n) noexcept nogil:
    cdef f64s even = f64_broadcast(0), odd = even
    cdef Py_ssize_t i
    for i from 0 <= i < n by 2 * F64_LANES:
        even = f64_fma(f64_load(one + i), f64_load_f32(other + i), even)
        odd = f64_fma(f64_load(one + i + F64_LANES), f64_load_f32(other + i + F64_LANES), odd)
    return f64_sum(even + odd)


cdef inline void normalize(
    double *scores, Py_ssize_t n_rivals, Py_ssize_t size, double *own
) noexcept nogil:
    """The own class's score is 0. Writes its probability, and the rivals' over their scores."""
    cdef f64s largest, total, odds, own_odds
    cdef Py_ssize_t i, j
    for i from 0 <= i < size by F64_LANES:
        largest = f64_broadcast(0)
        for j in range(n_rivals):
            largest = f64_max(largest, f64_load(scores + j * size + i))
        total = own_odds = exp_of_negative(-largest)
        for j in range(n_rivals):
            odds = exp_of_negative(f64_load(scores + j * size + i) - largest)
            f64_store(scores + j * size + i, odds)
            total = total + odds
        total = f64_broadcast(1) / total
        f64_store(own + i, own_odds * total)
        for j in range(n_rivals):
            f64_store(scores + j * size + i, f64_load(scores + j * size + i) * total)


def derivatives(term, rivals, row_weights):
    """Reads one term and rivals, (k - 1, n) float32, and row_weights (n,).

    Returns the loss's first and second derivatives by that term's weight.
    """
    cdef Py_ssize_t n_rivals = term.shape[0], n = term.shape[1], i, j
    if n % 16:
        raise ValueError("A term must be whole vectors.")
    cdef const float *evidence = floats(term, n_rivals * n)
    cdef const float *probability = floats(rivals, n_rivals * n)
    cdef const double *weight = doubles(row_weights, n)
    cdef f64s value, product, mean, square, slope = f64_broadcast(0), curvature = slope
    with nogil:
        for i from 0 <= i < n by F64_LANES:
            mean = square = f64_broadcast(0)
            for j in range(n_rivals):
                value = f64_load_f32(evidence + j * n + i)
                product = value * f64_load_f32(probability + j * n + i)
                mean, square = mean + product, f64_fma(product, value, square)
            slope = f64_fma(f64_load(weight + i), mean, slope)
            curvature = f64_fma(f64_load(weight + i), square - mean * mean, curvature)
    return f64_sum(slope), max(0.0, f64_sum(curvature))
