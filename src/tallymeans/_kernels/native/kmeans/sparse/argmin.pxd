# Telling the nearest centre from products whose errors are known, or that they cannot tell it.
#
# A row's score for a centre is |c|^2 - 2 x.c, which is its squared distance less |x|^2. Over m
# cells, float64 gets it to within about m 2^-53 (|x|^2 + |c|^2), and the deciding distance to
# within twice that. The margin, (m + 16) 2^-50, covers both. A centre is clearly nearest if no
# other's score at its lowest reaches that centre's at its highest.

from libc.math cimport INFINITY
from simd cimport *

ctypedef struct Norms:
    const double *values  # [centre], padded with infinity to `width`
    Py_ssize_t width  # whole vectors
    double margin  # the share of the squared norms that float64's rounding can reach


cdef inline Norms padded_norms(double *norms, Py_ssize_t k, Py_ssize_t most_cells) noexcept nogil:
    cdef Py_ssize_t centre
    for centre in range(k, round_up(k, F64_LANES)):
        norms[centre] = INFINITY
    return Norms(norms, round_up(k, F64_LANES), (most_cells + 16) * 2.0 ** -50)


cdef inline f64s scores_off_by(
    int side, Norms centre_norms, Py_ssize_t first, const double *products, const double *errors
) noexcept nogil:
    """The highest (side 1) or lowest (side -1) that a vector of scores may be."""
    cdef f64s product = f64_load(products + first)
    if errors != NULL:
        product = product - f64_broadcast(side) * f64_load(errors + first)
    return f64_fma(
        f64_load(centre_norms.values + first), f64_broadcast(1 + side * centre_norms.margin),
        product * f64_broadcast(-2),
    )


cdef inline f64s ceilings(
    Norms centre_norms, const double *products, const double *errors
) noexcept nogil:
    """The least of the lanes is the most that the row's best score may be."""
    cdef f64s least = f64_broadcast(INFINITY)
    cdef Py_ssize_t first
    for first from 0 <= first < centre_norms.width by F64_LANES:
        least = f64_min(least, scores_off_by(1, centre_norms, first, products, errors))
    return least


cdef inline Py_ssize_t only_one_under(
    double ceiling, Norms centre_norms, double row_norm, const double *products,
    const double *errors,
) noexcept nogil:
    """The one centre whose score may be as low as the ceiling, or -1."""
    cdef double reach = ceiling + 2 * centre_norms.margin * row_norm + 2.0 ** -1000
    cdef Py_ssize_t first, best = 0, n_rivals = 0
    cdef int rivals, all_lanes = (1 << F64_LANES) - 1
    for first from 0 <= first < centre_norms.width by F64_LANES:
        rivals = all_lanes ^ f64_below(
            f64_broadcast(reach), scores_off_by(-1, centre_norms, first, products, errors)
        )
        n_rivals += count_bits(rivals)
        # The sum of the rivals' numbers, which needs no branch.
        best += first * count_bits(rivals) + lowest_bit(rivals | 1 << F64_LANES) % F64_LANES
    return best if (n_rivals == 1) & (-INFINITY < reach) & (reach < INFINITY) else -1


cdef inline Py_ssize_t clear_argmin(
    Norms centre_norms, double row_norm, const double *products
) noexcept nogil:
    cdef double ceiling = -f64_largest(-ceilings(centre_norms, products, NULL))
    return only_one_under(ceiling, centre_norms, row_norm, products, NULL)


cdef inline void clear_argmins(
    Norms centre_norms, double row_norm, const double *products, const double *errors,
    Py_ssize_t step, Py_ssize_t *winners,
) noexcept nogil:
    """The same for F64_LANES rows, `step` apart, which share the slow moves across lanes.

    `row_norm` is at least each one's squared norm.
    """
    cdef f64s least[F64_LANES]
    cdef double lowest[F64_LANES]
    cdef int i, level
    for i in range(F64_LANES):
        least[i] = ceilings(centre_norms, products + i * step, row_of(errors, i * step))
    for level in range(lowest_bit(F64_LANES)):
        for i in range(F64_LANES // 2 >> level):
            least[i] = f64_min(
                f64_evens_at(level, least[2 * i], least[2 * i + 1]),
                f64_odds_at(level, least[2 * i], least[2 * i + 1]),
            )
    f64_store(lowest, least[0])
    for i in range(F64_LANES):
        winners[i] = only_one_under(
            lowest[i], centre_norms, row_norm, products + i * step, row_of(errors, i * step)
        )


cdef inline const double *row_of(const double *table, Py_ssize_t start) noexcept nogil:
    if table == NULL:
        return NULL
    return table + start
