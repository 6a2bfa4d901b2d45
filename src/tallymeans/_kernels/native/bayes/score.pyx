"""Joint log-likelihoods of dense rows.

A tile is first summed with a quick term. Missing cells and impossible values leave that sum
infinite or NaN, and only then is the tile summed again with a term that takes care of them. The
other rows keep their quick sums, so that no row's rounding depends on its neighbours.
"""

cimport numpy as cnp
from libc.float cimport DBL_MAX
from libc.stdint cimport int64_t, uint32_t
from read.arrays cimport doubles
from read.dense cimport Dense, load_columns, open_dense
from simd cimport *
from terms cimport COUNT, DEVIATION, GAUSSIAN, PRESENCE, PRODUCT, Tables, Term
from terms.tiles cimport (
    TILE_COLUMNS,
    TILE_ROWS,
    Tile,
    every_row,
    open_tile,
    start_tile,
    sum_columns,
    unsound_rows,
    write_sums,
)

cnp.import_array()

ctypedef struct Model:
    Term quick, careful
    double lowest, highest  # of valid values
    bint allows_nan, binarize
    double threshold
    Tables tables


def counts(block, log_prob, log_prior, out):
    """Reads block (n, d), log_prob (d, k) and log_prior (k,). Writes out (n, k)."""
    cdef Model model
    model.quick, model.careful = PRODUCT, COUNT
    model.lowest, model.highest, model.allows_nan, model.binarize = 0, DBL_MAX, False, False
    return score(&model, block, (log_prob, None, None), log_prior, log_prior, out)


def presence(block, tables, threshold, log_prior, out):
    """Reads block (n, d), PresenceTables and log_prior (k,). Writes out (n, k)."""
    cdef Model model
    model.quick, model.careful = PRODUCT, PRESENCE
    model.lowest, model.highest, model.allows_nan, model.binarize = 0, 1, True, False
    if threshold is not None:
        model.lowest, model.highest = -DBL_MAX, DBL_MAX
        model.binarize, model.threshold = True, threshold
    return score(
        &model, block, (tables.log_odds, tables.log_present, tables.log_absent),
        log_prior + tables.all_absent, log_prior, out,
    )


def gaussian(block, tables, log_prior, out):
    """Reads block (n, d), GaussianTables and log_prior (k,). Writes out (n, k)."""
    cdef Model model
    model.quick, model.careful = DEVIATION, GAUSSIAN
    model.lowest, model.highest, model.allows_nan, model.binarize = -DBL_MAX, DBL_MAX, True, False
    return score(
        &model, block, (tables.mean, tables.inv_scale, tables.log_normalizer),
        log_prior + tables.total_normalizer, log_prior, out,
    )


cdef score(Model *model, source, tuple tables, quick_starts, careful_starts, out):
    cdef list owner = []
    cdef Dense block
    cdef Tile tile
    open_dense(&block, source, owner)
    cdef Py_ssize_t row, k = len(careful_starts), size = block.n_columns * k
    model.tables = Tables(
        doubles(tables[0], size), doubles(tables[1], size), doubles(tables[2], size), k
    )
    open_tile(&tile, &block, k, owner)
    cdef const double *quick = doubles(quick_starts, k)
    cdef const double *careful = doubles(careful_starts, k)
    cdef double *scores = doubles(out, block.n_rows * k)
    cdef uint32_t unsound
    cdef bint valid = True
    with nogil:
        for row from 0 <= row < block.n_rows by TILE_ROWS:
            start_tile(&tile, &block, row)
            valid &= sum_tile(model, model.quick, &block, row, &tile)
            write_sums(&tile, every_row(&tile), k, quick, scores + row * k)
            unsound = unsound_rows(&tile, k)
            if unsound:
                valid &= sum_tile(model, model.careful, &block, row, &tile)
                write_sums(&tile, unsound, k, careful, scores + row * k)
    return valid


cdef bint sum_tile(
    const Model *model, Term term, const Dense *block, Py_ssize_t row, Tile *tile
) noexcept nogil:
    cdef Py_ssize_t column, width
    cdef bint valid = True
    # Whatever else is invalid reaches the careful term, by making the quick sum infinite or NaN.
    cdef bint must_check = term == model.careful or (
        term == PRODUCT and not (block.is_unsigned and model.highest > 1)
    )
    for column from 0 <= column < block.n_columns by TILE_COLUMNS:
        width = min(<Py_ssize_t>TILE_COLUMNS, block.n_columns - column)
        load_columns(block, row, tile.n_rows, column, width, tile.values, TILE_ROWS)
        if must_check:
            valid &= are_valid(model, tile.values, width * TILE_ROWS)
        if model.binarize:
            binarize(tile.values, width * TILE_ROWS, model.threshold)
        if term == PRODUCT:
            sum_columns(PRODUCT, tile, model.tables, column, width)
        elif term == DEVIATION:
            sum_columns(DEVIATION, tile, model.tables, column, width)
        elif term == COUNT:
            sum_columns(COUNT, tile, model.tables, column, width)
        elif term == PRESENCE:
            sum_columns(PRESENCE, tile, model.tables, column, width)
        else:
            sum_columns(GAUSSIAN, tile, model.tables, column, width)
    return valid


cdef bint are_valid(const Model *model, const double *values, Py_ssize_t n) noexcept nogil:
    cdef Py_ssize_t i
    cdef double lowest = model.lowest, highest = model.highest
    cdef int64_t bad = 0
    if model.allows_nan:
        for i in range(n):
            bad |= (values[i] < lowest) | (values[i] > highest)
    else:
        for i in range(n):
            bad |= (not values[i] >= lowest) | (values[i] > highest)
    return not bad


cdef void binarize(double *values, Py_ssize_t n, double threshold) noexcept nogil:
    cdef Py_ssize_t i
    cdef f64s x, absent
    for i from 0 <= i < n by F64_LANES:
        x = f64_load(values + i)
        absent = f64_select(f64_equal(x, x), f64_broadcast(0), x)
        f64_store(
            values + i, f64_select(f64_less(f64_broadcast(threshold), x), f64_broadcast(1), absent)
        )
