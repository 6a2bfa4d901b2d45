"""Each row's best few centres, by a scan in 8 or 16 bits.

A row keeps only the best score in each of a panel's lanes, tagged with its panel's number, and the
shortlist is the best of those. A good centre is missed if a better one has the same lane.
"""

cimport numpy as cnp
from kmeans.search.quantized cimport SHORTLIST, Quantized, Size, open_quantized
from kmeans.search.scan cimport *
from kmeans.search.short cimport MOST_CENTRE_CELL, MOST_ROW_CELL, shorten
from libc.stdint cimport int8_t, int32_t, uint8_t
from read.arrays cimport doubles, floats, ints, pointer, scratch
from simd cimport *

cnp.import_array()

cdef enum:
    ROUTED_ROWS = 64  # whose scores for all the leaders are held at once


cdef Panels open_panels(object record, Py_ssize_t width) except *:
    cdef Py_ssize_t n_panels, n_steps
    n_panels, n_steps, _ = record.cells.shape
    if n_steps * (2 if record.is_long else 4) > width:
        raise ValueError("The panels are wider than the rows.")
    return Panels(
        n_panels, n_steps, ints(record.centre_in, n_panels * LANES),
        ints(record.cells, n_panels * n_steps * LANES), ints(record.cell_sums, n_panels * LANES),
        floats(record.terms, n_panels * 3 * LANES), 2 ** int(n_panels - 1).bit_length() - 1,
        PAIRS if record.is_long else byte_arithmetic(),
    )


def pack(quantized, masses, is_unpacked, out, slots):
    """Reads centres (k, width) and masses (k,). Writes the flagged ones among out's slots."""
    cdef list owner = []
    cdef Quantized centres = open_quantized(quantized)
    cdef Panels panels = open_panels(out, centres.width)
    cdef Py_ssize_t slot, centre, first = slots.start
    cdef Py_ssize_t stop = min(<Py_ssize_t>slots.stop, panels.n_panels * LANES)
    cdef const double *mass = doubles(masses, centres.n)
    cdef uint8_t *is_due = <uint8_t *>pointer(is_unpacked, cnp.NPY_BOOL, centres.n)
    cdef int8_t *short_cells = <int8_t *>scratch(owner, centres.width)
    cdef const void *cells
    cdef Size size
    with nogil:
        for slot in range(first, stop):
            centre = panels.centre_in[slot]
            if centre < 0 or not is_due[centre]:
                continue
            cells, size = centres.cells + centre * centres.width, centres.sizes[centre]
            if panels.arithmetic != PAIRS:
                cells = short_cells
                size = shorten(centres, centre, MOST_CENTRE_CELL, 0, short_cells)
            put_centre(&panels, slot, cells, size, <float>(mass[centre] / (mass[centre] + 1)))
            is_due[centre] = False


def scan(quantized, packed, route, chosen, labels, shortlists):
    """Reads the chosen (m,) rows and their labels (n,). Writes their shortlists (n, SHORTLIST)."""
    cdef list owner = []
    cdef Quantized vectors = open_quantized(quantized)
    cdef Panels leaders, panels = open_panels(packed, vectors.width)
    cdef Py_ssize_t i, panel, n = len(labels), m = len(chosen), n_probes = 0
    cdef const int32_t *places = ints(chosen, m)
    cdef const int32_t *own = ints(labels, n)
    cdef int32_t *out = ints(shortlists, n * SHORTLIST)
    cdef Row *rows = <Row *>scratch(owner, m * sizeof(Row))
    cdef float *best = <float *>scratch(owner, m * LANES * sizeof(float))
    cdef int32_t *all_rows = <int32_t *>scratch(owner, m * 4)
    cdef int8_t *short_cells = <int8_t *>scratch(
        owner, (panels.arithmetic != PAIRS) * m * vectors.width
    )
    cdef int32_t *probes = NULL
    cdef int32_t *visitors = NULL
    cdef int32_t *ends = NULL
    cdef float *leader_scores = NULL
    if route is not None:
        leaders, n_probes = open_panels(route.leaders, vectors.width), route.n_probes
        if leaders.arithmetic != panels.arithmetic or not 0 < n_probes <= panels.n_panels:
            raise ValueError("The route does not suit the panels.")
        probes = <int32_t *>scratch(owner, (m * n_probes + (leaders.n_panels + 1) * LANES) * 4)
        visitors = <int32_t *>scratch(owner, m * n_probes * 4)
        ends = <int32_t *>scratch(owner, (leaders.n_panels * LANES + 1) * 4)
        leader_scores = <float *>scratch(owner, ROUTED_ROWS * leaders.n_panels * LANES * 4)
    with nogil:
        for i in range(m):
            all_rows[i] = i
            rows[i] = open_row(vectors, places[i], &panels, short_cells + i * vectors.width)
        forget(best, m * LANES)
        if n_probes:
            choose_panels(&leaders, rows, m, n_probes, leader_scores, probes)
            list_visitors(probes, m, n_probes, panels.n_panels, visitors, ends)
        for panel in range(panels.n_panels):
            if n_probes:
                i = ends[panel - 1] if panel else 0
                scan_panel(&panels, panel, rows, visitors + i, ends[panel] - i, best, LANES)
            else:
                scan_panel(&panels, panel, rows, all_rows, m, best, LANES)
        for i in range(m):
            list_best(
                &panels, <const int32_t *>best + i * LANES, own[places[i]],
                out + <Py_ssize_t>places[i] * SHORTLIST,
            )


