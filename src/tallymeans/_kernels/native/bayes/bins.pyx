"""Fine histograms by class, and the bins that are cut from them. See `shared/bins.py`."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs, log, log1p, pow
from libc.stdint cimport INT64_MAX, int32_t, int64_t, uint8_t, uint64_t
from libc.string cimport memset
from read.arrays cimport doubles, ints, longs, pointer, scratch

import numpy as np

from tallymeans._kernels.shared.bins import TIE

cnp.import_array()

# The cells in use, in the order of their arrival, and a hash table of their numbers plus one.
ctypedef struct Histogram:
    int64_t *cells
    double *weights
    int32_t *slots
    Py_ssize_t n_cells, k
    int shift, slot_bits

# The classes on one side of a cut.
ctypedef struct Side:
    double weight, information, n_classes


def count_cells(values, labels, weights, Py_ssize_t k, int shift, Py_ssize_t most):
    """Reads values, labels and weights (n,). NaN, and a row of no weight, are skipped.

    Returns the least shift from `shift` up that leaves `most` cells or fewer, those cells (m,) in
    order, and their weights (m, k).
    """
    cdef list owner = []
    cdef Py_ssize_t i, place, n = len(values)
    cdef const double *value = doubles(values, n)
    cdef const int64_t *bits = <const int64_t *>value
    cdef const int32_t *label = ints(labels, n)
    cdef const double *weight = doubles(weights, n)
    cdef Py_ssize_t room = min(n, most) + 1
    cells, table = np.empty(room, np.int64), np.zeros((room, k))
    cdef int slot_bits = int(4 * room).bit_length()
    cdef Histogram found = Histogram(
        longs(cells, room),
        doubles(table, room * k),
        <int32_t *>scratch(owner, sizeof(int32_t) << slot_bits),
        0, k, shift, slot_bits,
    )
    cdef int64_t cell
    with nogil:
        for i in range(n):
            if value[i] != value[i] or (weight != NULL and weight[i] == 0):
                continue
            cell = -((bits[i] & INT64_MAX if bits[i] < 0 else -bits[i]) >> found.shift)
            place = place_of(&found, cell)
            found.weights[place * k + label[i]] += 1 if weight == NULL else weight[i]
            while found.n_cells > most:
                coarsen(&found)
    order = cells[:found.n_cells].argsort()
    return found.shift, cells[order], table[order]


cdef inline Py_ssize_t place_of(Histogram *h, int64_t cell) noexcept nogil:
    """A new cell takes the next place."""
    cdef uint64_t slot = (<uint64_t>cell * 0x9E3779B97F4A7C15ULL) >> (64 - h.slot_bits)
    while h.slots[slot] and h.cells[h.slots[slot] - 1] != cell:
        slot = (slot + 1) & ((1ULL << h.slot_bits) - 1)
    if not h.slots[slot]:
        h.cells[h.n_cells] = cell
        h.n_cells += 1
        h.slots[slot] = h.n_cells
    return h.slots[slot] - 1


cdef void coarsen(Histogram *h) noexcept nogil:
    """Cells join in pairs. Each moves to its own place or an earlier one, which is then free."""
    cdef Py_ssize_t old, new, label, n_old = h.n_cells
    memset(h.slots, 0, sizeof(int32_t) << h.slot_bits)
    h.n_cells, h.shift = 0, h.shift + 1
    for old in range(n_old):
        new = place_of(h, -(-h.cells[old] >> 1))
        if new != old:
            for label in range(h.k):
                h.weights[new * h.k + label] += h.weights[old * h.k + label]
                h.weights[old * h.k + label] = 0


def mdl_cuts(weights, is_start):
    """Reads weights (k, m), of cells in order that all have some. Sets is_start (m,) for each bin.

    A cut stays if it shortens the labels' description, itself included (Fayyad and Irani, 1993).
    """
    cdef list owner = []
    cdef Py_ssize_t k = weights.shape[0], m = weights.shape[1], first = 0, stop, cut
    cdef const double *table = doubles(weights, k * m)
    cdef uint8_t *starts = <uint8_t *>pointer(is_start, cnp.NPY_BOOL, m)
    cdef Side *left = <Side *>scratch(owner, m * sizeof(Side))
    cdef Side *right = <Side *>scratch(owner, m * sizeof(Side))
    cdef double *running = <double *>scratch(owner, 2 * k * sizeof(double))
    cdef double tie = TIE
    with nogil:
        # After a cut, `left` still holds for the left part, so only `right` is summed again.
        while first < m:
            starts[first], stop = True, first + 1
            while stop < m and not starts[stop]:
                stop += 1
            accumulate(table, k, m, first, stop, 1, left, running)
            while True:
                accumulate(table, k, m, stop - 1, first - 1, -1, right, running)
                cut = best_cut(left, right, first, stop, tie)
                if cut == first:
                    break
                starts[cut], stop = True, cut
            first = stop


cdef void accumulate(
    const double *table, Py_ssize_t k, Py_ssize_t m,
    Py_ssize_t first, Py_ssize_t stop, Py_ssize_t step, Side *sides, double *running,
) noexcept nogil:
    """sides[i] becomes the cells from `first` to i. Information is entropy times weight."""
    cdef double *terms = running + k
    cdef Side side = Side(0, 0, 0)
    cdef double total_of_terms
    cdef Py_ssize_t label, i = first
    memset(running, 0, 2 * k * sizeof(double))
    while i != stop:
        side.weight = total_of_terms = 0
        for label in range(k):
            if table[label * m + i]:
                side.n_classes += running[label] == 0
                running[label] += table[label * m + i]
                terms[label] = running[label] * log(running[label])
            side.weight += running[label]
            total_of_terms += terms[label]
        side.information = side.weight * log(side.weight) - total_of_terms
        sides[i] = side
        i += step


cdef Py_ssize_t best_cut(
    const Side *left, const Side *right, Py_ssize_t first, Py_ssize_t stop, double tie
) noexcept nogil:
    """The first cell after it, or `first` if no cut pays."""
    cdef Side whole = left[stop - 1]
    if stop - first < 2 or whole.weight <= 1 or whole.n_classes < 2:
        return first
    cdef Py_ssize_t cut
    cdef double least = INFINITY
    for cut in range(first + 1, stop):
        least = min(least, left[cut - 1].information + right[cut].information)
    for cut in range(first + 1, stop):
        if left[cut - 1].information + right[cut].information <= least + tie * fabs(least):
            break
    cdef double gain = whole.information - (left[cut - 1].information + right[cut].information)
    cdef double price = log(whole.weight - 1)
    price += whole.n_classes * log(3.0) + log1p(-2 * pow(3.0, -whole.n_classes))
    price -= table_cost(whole) - table_cost(left[cut - 1]) - table_cost(right[cut])
    return cut if gain > price else first


cdef inline double table_cost(Side side) noexcept nogil:
    return side.n_classes * side.information / side.weight


def find_bins(values, cuts, out):
    """Reads values (n,) and cuts in order. Writes out (n,) int32: bins from 1, or 0 for NaN."""
    cdef list owner = []
    cdef Py_ssize_t i, step, first, n = len(values), n_cuts = len(cuts)
    cdef const double *value = doubles(values, n)
    cdef const double *given = doubles(cuts, n_cuts)
    cdef int32_t *bins = ints(out, n)
    cdef Py_ssize_t size = 1 << int(n_cuts).bit_length()
    cdef double *ends = <double *>scratch(owner, size * sizeof(double))
    with nogil:
        for i in range(size):
            ends[i] = given[i] if i < n_cuts else INFINITY
        # Many searches take each step together, so that none waits for its own last one.
        for first from 0 <= first < n by 64:
            memset(bins + first, 0, min(64, n - first) * sizeof(int32_t))
            step = size >> 1
            while step:
                for i in range(first, min(first + 64, n)):
                    bins[i] += step * (ends[bins[i] + step - 1] < value[i])
                step >>= 1
            for i in range(first, min(first + 64, n)):
                bins[i] += value[i] == value[i]
