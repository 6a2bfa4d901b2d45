# What a centre's neighbours say of its rows' lower bounds.
# A row within `upper` of its own centre is at least D - upper from any centre that is D from
# that one. So only the moves of the nearest few centres need loosen its bound.

from kmeans.dense.panels cimport PANEL, Neighbourhood, Panels, exact_lower_bound
from libc.float cimport DBL_MAX
from libc.math cimport INFINITY
from simd cimport *

cdef enum:
    NEIGHBOURS = 8


cdef inline void survey_neighbours(Panels *panels) noexcept nogil:
    """For one group in the centres' own order, after their drift is known."""
    cdef double nearest[NEIGHBOURS + 1][PANEL]
    cdef double drift[PANEL]
    cdef Py_ssize_t panel, slot, centre, j, d = panels.n_columns
    for panel in range(panels.n_panels):
        for slot in range(min(<Py_ssize_t>PANEL, panels.n_centres - panel * PANEL)):
            for j in range(d):
                panels.surveyed[j * PANEL + slot] = panels.centres[(panel * PANEL + slot) * d + j]
        find_nearest_others(panels, panel, nearest)
        find_most_drift(panels, panel, nearest[NEIGHBOURS], drift)
        for slot in range(min(<Py_ssize_t>PANEL, panels.n_centres - panel * PANEL)):
            centre = panel * PANEL + slot
            panels.neighbourhoods[centre] = Neighbourhood(
                panels.drift[centre],
                <float>drift[slot],
                exact_lower_bound(panels, nearest[0][slot]),
                exact_lower_bound(panels, nearest[NEIGHBOURS][slot]),
            )


cdef inline void measure_from_centre(
    const Panels *panels, Py_ssize_t centre, Py_ssize_t panel, double *sq_distances
) noexcept nogil:
    cdef const double *values = panels.centres + centre * panels.n_columns
    cdef f64s diff, total
    cdef Py_ssize_t j, slot
    for slot from 0 <= slot < PANEL by F64_LANES:
        total = f64_broadcast(0)
        for j in range(panels.n_columns):
            diff = f64_broadcast(values[j]) - f64_load(panels.surveyed + j * PANEL + slot)
            total = f64_fma(diff, diff, total)
        f64_store(sq_distances + slot, total)
    if centre // PANEL == panel:
        sq_distances[centre % PANEL] = INFINITY


cdef inline void find_nearest_others(
    const Panels *panels, Py_ssize_t panel, double nearest[][PANEL]
) noexcept nogil:
    """Each slot's smallest squared distances to other centres, in order, and never infinite."""
    cdef double sq_distances[PANEL]
    cdef f64s sq_distance, held
    cdef Py_ssize_t centre, rank, slot
    for rank in range(NEIGHBOURS + 1):
        for slot in range(PANEL):
            nearest[rank][slot] = DBL_MAX
    for centre in range(panels.n_centres):
        measure_from_centre(panels, centre, panel, sq_distances)
        for slot from 0 <= slot < PANEL by F64_LANES:
            sq_distance = f64_load(sq_distances + slot)
            for rank in range(NEIGHBOURS + 1):
                held = f64_load(nearest[rank] + slot)
                f64_store(nearest[rank] + slot, f64_min(held, sq_distance))
                sq_distance = f64_max(held, sq_distance)


cdef inline void find_most_drift(
    const Panels *panels, Py_ssize_t panel, const double *limits, double *drift
) noexcept nogil:
    """The longest move of a centre whose squared distance from each slot is below its limit."""
    cdef double sq_distances[PANEL]
    cdef f64s move
    cdef Py_ssize_t centre, slot
    for slot in range(PANEL):
        drift[slot] = 0
    for centre in range(panels.n_centres):
        measure_from_centre(panels, centre, panel, sq_distances)
        for slot from 0 <= slot < PANEL by F64_LANES:
            move = f64_select(
                f64_less(f64_load(sq_distances + slot), f64_load(limits + slot)),
                f64_broadcast(panels.drift[centre]), f64_broadcast(0),
            )
            f64_store(drift + slot, f64_max(f64_load(drift + slot), move))
