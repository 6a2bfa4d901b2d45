"""Joint log-likelihoods cell by cell: CSR rows, and categories in rows of either kind."""

cimport cython
cimport numpy as cnp
from bayes.levels cimport CodeTile, is_bad_code, list_levels, load_codes, open_codes
from libc.math cimport INFINITY, fabs
from libc.stdint cimport int32_t, int64_t, uint8_t
from read.arrays cimport doubles, ints, longs, scratch
from read.source cimport Source, cells_of, open_source
from read.sparse cimport Cells
from simd cimport *
from terms cimport COUNT, ENTRY, GAUSSIAN, PRESENCE, PRODUCT, Tables
from terms.cells cimport add_cells

cnp.import_array()


@cython.final
cdef class _Scorer:
    """What every likelihood needs: the rows, the output, and room for a list of cells."""

    cdef list owner
    cdef Source source
    cdef Py_ssize_t k
    cdef const double *log_prior
    cdef double *scores
    cdef int32_t *listed
    cdef double *values
    cdef double *ones
    cdef double *minus_ones
    # The terms of the cells that a row does not store: see shared/bayes.py's Zeros.
    cdef const double *mild
    cdef const double *mild_total
    cdef const double *steep
    cdef const int32_t *steep_columns
    cdef Py_ssize_t n_steep
    cdef uint8_t *is_stored

    def __cinit__(self, block, zeros, log_prior, out):
        self.owner = []
        open_source(&self.source, block, self.owner)
        self.k = len(log_prior)
        self.log_prior = doubles(log_prior, self.k)
        self.scores = doubles(out, self.source.n_rows * self.k)
        if zeros is not None:
            self.n_steep = len(zeros.steep_columns)
            self.mild = doubles(zeros.mild, self.source.n_columns * self.k)
            self.mild_total = doubles(zeros.mild_total, self.k)
            self.steep = doubles(zeros.steep, self.n_steep * self.k)
            self.steep_columns = ints(zeros.steep_columns, self.n_steep)
            if self.n_steep:
                self.is_stored = <uint8_t *>scratch(self.owner, self.source.n_columns)
        cdef Py_ssize_t i, room = block.longest_row if self.source.sparse else 0
        room = max(room, self.n_steep)
        self.values = <double *>scratch(self.owner, room * (3 * sizeof(double) + sizeof(int32_t)))
        self.ones, self.minus_ones = self.values + room, self.values + 2 * room
        self.listed = <int32_t *>(self.values + 3 * room)
        for i in range(room):
            self.ones[i], self.minus_ones[i] = 1, -1

    cdef void add_products(
        self, Cells cells, const double *table, const double *starts, Py_ssize_t row
    ) noexcept nogil:
        add_cells(
            PRODUCT, cells, Tables(table, NULL, NULL, self.k), starts, self.scores + row * self.k
        )

    cdef const double *start_from_zeros(self, Cells cells, Py_ssize_t row) noexcept nogil:
        """Set the row's scores to the prior plus the terms of the cells that it does not store."""
        cdef double *scores = self.scores + row * self.k
        cdef Py_ssize_t i, count = 0
        self.add_products(
            Cells(cells.columns, self.minus_ones, cells.count), self.mild, self.mild_total, row
        )
        for i in range(self.k):
            scores[i] += self.log_prior[i]
        if self.n_steep:
            for i in range(cells.count):
                self.is_stored[cells.columns[i]] = True
            for i in range(self.n_steep):
                self.listed[count] = i
                count += not self.is_stored[self.steep_columns[i]]
            for i in range(cells.count):
                self.is_stored[cells.columns[i]] = False
            self.add_products(Cells(self.listed, self.ones, count), self.steep, scores, row)
        return scores


def counts(block, log_prob, log_prior, out):
    """Reads block (n, d), log_prob (d, k) and log_prior (k,). Writes out (n, k)."""
    cdef _Scorer scorer = _Scorer(block, None, log_prior, out)
    cdef Tables tables = Tables(
        doubles(log_prob, scorer.source.n_columns * scorer.k), NULL, NULL, scorer.k
    )
    cdef Py_ssize_t row, i
    cdef Cells cells
    cdef int64_t bad = 0, has_zero
    with nogil:
        for row in range(scorer.source.n_rows):
            cells, has_zero = cells_of(&scorer.source, row), 0
            for i in range(cells.count):
                bad |= (not cells.values[i] >= 0) | (cells.values[i] == INFINITY)
                has_zero |= cells.values[i] == 0
            if has_zero:
                add_cells(COUNT, cells, tables, scorer.log_prior, scorer.scores + row * scorer.k)
            else:
                scorer.add_products(cells, tables.a, scorer.log_prior, row)
    return not bad


