"""Per-class means and variances in one pass: Welford's update, about each cell's first value."""

cimport numpy as cnp
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int64_t
from read.arrays cimport doubles
from read.labelled cimport Labelled, open_labelled, weight_of
from read.source cimport Source, cells_of, next_owned, open_source
from read.sparse cimport Cells
from simd cimport *

cnp.import_array()

ctypedef struct Moments:
    double *weight
    double *anchor
    double *offset
    double *scatter


def add_moments(block, labelled, class_weights, moments, stored):
    """Reads block (n, d) and labelled.

    Updates class_weights (k,), moments (k, 4, d padded) and, for CSR, stored (k, d).
    """
    cdef list owner = []
    cdef Source source
    cdef Labelled rows
    open_source(&source, block, owner)
    open_labelled(&rows, labelled, source.n_rows)
    cdef Py_ssize_t row, following, i, label, d = source.n_columns, width = moments.shape[2]
    if width < round_up(d, F64_LANES):
        raise ValueError("The moments must be padded to whole vectors.")
    cdef double *totals = doubles(class_weights, rows.stop)
    cdef double *table = doubles(moments, rows.stop * 4 * width)
    cdef double *stored_table = doubles(stored, rows.stop * d)
    cdef Moments of_class
    cdef double weight
    cdef Cells cells
    cdef int64_t bad = 0
    cdef f64s values, largest = f64_broadcast(0)
    with nogil:
        following = next_owned(&source, &rows, -1)
        while following < source.n_rows:
            row, following = following, next_owned(&source, &rows, following)
            label, weight = rows.labels[row], weight_of(&rows, row)
            totals[label] += weight
            of_class.weight = table + label * 4 * width
            of_class.anchor = of_class.weight + width
            of_class.offset = of_class.anchor + width
            of_class.scatter = of_class.offset + width
            cells = cells_of(&source, row)
            if source.sparse:
                for i in range(cells.count):
                    bad |= fabs(cells.values[i]) == INFINITY
                    stored_table[label * d + cells.columns[i]] += weight
                    if weight > 0 and cells.values[i] == cells.values[i]:
                        add_cell(of_class, cells.columns[i], cells.values[i], weight)
            else:
                for i from 0 <= i < d by F64_LANES:
                    values = add_vector(
                        of_class, i, f64_load_up_to(cells.values + i, d - i), weight
                    )
                    largest = f64_max(largest, f64_abs(values))
        bad |= f64_sum(largest * f64_broadcast(0)) != 0
    return not bad


cdef inline void add_cell(Moments m, Py_ssize_t j, double value, double weight) noexcept nogil:
    if m.weight[j] == 0:
        m.anchor[j] = value
    cdef double diff = value - m.anchor[j] - m.offset[j]
    cdef double step = diff * (weight / (m.weight[j] + weight))
    m.offset[j] += step
    m.scatter[j] += step * m.weight[j] * diff
    m.weight[j] += weight


cdef inline f64s add_vector(Moments m, Py_ssize_t j, f64s values, double weight) noexcept nogil:
    """As add_cell, without branches: a missing cell is a zero of no weight. Returns the values."""
    cdef f64s zero = f64_broadcast(0)
    cdef i64s present = f64_equal(values, values)
    cdef f64s added = f64_select(present, f64_broadcast(weight), zero)
    cdef f64s before = f64_load(m.weight + j), offset = f64_load(m.offset + j)
    values = f64_select(present, values, zero)
    cdef f64s anchor = f64_select(f64_equal(before, zero), values, f64_load(m.anchor + j))
    cdef f64s diff = values - anchor - offset
    cdef f64s step = diff * (added / f64_max(before + added, f64_broadcast(5e-324)))
    f64_store(m.weight + j, before + added)
    f64_store(m.anchor + j, anchor)
    f64_store(m.offset + j, offset + step)
    f64_store(m.scatter + j, f64_load(m.scatter + j) + step * before * diff)
    return values
