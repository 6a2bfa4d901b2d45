"""Hartigan's rule on shortlists: a row moves if that lowers the error, centres' moves counted.

With a squared distance D from a centre, and a share s of that cluster's mass, a row adds
D / (1 + s) to its error by joining, for each of its weight. By leaving it saves the same with -s.
Under the cosine the error is 2 (weight - |sum|), and |sum + w x|^2 = mass^2 ((1 + s)^2 - s D) gives
2 D / (1 + s + sqrt((1 + s)^2 - s D)).
"""

cimport numpy as cnp
from kmeans.search.quantized cimport SHORTLIST, Quantized, Size, open_quantized, prefetch_cells
from libc.math cimport INFINITY
from libc.stdint cimport int16_t, int32_t
from read.arrays cimport doubles, floats, ints
from simd cimport *

cnp.import_array()

cdef extern from *:
    """
    #define ABSENT 0x1p120f      /* the squared norm of a centre that is not there */
    #define LEAST_MASS 0x1p-80f  /* so that no share is 0 / 0 */
    #define LEAST_REST 0x1p-20f  /* a row that would leave less of its cluster behind stays */
    """
    const float ABSENT, LEAST_MASS, LEAST_REST

# A row in each lane, and what is known of the centre at each rank of its shortlist.
ctypedef struct Tile:
    i32s dots[SHORTLIST][F32_LANES]  # still spread across a vector each
    float units[SHORTLIST][F32_LANES]
    float sq_norms[SHORTLIST][F32_LANES]
    float masses[SHORTLIST][F32_LANES]
    float row_units[F32_LANES]
    float row_sq_norms[F32_LANES]
    float row_weights[F32_LANES]

ctypedef struct Verdicts:
    float sq_distances[SHORTLIST][F32_LANES]
    int32_t best[F32_LANES]
    int32_t second[F32_LANES]
    float leads[F32_LANES]  # of the best over the second, in the roots of their costs


def judge(quantized, members, clusters, chosen, float leeway):
    """Reads the chosen (m,) rows and the clusters. Writes the members' verdicts on those rows."""
    cdef Quantized rows = open_quantized(quantized), centres = open_quantized(clusters.centres)
    cdef Py_ssize_t first, lane, row, n = len(members.labels), m = len(chosen)
    cdef const int32_t *listed = ints(chosen, m)
    cdef const int32_t *shortlists = ints(members.shortlists, n * SHORTLIST)
    cdef const double *weights = doubles(members.weights, n)
    cdef const double *masses = doubles(clusters.masses, centres.n)
    cdef const float *travelled = floats(clusters.travelled, centres.n)
    cdef int32_t *targets = ints(members.targets, n)
    cdef int32_t *rivals = ints(members.rivals, n)
    cdef float *sq_distances = floats(members.sq_distances, n)
    cdef float *due_at = floats(members.due_at, n)
    cdef bint spherical = clusters.origin is not None
    cdef int32_t target, rival
    cdef Tile tile
    cdef Verdicts verdicts
    with nogil:
        for first from 0 <= first < m by F32_LANES:
            for lane in range(F32_LANES):
                row = listed[min(first + lane + 4, m - 1)]
                prefetch_cells(rows, row)
                prefetch(shortlists + row * SHORTLIST)
                row = listed[min(first + lane, m - 1)]
                tile.row_weights[lane] = 1 if weights == NULL else <float>weights[row]
                measure(rows, row, centres, masses, shortlists + row * SHORTLIST, &tile, lane)
            choose(&tile, spherical, &verdicts)
            for lane in range(min(m - first, <Py_ssize_t>F32_LANES)):
                row = listed[first + lane]
                target = shortlists[row * SHORTLIST + verdicts.best[lane]]
                rival = shortlists[row * SHORTLIST + verdicts.second[lane]]
                targets[row], rivals[row] = target, target if rival < 0 else rival
                sq_distances[row] = verdicts.sq_distances[verdicts.best[lane]][lane]
                due_at[row] = (
                    travelled[target] + travelled[rivals[row]] + leeway * verdicts.leads[lane]
                )


