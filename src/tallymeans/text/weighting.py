"""From blocks of counts to one matrix, of counts or of tf-idf."""

import copy
import functools
import itertools
from typing import Any, NamedTuple

import numpy as np
import sklearn
from scipy import sparse

from tallymeans._engine.config import kernels
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.text import TermCounts

NORMS = {None: 0, "l1": 1, "l2": 2}


class Weighting(NamedTuple):
    dtype: Any = np.int64
    binary: bool = False
    sublinear: bool = False
    idf: Floats | None = None
    norm: str | None = None

    def matrix(self, blocks: list[Any], n_columns: int) -> Any:
        """Uses up the list of TermCounts, so that the cells are never held twice over."""
        if len(blocks) == 1 and len((rows := blocks[0]).terms) < 2**31:
            self._fill(values := np.empty(len(rows.terms), self.dtype), rows)
            return _csr(values, rows.terms, rows.starts.astype(np.int32), n_columns)
        firsts = [0, *itertools.accumulate(len(block.terms) for block in blocks)]
        index_type = np.int32 if firsts[-1] < 2**31 else np.int64
        ends = (block.starts[1:] + first for block, first in zip(blocks, firsts, strict=False))
        starts = np.concatenate([[0], *ends], dtype=index_type)
        spans = list(itertools.starmap(slice, itertools.pairwise(firsts)))
        terms = np.empty(firsts[-1], index_type)

        def move_terms(number: int) -> None:
            terms[spans[number]] = blocks[number].terms
            if index_type is np.int32:
                blocks[number] = blocks[number]._replace(terms=terms[spans[number]])

        def move_values(number: int) -> None:
            self._fill(values[spans[number]], blocks[number])
            blocks[number] = None

        run_all(move_terms, range(len(blocks)))
        values = np.empty(firsts[-1], self.dtype)
        run_all(move_values, range(len(blocks)))
        return _csr(values, terms, starts, n_columns)

    def _fill(self, values: Array, rows: TermCounts) -> None:
        if self.binary:
            rows.counts[:] = 1
        if self.sublinear or self.norm or self.idf is not None:
            return kernels.cells.weigh(rows, self.sublinear, self.idf, NORMS[self.norm], values)
        values[:] = rows.counts
        if values.dtype.kind in "iu" and values.itemsize < 8 and (values != rows.counts).any():
            raise ValueError(
                f"A term occurs {rows.counts.max():,} times in one text, which dtype "
                f"{values.dtype} cannot hold."
            )


def _csr(values: Array, terms: Array, starts: Array, n_columns: int) -> Any:
    is_array = sklearn.get_config()["sparse_interface"] == "sparray"
    kind = sparse.csr_array if is_array else sparse.csr_matrix
    if len(starts) != 2 or terms.dtype != np.int32:
        return kind((values, terms, starts), shape=(len(starts) - 1, n_columns))
    # SciPy's checks take longer than counting one text.
    row = copy.copy(_empty_row(kind, n_columns))
    row.data, row.indices, row.indptr = values, terms, starts
    return row


@functools.lru_cache(8)
def _empty_row(kind: Any, n_columns: int) -> Any:
    return kind((1, n_columns))
