# What a centre's neighbours say of its rows' lower bounds.
# A row within `upper` of its own centre is at least gap - upper from a centre that is `gap` from
# that one. So only the moves of the nearest few centres need loosen its bound.

from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from panels cimport PANEL, Panels, deciding_distances, exact_lower_bound
from simd cimport *

cdef enum:
    NEIGHBOURS = 8


cdef inline void survey_neighbours(Panels *panels) noexcept nogil:
    """For one group in the centres' own order, after their drift is known."""
    cdef double gaps[NEIGHBOURS + 1][PANEL]
    cdef double drift[PANEL]
    cdef Py_ssize_t panel, slot, centre
    for panel in range(panels.n_panels):
        find_least_gaps(panels, panel, gaps)
        find_most_drift(panels, panel, gaps[NEIGHBOURS], drift)
        for slot in range(PANEL):
            centre = panel * PANEL + slot
            panels.nearest_gap[centre] = exact_lower_bound(panels, gaps[0][slot])
            panels.outer_gap[centre] = exact_lower_bound(panels, gaps[NEIGHBOURS][slot])
            panels.near_drift[centre] = <float>drift[slot]


cdef inline void measure_gaps(
    const Panels *panels, Py_ssize_t centre, Py_ssize_t panel, double *squares
) noexcept nogil:
    deciding_distances(panels, panels.centres + centre * panels.n_columns, panel, squares)
    if centre // PANEL == panel:
        squares[centre % PANEL] = INFINITY


cdef inline void find_least_gaps(
    const Panels *panels, Py_ssize_t panel, double gaps[][PANEL]
) noexcept nogil:
    """Each slot's smallest squared distances to other centres, in order, and never infinite."""
    cdef double squares[PANEL]
    cdef f64s square, held
    cdef Py_ssize_t centre, rank, slot
    for rank in range(NEIGHBOURS + 1):
        for slot in range(PANEL):
            gaps[rank][slot] = DBL_MAX
    for centre in range(panels.n_centres):
        measure_gaps(panels, centre, panel, squares)
        for slot from 0 <= slot < PANEL by F64_LANES:
            square = f64_load(squares + slot)
            for rank in range(NEIGHBOURS + 1):
                held = f64_load(gaps[rank] + slot)
                f64_store(gaps[rank] + slot, f64_min(held, square))
                square = f64_max(held, square)


cdef inline void find_most_drift(
    const Panels *panels, Py_ssize_t panel, const double *limits, double *drift
) noexcept nogil:
    """The longest move of a centre whose squared distance from each slot is below its limit."""
    cdef double squares[PANEL]
    cdef f64s move
    cdef Py_ssize_t centre, slot
    for slot in range(PANEL):
        drift[slot] = 0
    for centre in range(panels.n_centres):
        measure_gaps(panels, centre, panel, squares)
        for slot from 0 <= slot < PANEL by F64_LANES:
            move = f64_select(
                f64_less(f64_load(squares + slot), f64_load(limits + slot)),
                f64_all(panels.drift[centre]), f64_all(0),
            )
            f64_store(drift + slot, f64_max(f64_load(drift + slot), move))
