# Sums of terms for a tile of dense rows against every output.
# Rows lie across the lanes: no output count wastes a lane, and columns are added in order.

from libc.stdint cimport uint32_t
from read.arrays cimport scratch
from read.dense cimport CACHE_LINE, Dense, load_columns
from simd cimport *
from terms cimport Tables, Term, add_term, needs_b, needs_c

cdef enum:
    TILE_ROWS = 32
    TILE_VECTORS = TILE_ROWS // F64_LANES
    TILE_COLUMNS = 64  # 16 kB, which stays in the first-level cache
    ROW_VECTORS = REGISTERS // 8
    OUTPUTS = 5  # times ROW_VECTORS sums in registers

ctypedef struct Tile:
    double *values  # [column][row]
    double *sums  # [output][row]
    Py_ssize_t n_rows
    # The next tile's memory, prefetched bit by bit while this one is being summed.
    const char *ahead
    const char *ahead_end


cdef inline int open_tile(Tile *tile, Dense *block, Py_ssize_t n_outputs, list owner) except -1:
    cdef Py_ssize_t n_values = min(block.n_columns, <Py_ssize_t>TILE_COLUMNS) * TILE_ROWS
    cdef Py_ssize_t n_sums = round_up(n_outputs, F64_LANES) * TILE_ROWS
    tile.values = <double *>scratch(owner, (n_values + n_sums) * sizeof(double))
    tile.sums = tile.values + n_values
    return 0


cdef inline void start_tile(Tile *tile, const Dense *block, Py_ssize_t first_row) noexcept nogil:
    tile.n_rows = min(<Py_ssize_t>TILE_ROWS, block.n_rows - first_row)
    tile.ahead = tile.ahead_end = block.data + (first_row + TILE_ROWS) * block.row_stride
    if block.row_stride == block.n_columns * block.item_size:
        tile.ahead_end += TILE_ROWS * block.row_stride


cdef inline void sum_in_registers(
    Term term, int n_outputs, int n_vectors, Tile *tile, Tables tables, Py_ssize_t row,
    Py_ssize_t output, Py_ssize_t first_column, Py_ssize_t n_columns,
) noexcept nogil:
    cdef f64s totals[OUTPUTS][ROW_VECTORS]
    cdef f64s x[ROW_VECTORS]
    cdef f64s a, b = f64_broadcast(0), c = f64_broadcast(0)
    cdef double *sums = tile.sums + output * TILE_ROWS + row
    cdef const double *values = tile.values + row
    cdef const char *ahead = tile.ahead
    cdef Py_ssize_t j, entry = first_column * tables.n_outputs + output
    cdef int o, v
    for o in range(n_outputs):
        for v in range(n_vectors):
            totals[o][v] = f64_broadcast(0)
            if first_column:
                totals[o][v] = f64_load(sums + o * TILE_ROWS + v * F64_LANES)
    for j in range(n_columns):
        if ahead < tile.ahead_end:
            prefetch(ahead)
            prefetch(ahead + CACHE_LINE)
            ahead += 2 * CACHE_LINE
        for v in range(n_vectors):
            x[v] = f64_load(values + j * TILE_ROWS + v * F64_LANES)
        for o in range(n_outputs):
            a = f64_broadcast(tables.a[entry + o])
            if needs_b(term):
                b = f64_broadcast(tables.b[entry + o])
            if needs_c(term):
                c = f64_broadcast(tables.c[entry + o])
            for v in range(n_vectors):
                totals[o][v] = add_term(term, totals[o][v], x[v], a, b, c)
        entry += tables.n_outputs
    tile.ahead = ahead
    for o in range(n_outputs):
        for v in range(n_vectors):
            f64_store(sums + o * TILE_ROWS + v * F64_LANES, totals[o][v])


cdef inline void sum_columns(
    Term term, Tile *tile, Tables tables, Py_ssize_t first_column, Py_ssize_t n_columns
) noexcept nogil:
    """Add the columns now in the tile to its sums, which column 0 starts afresh."""
    cdef Py_ssize_t output, row, left, first = first_column, n = n_columns
    for output from 0 <= output < tables.n_outputs by OUTPUTS:
        left = tables.n_outputs - output
        if left >= OUTPUTS and tile.n_rows <= F64_LANES:
            sum_in_registers(term, OUTPUTS, 1, tile, tables, 0, output, first, n)
            continue
        for row from 0 <= row < tile.n_rows by ROW_VECTORS * F64_LANES:
            if left >= 5:
                sum_in_registers(term, 5, ROW_VECTORS, tile, tables, row, output, first, n)
            elif left == 4:
                sum_in_registers(term, 4, ROW_VECTORS, tile, tables, row, output, first, n)
            elif left == 3:
                sum_in_registers(term, 3, ROW_VECTORS, tile, tables, row, output, first, n)
            elif left == 2:
                sum_in_registers(term, 2, ROW_VECTORS, tile, tables, row, output, first, n)
            else:
                sum_in_registers(term, 1, ROW_VECTORS, tile, tables, row, output, first, n)


cdef inline void sum_rows(
    Term term, Tile *tile, Tables tables, const Dense *block, Py_ssize_t first_row
) noexcept nogil:
    cdef Py_ssize_t column, width
    start_tile(tile, block, first_row)
    for column from 0 <= column < block.n_columns by TILE_COLUMNS:
        width = min(<Py_ssize_t>TILE_COLUMNS, block.n_columns - column)
        load_columns(block, first_row, tile.n_rows, column, width, tile.values, TILE_ROWS)
        sum_columns(term, tile, tables, column, width)


cdef inline uint32_t unsound_rows(const Tile *tile, Py_ssize_t n_outputs) noexcept nogil:
    """A bit for each row that has an infinite or NaN sum."""
    cdef f64s probes[TILE_VECTORS]
    cdef uint32_t finite = 0
    cdef Py_ssize_t output, v
    for v in range(TILE_VECTORS):
        probes[v] = f64_broadcast(0)
    # Zero times anything finite is zero.
    for output in range(n_outputs):
        for v in range(TILE_VECTORS):
            probes[v] = f64_fma(
                f64_load(tile.sums + output * TILE_ROWS + v * F64_LANES), f64_broadcast(0),
                probes[v],
            )
    for v in range(TILE_VECTORS):
        finite |= <uint32_t>f64_below(probes[v], f64_broadcast(1)) << v * F64_LANES
    return ~finite & every_row(tile)


cdef inline uint32_t every_row(const Tile *tile) noexcept nogil:
    return <uint32_t>((1ULL << tile.n_rows) - 1)


cdef inline void write_sums(
    const Tile *tile, uint32_t rows, Py_ssize_t n_outputs, const double *starts, double *out
) noexcept nogil:
    """For these rows, set out[row][output] to the sum, plus starts[output] unless that is NULL."""
    cdef f64s vectors[F64_LANES]
    cdef f64s start = f64_broadcast(0)
    cdef Py_ssize_t row, output, i
    for row from 0 <= row < tile.n_rows by F64_LANES:
        for output from 0 <= output < n_outputs by F64_LANES:
            for i in range(F64_LANES):
                vectors[i] = f64_load(tile.sums + (output + i) * TILE_ROWS + row)
            f64_transpose(vectors)
            if starts != NULL:
                start = f64_load_up_to(starts + output, n_outputs - output)
            for i in range(F64_LANES):
                if rows >> (row + i) & 1:
                    f64_store_up_to(
                        out + (row + i) * n_outputs + output, vectors[i] + start, n_outputs - output
                    )