cdef inline Row open_row(
    Quantized vectors, Py_ssize_t place, const Panels *panels, int8_t *short_cells
) noexcept nogil:
    cdef Size size = vectors.sizes[place]
    cdef const int32_t *steps = <const int32_t *>(vectors.cells + place * vectors.width)
    if panels.arithmetic != PAIRS:
        size = shorten(vectors, place, MOST_ROW_CELL, BYTE_OFFSET, short_cells)
        steps = <const int32_t *>short_cells
    return Row(steps, size.unit, size.sq_norm)


cdef inline void choose_panels(
    const Panels *leaders, const Row *rows, Py_ssize_t n_rows, Py_ssize_t n_probes, float *scores,
    int32_t *probes,
) noexcept nogil:
    """Fill probes[row][n_probes] with the numbers of the nearest leaders."""
    cdef Py_ssize_t first, count, i, panel, n_slots = leaders.n_panels * LANES
    cdef int32_t listed[ROUTED_ROWS]
    for i in range(ROUTED_ROWS):
        listed[i] = i
    for first from 0 <= first < n_rows by ROUTED_ROWS:
        count = min(n_rows - first, <Py_ssize_t>ROUTED_ROWS)
        forget(scores, count * n_slots)
        for panel in range(leaders.n_panels):
            scan_panel(leaders, panel, rows + first, listed, count, scores + panel * LANES, n_slots)
        for i in range(count):
            list_smallest(
                <const int32_t *>scores + i * n_slots, n_slots, n_probes,
                probes + (first + i) * n_probes,
            )


cdef inline void list_smallest(
    const int32_t *keys, Py_ssize_t n_keys, Py_ssize_t n_wanted, int32_t *listed
) noexcept nogil:
    """Bisect for the least limit that enough keys are within. List those, and perhaps some ties."""
    cdef int32_t limit, low = 0, high = UNSCORED
    cdef Py_ssize_t i, count
    while low < high:
        limit, count = low + (high - low) // 2, 0
        for i from 0 <= i < n_keys by F32_LANES:
            count += count_bits(i32_at_most(i32_load(keys + i), i32_broadcast(limit)))
        low, high = limit + 1 if count < n_wanted else low, high if count < n_wanted else limit
        if count == n_wanted:
            break
    count = 0
    for i from 0 <= i < n_keys by F32_LANES:
        count += list_lanes(listed + count, i32_at_most(i32_load(keys + i), i32_broadcast(high)), i)


cdef inline void list_visitors(
    const int32_t *probes, Py_ssize_t n_rows, Py_ssize_t n_probes, Py_ssize_t n_panels,
    int32_t *visitors, int32_t *ends,
) noexcept nogil:
    """Sort the rows by the panels that they probe, by counting. `ends` starts as zeros."""
    cdef Py_ssize_t i, row, panel
    for i in range(n_rows * n_probes):
        ends[probes[i] + 1] += 1
    for panel in range(n_panels):
        ends[panel + 1] += ends[panel]
    for row in range(n_rows):
        for i in range(row * n_probes, (row + 1) * n_probes):
            visitors[ends[probes[i]]] = row
            ends[probes[i]] += 1


cdef inline void list_best(
    const Panels *panels, const int32_t *best, int32_t own, int32_t *shortlist
) noexcept nogil:
    """The row's own centre, then the best other lanes' winners in order. -1 stands for none."""
    cdef int32_t keys[LANES]
    cdef int32_t ranks[LANES]
    cdef int32_t lanes[LANES]
    cdef i32s counts[LANE_VECTORS]
    cdef int32_t centre
    cdef int lane, v, rank, n_listed = 1
    # With its lane in its last bits, no key equals another.
    for lane from 0 <= lane < LANES by F32_LANES:
        i32_store(keys + lane, i32_load(best + lane) & -LANES | i32_from(lane))
        counts[lane // F32_LANES] = i32_broadcast(0)
    for lane in range(LANES):
        for v in range(LANE_VECTORS):
            counts[v] = counts[v] + i32_above(i32_load(keys + v * F32_LANES), keys[lane])
    for v in range(LANE_VECTORS):
        i32_store(ranks + v * F32_LANES, counts[v])
    for lane in range(LANES):
        lanes[ranks[lane]] = lane
    shortlist[0] = own
    for rank in range(SHORTLIST):
        lane = lanes[rank]
        centre = panels.centre_in[(best[lane] & panels.tag_mask) * LANES + lane]
        if n_listed < SHORTLIST:
            shortlist[n_listed] = centre
        n_listed += (centre >= 0) & (centre != own)
    for rank in range(n_listed, SHORTLIST):
        shortlist[rank] = -1
