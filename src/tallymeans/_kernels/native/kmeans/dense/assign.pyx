"""Nearest centres of dense rows: a fast filter behind bounds, with exact labels."""

cimport cython
cimport numpy as cnp
from kmeans.dense.bounds cimport Run, Runs, open_runs, prepare_run
from kmeans.dense.hamerly cimport BATCH, Hamerly, open_hamerly, search_hamerly
from kmeans.dense.pack_centres cimport finish_move, move_centres, open_panels, start_filter
from kmeans.dense.pack_rows cimport KeptRows
from kmeans.dense.panels cimport PANEL, Panels
from kmeans.dense.quantize_i16 cimport Size
from kmeans.dense.yinyang cimport Yinyang, open_yinyang, search_yinyang
from libc.stdint cimport int32_t
from libc.string cimport memcpy
from read.arrays cimport doubles, ints, scratch
from read.dense cimport Dense, RowReader, open_dense, open_reader
from simd cimport *

cnp.import_array()
BACKEND = INSTRUCTION_SET.decode()
GROUP_UNIT = PANEL
I16_IS_FASTER = PAIRS_BEAT_FLOATS

cdef enum:
    NEAR_TIE_COST = 12  # a rerank costs about what 16-bit integers save in this many group scans


@cython.final
cdef class Search:
    """Packs centres (k, d) once they are moved in, and keeps bounds for the plan's rows."""

    cdef Panels panels
    cdef list owner
    cdef float *bounds
    cdef KeptRows kept
    cdef bint is_hamerly, bounds_hold, uses_i16
    cdef Py_ssize_t run_rows, n_bounded_rows
    # Group scans made in 16 bits, less the cost of their near ties. Below 0, float32 takes over.
    cdef Py_ssize_t i16_saving

    def __cinit__(self, centres, plan):
        self.owner = []
        self.is_hamerly, self.run_rows = plan.is_hamerly, plan.run_rows
        self.uses_i16 = plan.uses_i16 and PAIRS_BEAT_FLOATS
        self.n_bounded_rows = plan.n_bounded_rows
        # Without bounds it starts in credit, so that a few small calls cannot turn 16 bits off.
        self.i16_saving = 0 if plan.n_bounded_rows else 64 * NEAR_TIE_COST
        open_panels(&self.panels, centres, plan, self.owner)
        cdef Py_ssize_t n_rows = round_up(self.n_bounded_rows, self.run_rows)
        if n_rows:
            self.bounds = <float *>scratch(self.owner, n_rows * (1 + plan.n_groups) * sizeof(float))
        if self.uses_i16 and plan.keeps_i16:
            self.kept.quantized = <int32_t *>scratch(self.owner, n_rows * self.panels.i16_step * 4)
            self.kept.sizes = <Size *>scratch(self.owner, n_rows * sizeof(Size))

    def move(self, centres, slots):
        """Reads those slots' rows of centres (k, d). Threads may move different slots at once."""
        cdef Panels panels = self.panels
        cdef const double *moved = doubles(centres, panels.n_centres * panels.n_columns)
        cdef Py_ssize_t first = slots.start, stop = min(<Py_ssize_t>slots.stop, panels.n_centres)
        with nogil:
            move_centres(&panels, moved, first, stop)
        self.panels.most_lost = max(self.panels.most_lost, panels.most_lost)

    def finish_move(self):
        with nogil:
            self.bounds_hold = finish_move(&self.panels)
        # A new frame makes every row active, and so quantizes them all again.
        self.kept.is_filled = self.kept.quantized != NULL and self.bounds_hold

    def forget_bounds(self):
        self.bounds_hold = self.kept.is_filled = False

    def assign(self, source, labels, previous, Py_ssize_t first_row):
        """Reads source (n, d). Updates labels (n,), and writes what they were to previous (n,)."""
        cdef list owner = []
        cdef Dense block
        cdef RowReader reader
        cdef Runs runs
        cdef Hamerly hamerly
        cdef Yinyang yinyang
        open_dense(&block, source, owner)
        if block.n_columns != self.panels.n_columns:
            raise ValueError("The rows and the centres differ in width.")
        open_reader(&reader, &block, owner)
        cdef Py_ssize_t rows_held = min(self.run_rows, round_up(block.n_rows, BATCH))
        cdef float *bounds = self.bounds_from(first_row, block.n_rows)
        open_runs(&runs, &self.panels, &reader, self.run_rows, labels, bounds, owner)
        runs.bounds_hold &= self.bounds_hold
        cdef KeptRows kept = self.kept_from(first_row)
        if self.is_hamerly:
            open_hamerly(&hamerly, &self.panels, rows_held, owner)
        else:
            open_yinyang(
                &yinyang, &self.panels, &block, rows_held, &kept if self.uses_i16 else NULL, owner
            )
        cdef int32_t *all_before = ints(previous, block.n_rows)
        cdef int32_t *before = <int32_t *>scratch(owner, rows_held * sizeof(int32_t))
        cdef Run *run
        cdef Run *following
        cdef Py_ssize_t number, i, n_moved = 0
        cdef bint valid = True
        with nogil:
            following = prepare_run(&runs, 0)
            for number in range(runs.count):
                run, following = following, prepare_run(&runs, number + 1)
                if all_before != NULL:
                    before = all_before + run.first_row
                memcpy(before, run.labels, run.n_rows * sizeof(int32_t))
                if self.is_hamerly:
                    search_hamerly(run, following, &hamerly)
                else:
                    search_yinyang(run, following, &yinyang)
                valid &= run.valid
                for i in range(run.n_rows):
                    n_moved += before[i] != run.labels[i]
        if self.uses_i16:
            self.kept.most_lost = max(self.kept.most_lost, yinyang.packed.kept.most_lost)
            # Without bounds, groups are few and large, so a rerank measures most of the centres.
            tie_cost = NEAR_TIE_COST * (1 if self.n_bounded_rows else 4)
            self.i16_saving += yinyang.n_filtered - tie_cost * yinyang.n_near_ties
            # Clusters that are tiny beside the gaps between them need float32's finer filter.
            if self.i16_saving < 0:
                start_filter(&self.panels)
                self.uses_i16 = False
        return n_moved if valid else None

    cdef float *bounds_from(self, Py_ssize_t first_row, Py_ssize_t n_rows) except? NULL:
        if self.bounds == NULL:
            return NULL
        if first_row % self.run_rows or not 0 <= first_row <= self.n_bounded_rows - n_rows:
            raise ValueError("A block must start a run, and lie within the rows that have bounds.")
        return self.bounds + first_row * (1 + self.panels.n_groups)

    cdef KeptRows kept_from(self, Py_ssize_t first_row) noexcept:
        cdef KeptRows kept = self.kept
        if kept.quantized != NULL:
            kept.quantized += first_row * self.panels.i16_step
            kept.sizes += first_row
        return kept
