"""Whole rounds of greedy k-means++ in one call, for few dense rows."""

cimport numpy as cnp
from libc.math cimport INFINITY, nextafter
from libc.stdint cimport int64_t
from libc.string cimport memcpy
from read.arrays cimport doubles, longs, scratch
from read.dense cimport Dense, RowReader, open_dense, open_reader, read_row
from simd cimport *
from terms cimport DISTANCE, Tables
from terms.tiles cimport TILE_ROWS, Tile, open_tile, sum_rows

from tallymeans._kernels.shared.seeding import TRIAL_TIE

cnp.import_array()


def choose_centres(source, weights, closest, fractions, chosen):
    """Reads source (n, d), weights (n,) or None, and fractions (rounds, trials).

    Lowers closest (n,), and writes chosen (rounds,) int64.
    """
    cdef list owner = []
    cdef Dense block
    cdef RowReader reader
    cdef Tile tile
    open_dense(&block, source, owner)
    open_reader(&reader, &block, owner)
    cdef Py_ssize_t n = block.n_rows, d = block.n_columns, step = round_up(n, TILE_ROWS)
    cdef Py_ssize_t n_rounds = len(fractions)
    cdef Py_ssize_t n_trials = fractions.shape[1], n_done = 0, t, j, winner
    cdef const double *weight = doubles(weights, n)
    cdef const double *share = doubles(fractions, n_rounds * n_trials)
    cdef double *nearest = doubles(closest, n)
    cdef int64_t *winners = longs(chosen, n_rounds)
    cdef double *tried = <double *>scratch(owner, (n_trials * (step + d + 2) + n) * 8)
    cdef double *table = tried + n_trials * step
    cdef double *totals = table + n_trials * d
    cdef int64_t *candidates = <int64_t *>totals + n_trials
    cdef double *running = totals + 2 * n_trials
    cdef const double *row
    cdef double least, tie = TRIAL_TIE
    open_tile(&tile, &block, n_trials, owner)
    with nogil:
        while n_done < n_rounds and accumulate(nearest, weight, n, running) > 0:
            for t in range(n_trials):
                candidates[t] = first_past(running, n, share[n_done * n_trials + t])
                row = read_row(&reader, candidates[t])
                for j in range(d):
                    table[j * n_trials + t] = row[j]
            for j from 0 <= j < n by TILE_ROWS:
                sum_rows(DISTANCE, &tile, Tables(table, NULL, NULL, n_trials), &block, j)
                for t in range(n_trials):
                    memcpy(tried + t * step + j, tile.sums + t * TILE_ROWS, TILE_ROWS * 8)
            least, winner = INFINITY, 0
            for t in range(n_trials):
                totals[t] = lower_and_add(tried + t * step, nearest, weight, n)
                least = min(least, totals[t])
            while winner < n_trials - 1 and totals[winner] > least * (1 + tie):
                winner += 1
            memcpy(nearest, tried + winner * step, n * 8)
            winners[n_done], n_done = candidates[winner], n_done + 1
    return n_done


cdef inline double accumulate(
    const double *sq_distances, const double *weights, Py_ssize_t n, double *running
) noexcept nogil:
    cdef Py_ssize_t i
    cdef double total = 0
    for i in range(n):
        total += sq_distances[i] if weights == NULL else sq_distances[i] * weights[i]
        running[i] = total
    return total


cdef inline Py_ssize_t first_past(const double *running, Py_ssize_t n, double share) noexcept nogil:
    cdef double goal = min(share * running[n - 1], nextafter(running[n - 1], 0))
    cdef Py_ssize_t half, first = 0
    while n > 1:
        half = n // 2
        first, n = first + half * (running[first + half - 1] <= goal), n - half
    return first


cdef inline double lower_and_add(
    double *sq_distances, const double *closest, const double *weights, Py_ssize_t n
) noexcept nogil:
    cdef f64s sq_distance, total = f64_broadcast(0)
    cdef Py_ssize_t i
    for i from 0 <= i < n by F64_LANES:
        # Lanes past the last row load as zero, so they add nothing.
        sq_distance = f64_min(f64_load(sq_distances + i), f64_load_up_to(closest + i, n - i))
        f64_store(sq_distances + i, sq_distance)
        total = total + (
            sq_distance if weights == NULL else sq_distance * f64_load_up_to(weights + i, n - i)
        )
    return f64_sum(total)