def presence(block, tables, threshold, zeros, log_prior, out):
    """Reads block (n, d), PresenceTables, Zeros and log_prior (k,). Writes out (n, k)."""
    cdef _Scorer scorer = _Scorer(block, zeros, log_prior, out)
    cdef Py_ssize_t row, i, size = scorer.source.n_columns * scorer.k
    cdef Tables table = Tables(
        doubles(tables.log_odds, size), doubles(tables.log_present, size),
        doubles(tables.log_absent, size), scorer.k,
    )
    empty_row = log_prior + tables.all_absent
    cdef const double *empty_scores = doubles(empty_row, scorer.k)
    cdef bint binarize = threshold is not None, has_finite_odds = tables.has_finite_odds
    cdef double value, cut = threshold if binarize else 0
    cdef Cells cells
    cdef int64_t bad = 0, has_nan
    with nogil:
        for row in range(scorer.source.n_rows):
            cells, has_nan = cells_of(&scorer.source, row), 0
            for i in range(cells.count):
                value = cells.values[i]
                has_nan |= value != value
                if binarize:
                    bad |= fabs(value) == INFINITY
                    value = 1.0 if value > cut else 0.0 if value <= cut else value
                else:
                    bad |= (value < 0) | (value > 1)
                scorer.values[i] = value
            cells.values = scorer.values
            if has_finite_odds and not has_nan:
                scorer.add_products(cells, table.a, empty_scores, row)
            else:
                add_cells(
                    PRESENCE, cells, table, scorer.start_from_zeros(cells, row),
                    scorer.scores + row * scorer.k,
                )
    return not bad


def gaussian(block, tables, zeros, log_prior, out):
    """Reads block (n, d), GaussianTables, Zeros and log_prior (k,). Writes out (n, k)."""
    cdef _Scorer scorer = _Scorer(block, zeros, log_prior, out)
    cdef Py_ssize_t row, i, size = scorer.source.n_columns * scorer.k
    cdef Tables table = Tables(
        doubles(tables.mean, size), doubles(tables.inv_scale, size),
        doubles(tables.log_normalizer, size), scorer.k,
    )
    cdef Cells cells
    cdef int64_t bad = 0
    with nogil:
        for row in range(scorer.source.n_rows):
            cells = cells_of(&scorer.source, row)
            for i in range(cells.count):
                bad |= fabs(cells.values[i]) == INFINITY
            add_cells(
                GAUSSIAN, cells, table, scorer.start_from_zeros(cells, row),
                scorer.scores + row * scorer.k,
            )
    return not bad


def categories(block, log_prob, starts, zeros, log_prior, out):
    """Reads block (n, d), log_prob (starts[d], k), starts (d + 1,) int64, Zeros and log_prior (k,).

    Writes out (n, k).
    """
    cdef _Scorer scorer = _Scorer(block, zeros, log_prior, out)
    cdef Py_ssize_t row, d = scorer.source.n_columns
    cdef const int64_t *first_level = longs(starts, d + 1)
    cdef Tables table = Tables(doubles(log_prob, first_level[d] * scorer.k), NULL, NULL, scorer.k)
    if not scorer.source.sparse:
        return dense_categories(scorer, first_level, table)
    cdef Cells cells
    cdef const double *before
    cdef bint valid = True
    with nogil:
        for row in range(scorer.source.n_rows):
            cells = cells_of(&scorer.source, row)
            before = scorer.start_from_zeros(cells, row)
            valid &= list_stored(cells, first_level, scorer.listed)
            cells.columns = scorer.listed
            add_cells(ENTRY, cells, table, before, scorer.scores + row * scorer.k)
    return valid


cdef dense_categories(_Scorer scorer, const int64_t *first_level, Tables table):
    cdef CodeTile codes
    open_codes(&codes, &scorer.source.dense, first_level, scorer.owner)
    cdef Py_ssize_t first, row, d = scorer.source.n_columns, k = scorer.k
    cdef const double *log_prior = scorer.log_prior
    cdef double *scores = scorer.scores
    cdef bint valid = True
    with nogil:
        for first from 0 <= first < scorer.source.n_rows by codes.capacity:
            valid &= load_codes(&codes, first)
            list_levels(&codes, False)
            for row in range(codes.n_rows):
                add_cells(
                    ENTRY, Cells(codes.levels + row * codes.step, NULL, d), table, log_prior,
                    scores + (first + row) * k,
                )
    return valid


cdef inline bint list_stored(Cells cells, const int64_t *firsts, int32_t *levels) noexcept nogil:
    """An unknown or missing code gets -1. Returns whether all are valid."""
    cdef Py_ssize_t i, j
    cdef double code
    cdef bint known, bad = False
    for i in range(cells.count):
        code, j = cells.values[i], cells.columns[i]
        bad |= is_bad_code(code)
        known = (code >= 0) & (code < firsts[j + 1] - firsts[j])
        levels[i] = firsts[j] + <int32_t>code if known else -1
    return not bad