cdef inline void measure(
    Quantized rows, Py_ssize_t row, Quantized centres, const double *masses,
    const int32_t *shortlist, Tile *tile, Py_ssize_t lane,
) noexcept nogil:
    cdef const int16_t *cells = rows.cells + row * rows.width
    cdef const int16_t *listed[SHORTLIST]
    cdef i32s sums[SHORTLIST]
    cdef i32s pairs
    cdef Py_ssize_t j, rank, centre
    cdef Size size = rows.sizes[row]
    tile.row_units[lane], tile.row_sq_norms[lane] = size.unit, size.sq_norm
    for rank in range(SHORTLIST):
        centre, sums[rank] = max(shortlist[rank], 0), i32_broadcast(0)
        listed[rank], size = centres.cells + centre * centres.width, centres.sizes[centre]
        tile.units[rank][lane], tile.sq_norms[rank][lane] = size.unit, size.sq_norm
        tile.masses[rank][lane] = <float>masses[centre]
        if shortlist[rank] < 0:
            tile.sq_norms[rank][lane], tile.masses[rank][lane] = ABSENT, INFINITY
    for j from 0 <= j < centres.width by 2 * F32_LANES:
        pairs = i32_load(<const int32_t *>(cells + j))
        for rank in range(SHORTLIST):
            sums[rank] = sums[rank] + pairs_dot(
                pairs, i32_load(<const int32_t *>(listed[rank] + j))
            )
    for rank in range(SHORTLIST):
        tile.dots[rank][lane] = sums[rank]


cdef inline void choose(Tile *tile, bint spherical, Verdicts *verdicts) noexcept nogil:
    """Costs are tagged with their ranks, so a row's own cluster, which is first, wins a tie."""
    cdef f32s zero = f32_broadcast(0), least_rest = f32_broadcast(LEAST_REST)
    cdef f32s best = f32_broadcast(INFINITY), second = best
    cdef f32s sq_distance, share, after, cost
    cdef int rank
    for rank in range(SHORTLIST):
        sq_distance = f32_abs(
            (f32_load(tile.row_sq_norms) + f32_load(tile.sq_norms[rank]))
            - f32_from_i32(i32_sums(tile.dots[rank]))
            * (f32_broadcast(2) * f32_load(tile.row_units)) * f32_load(tile.units[rank])
        )
        f32_store(verdicts.sq_distances[rank], sq_distance)
        share = f32_load(tile.row_weights) / f32_max(
            f32_load(tile.masses[rank]), f32_broadcast(LEAST_MASS)
        )
        share = share if rank else -share
        after = f32_broadcast(1) + share
        if spherical:
            after = f32_broadcast(0.5) * (
                after + f32_sqrt(f32_max(after * after - share * sq_distance, zero))
            )
        cost = sq_distance / f32_max(after, least_rest)
        if rank == 0:
            cost = f32_where_above(after, least_rest, cost)
        cost = f32_tag(cost, SHORTLIST - 1, i32_broadcast(rank))
        best, second = f32_min(best, cost), f32_min(second, f32_max(best, cost))
    i32_store(verdicts.best, f32_bits(best, SHORTLIST - 1))
    i32_store(verdicts.second, f32_bits(second, SHORTLIST - 1))
    f32_store(verdicts.leads, f32_sqrt(second) - f32_sqrt(best))


def list_due(members, travelled, due):
    """Reads the members (n,) and travelled (k,). Writes the first of due (n,)."""
    cdef Py_ssize_t row, n = len(due), n_due = 0
    cdef const int32_t *labels = ints(members.labels, n)
    cdef const int32_t *rivals = ints(members.rivals, n)
    cdef const float *due_at = floats(members.due_at, n)
    cdef const float *moved = floats(travelled, 0)
    cdef int32_t *listed = ints(due, n)
    with nogil:
        for row in range(n):
            listed[n_due] = row
            n_due += moved[labels[row]] + moved[rivals[row]] > due_at[row]
    return n_due
