"""Counting a stream of texts a block at a time, on threads."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from scipy import sparse

from tallymeans._data.table.cells import is_missing
from tallymeans._engine.config import is_compiled, kernels, thread_count
from tallymeans._engine.threads import run_all
from tallymeans._kernels.shared.text import TermCounts, TextRules
from tallymeans.text.characters import character_kinds, composed
from tallymeans.text.vocabulary import Vocabulary

Result = TypeVar("Result")

_BLOCK_CHARACTERS = 2**20
_TEXT_OVERHEAD = 32  # in characters, so that a block of empty texts ends too


class Tokenizer(NamedTuple):
    lowercase: bool = True
    symbols: bool = False
    ngram_range: tuple[int, int] = (1, 1)
    stop_words: Iterable[str] = ()

    def map_blocks(
        self, texts: Any, use: Callable[[Any, TermCounts], Result]
    ) -> Iterator[list[Result]]:
        """Show `use` each block's own lexicon, and its counts of those terms. Yields in batches."""
        rules = TextRules(character_kinds(), self.lowercase, self.symbols, *self.ngram_range)
        stop_words, n_threads = (
            kernels.words.Lexicon(map(composed, self.stop_words)),
            thread_count(),
        )
        # Each block looks up its words anew, so blocks are smaller only where threads are many.
        most = _BLOCK_CHARACTERS // self.ngram_range[1] // (1 if n_threads <= 4 else 2)
        blocks = self._blocks(_iterate(texts), most if is_compiled() else most // 32)
        while batch := list(itertools.islice(blocks, 4 * n_threads)):
            yield run_all(
                lambda block: use(*kernels.words.count_terms(block, rules, stop_words)), batch
            )

    def matrix(self, texts: Any, vocabulary: Vocabulary) -> Any:
        lexicon = vocabulary.lexicon()

        def place(terms: Any, rows: TermCounts) -> TermCounts:
            return kernels.words.renumber(rows, lexicon.numbers_of(terms))

        return stacked([*itertools.chain(*self.map_blocks(texts, place))], len(vocabulary))

    def _blocks(self, texts: Iterator[Any], most: int) -> Iterator[list[str]]:
        block, size = [], 0
        for row, text in enumerate(texts):
            if not isinstance(text, str):
                text = _blank_if_missing(text, row)
            elif not text.isascii():
                text = composed(text.lower() if self.lowercase else text)
            block.append(text)
            size += len(text) + _TEXT_OVERHEAD
            if size >= most:
                yield block
                block, size = [], 0
        if block:
            yield block


def stacked(blocks: list[TermCounts], n_columns: int) -> Any:
    firsts = [0, *itertools.accumulate(len(block.terms) for block in blocks)]
    index_type = np.int32 if firsts[-1] < 2**31 else np.int64
    ends = (block.starts[1:] + first for block, first in zip(blocks, firsts, strict=False))
    starts = np.concatenate([[0], *ends], dtype=index_type)
    terms, counts = np.empty(firsts[-1], index_type), np.empty(firsts[-1], np.int64)

    def copy(number: int) -> None:
        cells = slice(firsts[number], firsts[number + 1])
        terms[cells], counts[cells] = blocks[number].terms, blocks[number].counts

    run_all(copy, range(len(blocks)))
    is_array = sklearn.get_config()["sparse_interface"] == "sparray"
    kind = sparse.csr_array if is_array else sparse.csr_matrix
    return kind((counts, terms, starts), shape=(len(starts) - 1, n_columns))


def _iterate(texts: Any) -> Iterator[Any]:
    if isinstance(texts, str | bytes | bytearray):
        kind = "string" if isinstance(texts, str) else "bytes object"
        raise ValueError(f"Expected an iterable of texts, not one {kind}: pass a list of strings.")
    if nw.dependencies.is_into_dataframe(texts) or getattr(texts, "ndim", 1) != 1:
        raise ValueError("Expected one column of texts, not a table: select the column.")
    if hasattr(texts, "to_pylist"):
        # Its own iterator gives scalars that wrap the strings.
        return (text.as_py() for text in texts)
    try:
        return iter(texts)
    except TypeError:
        raise TypeError(f"Expected an iterable of texts, not {type(texts).__name__}.") from None


def _blank_if_missing(text: Any, row: int) -> str:
    if isinstance(text, bytes | bytearray):
        raise TypeError(f"Text {row} is bytes: decode it to a string first.")
    if not is_missing(text):
        raise TypeError(f"Text {row} must be a string, but it is of type {type(text).__name__}.")
    return ""
