# The distance that decides every label: (x - c)^2 added in float64, column by column, unfused.

from simd cimport *


cdef inline f64s deciding_distances(
    const double **rows, const double **centres, Py_ssize_t n_columns
) noexcept nogil:
    """Lane i measures rows[i] against centres[i]. Transposed, it adds their columns in order."""
    cdef f64s diffs[F64_LANES]
    cdef f64s total = f64_broadcast(0)
    cdef Py_ssize_t i, j
    for j from 0 <= j < n_columns by F64_LANES:
        for i in range(F64_LANES):
            diffs[i] = (
                f64_load_up_to(rows[i] + j, n_columns - j)
                - f64_load_up_to(centres[i] + j, n_columns - j)
            )
        f64_transpose(diffs)
        for i in range(F64_LANES):
            total = total + diffs[i] * diffs[i]
    return total


cdef inline double sq_distance_of(const double *a, const double *b, Py_ssize_t d) noexcept nogil:
    """Much quicker for one pair, but added in any order: within d epsilons of the deciding one."""
    cdef f64s diff, even = f64_broadcast(0), odd = f64_broadcast(0)
    cdef Py_ssize_t j, whole = d - d % (2 * F64_LANES)
    for j from 0 <= j < whole by 2 * F64_LANES:
        diff = f64_load(a + j) - f64_load(b + j)
        even = f64_fma(diff, diff, even)
        diff = f64_load(a + j + F64_LANES) - f64_load(b + j + F64_LANES)
        odd = f64_fma(diff, diff, odd)
    for j from whole <= j < d by F64_LANES:
        diff = f64_load_up_to(a + j, d - j) - f64_load_up_to(b + j, d - j)
        even = f64_fma(diff, diff, even)
    return f64_sum(even + odd)
