# Sums of terms over a row's listed cells. Outputs lie across the lanes.

from read.sparse cimport Cells
from simd cimport *
from terms cimport DECIDING_DISTANCE, ENTRY, Tables, Term, add_term, needs_b, needs_c

cdef enum:
    OUTPUT_VECTORS = 4
    MOST_VECTORS = 8


cdef inline f64s load_entries(const double *entries, bint last, Py_ssize_t left) noexcept nogil:
    return f64_load_up_to(entries, left) if last else f64_load(entries)


cdef inline void add_outputs(
    Term term, int n_vectors, Cells cells, Tables tables, Py_ssize_t output,
    const double *starts, double *sums,
) noexcept nogil:
    cdef f64s totals[MOST_VECTORS]
    cdef f64s a, x = f64_broadcast(0), b = f64_broadcast(0), c = f64_broadcast(0)
    cdef Py_ssize_t i, entry, left = tables.n_outputs - output - (n_vectors - 1) * F64_LANES
    cdef int v, last = n_vectors - 1
    for v in range(n_vectors):
        totals[v] = load_entries(starts + output + v * F64_LANES, v == last, left)
    for i in range(cells.count):
        if term != ENTRY:
            x = f64_broadcast(cells.values[i])
        elif cells.columns[i] < 0:
            continue
        for v in range(n_vectors):
            entry = cells.columns[i] * tables.n_outputs + output + v * F64_LANES
            a = load_entries(tables.a + entry, v == last, left)
            if needs_b(term):
                b = load_entries(tables.b + entry, v == last, left)
            if needs_c(term):
                c = load_entries(tables.c + entry, v == last, left)
            totals[v] = add_term(term, totals[v], x, a, b, c)
    for v in range(last):
        f64_store(sums + output + v * F64_LANES, totals[v])
    f64_store_up_to(sums + output + last * F64_LANES, totals[last], left)


cdef inline void add_cells(
    Term term, Cells cells, Tables tables, const double *starts, double *sums
) noexcept nogil:
    """Set sums to starts plus the cells' terms. The two may be the same array.

    ENTRY reads no values, and passes over a column of -1.
    """
    cdef Py_ssize_t output, left, first = 0
    # An unfused term takes longer to add, so more sums must be under way.
    while term == DECIDING_DISTANCE and tables.n_outputs - first >= MOST_VECTORS * F64_LANES:
        add_outputs(term, MOST_VECTORS, cells, tables, first, starts, sums)
        first += MOST_VECTORS * F64_LANES
    for output from first <= output < tables.n_outputs by OUTPUT_VECTORS * F64_LANES:
        left = tables.n_outputs - output
        if left > 3 * F64_LANES:
            add_outputs(term, 4, cells, tables, output, starts, sums)
        elif left > 2 * F64_LANES:
            add_outputs(term, 3, cells, tables, output, starts, sums)
        elif left > F64_LANES:
            add_outputs(term, 2, cells, tables, output, starts, sums)
        else:
            add_outputs(term, 1, cells, tables, output, starts, sums)
