"""Nearest centres of dense rows: a fast filter behind bounds, with exact labels."""

cimport cython
cimport numpy as cnp
from arrays cimport doubles, scratch
from bounds cimport Run, Runs, open_runs, prepare_run
from codes cimport Size
from dense cimport Dense, RowReader, open_dense, open_reader
from layout cimport move_centres, open_panels
from libc.math cimport INFINITY
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from panels cimport Panels
from search_narrow cimport BATCH, Narrow, open_narrow, search_narrow
from search_wide cimport Wide, open_wide, search_wide
from shift cimport KeptCodes
from simd cimport *

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()
CODES_ARE_FASTER = PAIRS_BEAT_FLOATS

cdef enum:
    CLOSE_CALL_COST = 12  # in meetings of a row and a group, as codes save them
    PASSES_TO_KEEP = 4  # a fit that loads the rows fewer times would not repay keeping their codes


@cython.final
cdef class Search:
    cdef Panels panels
    cdef list owner
    cdef float *bounds
    cdef KeptCodes kept
    cdef bint narrow, bounds_hold, uses_codes, may_keep_codes
    cdef Py_ssize_t run_rows, n_bounded_rows, n_loaded
    cdef Py_ssize_t codes_saving  # less what their close calls have cost

    def __cinit__(self, centres, plan):
        self.owner = []
        self.narrow, self.run_rows = plan.narrow, plan.run_rows
        self.uses_codes = plan.uses_codes and PAIRS_BEAT_FLOATS
        self.may_keep_codes = plan.keeps_codes and PAIRS_BEAT_FLOATS
        self.n_bounded_rows = plan.n_bounded_rows
        open_panels(&self.panels, centres, plan, self.owner)
        cdef Py_ssize_t n_rows = round_up(self.n_bounded_rows, self.run_rows)
        if n_rows:
            self.bounds = <float *>scratch(self.owner, n_rows * (1 + plan.n_groups) * sizeof(float))

    def move_to(self, centres):
        cdef const double *moved = doubles(centres, self.panels.n_centres * self.panels.n_columns)
        with nogil:
            self.bounds_hold = move_centres(&self.panels, moved)
        # A new frame opens every row, and so makes all the codes again.
        self.kept.is_filled = self.kept.codes != NULL and self.bounds_hold
        if self.may_keep_codes and self.n_loaded >= PASSES_TO_KEEP * self.n_bounded_rows:
            self.start_keeping_codes()

    cdef start_keeping_codes(self):
        cdef Py_ssize_t centre, n_rows = self.n_bounded_rows
        self.kept.codes = <int32_t *>scratch(self.owner, n_rows * self.panels.code_step * 4)
        self.kept.sizes = <Size *>scratch(self.owner, n_rows * sizeof(Size))
        self.uses_codes, self.may_keep_codes = True, False
        # This opens every row, for its codes to be made, but leaves the lower bounds standing.
        for centre in range(self.panels.n_centres):
            self.panels.drift[centre] = INFINITY

    def assign(self, source, labels, Py_ssize_t first_row):
        cdef list owner = []
        cdef Dense block
        cdef RowReader reader
        cdef Runs runs
        cdef Narrow narrow
        cdef Wide wide
        open_dense(&block, source, owner)
        if block.n_columns != self.panels.n_columns:
            raise ValueError("The rows and the centres differ in width.")
        open_reader(&reader, &block, owner)
        cdef Py_ssize_t rows_held = min(self.run_rows, round_up(block.n_rows, BATCH))
        cdef float *bounds = self.bounds_from(first_row, block.n_rows)
        open_runs(&runs, &self.panels, &reader, self.run_rows, labels, bounds, owner)
        runs.bounds_hold &= self.bounds_hold
        cdef KeptCodes kept = self.codes_from(first_row)
        if self.narrow:
            open_narrow(&narrow, &self.panels, rows_held, owner)
        else:
            open_wide(
                &wide, &self.panels, &block, rows_held, &kept if self.uses_codes else NULL, owner
            )
        cdef int32_t *before = <int32_t *>scratch(owner, rows_held * sizeof(int32_t))
        cdef Run *run
        cdef Run *following
        cdef Py_ssize_t number, i, n_moved = 0, n_open = 0
        cdef bint valid = True
        with nogil:
            following = prepare_run(&runs, 0)
            for number in range(runs.count):
                run, following = following, prepare_run(&runs, number + 1)
                memcpy(before, run.labels, run.n_rows * sizeof(int32_t))
                if self.narrow:
                    search_narrow(run, following, &narrow)
                else:
                    search_wide(run, following, &wide)
                valid &= run.valid
                n_open += run.n_open
                for i in range(run.n_rows):
                    n_moved += before[i] != run.labels[i]
        self.n_loaded += n_open
        if self.uses_codes:
            self.kept.most_lost = max(self.kept.most_lost, wide.shifted.kept.most_lost)
            self.codes_saving += wide.n_filtered - CLOSE_CALL_COST * wide.n_close_calls
            # Clusters that are tiny beside the gaps between them need float32's finer filter.
            if self.codes_saving < 0:
                self.uses_codes = self.may_keep_codes = False
        return n_moved if valid else None

    cdef float *bounds_from(self, Py_ssize_t first_row, Py_ssize_t n_rows) except? NULL:
        if self.bounds == NULL:
            return NULL
        if first_row % self.run_rows or not 0 <= first_row <= self.n_bounded_rows - n_rows:
            raise ValueError("A block must start a run, and lie within the rows that have bounds.")
        return self.bounds + first_row * (1 + self.panels.n_groups)

    cdef KeptCodes codes_from(self, Py_ssize_t first_row) noexcept:
        cdef KeptCodes kept = self.kept
        if kept.codes != NULL:
            kept.codes += first_row * self.panels.code_step
            kept.sizes += first_row
        return kept
