# The rows of either kind of block, as cells. A dense row has no `columns`: it holds them all.

from read.dense cimport Dense, RowReader, open_dense, open_reader, prefetch_row, read_row
from read.labelled cimport Labelled, owns
from read.sparse cimport Cells, Sparse, is_sparse, open_sparse, read_cells

ctypedef struct Source:
    bint sparse
    Sparse csr
    Dense dense
    RowReader reader
    Py_ssize_t n_rows, n_columns


cdef inline int open_source(Source *source, object block, list owner) except -1:
    source.sparse = is_sparse(block)
    if source.sparse:
        open_sparse(&source.csr, block, owner)
        source.n_rows, source.n_columns = source.csr.n_rows, source.csr.n_columns
    else:
        open_dense(&source.dense, block, owner)
        open_reader(&source.reader, &source.dense, owner)
        source.n_rows, source.n_columns = source.dense.n_rows, source.dense.n_columns
    return 0


cdef inline Cells cells_of(Source *source, Py_ssize_t row) noexcept nogil:
    if source.sparse:
        return read_cells(&source.csr, row)
    return Cells(columns=NULL, values=read_row(&source.reader, row), count=source.n_columns)


cdef inline Py_ssize_t next_owned(
    const Source *source, const Labelled *rows, Py_ssize_t row
) noexcept nogil:
    """The next row that the call owns, prefetched if rows were skipped to reach it."""
    cdef Py_ssize_t found = row + 1
    while found < source.n_rows and not owns(rows, rows.labels[found]):
        found += 1
    if row + 1 < found < source.n_rows and not source.sparse:
        prefetch_row(&source.dense, found)
    return found


cdef inline Py_ssize_t column_of(Cells cells, Py_ssize_t i) noexcept nogil:
    return i if cells.columns == NULL else cells.columns[i]
