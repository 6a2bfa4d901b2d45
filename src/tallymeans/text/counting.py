"""Counting a stream of texts a block at a time, on threads."""

import itertools
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple, TypeVar

import narwhals.stable.v2 as nw
import numpy as np
import sklearn
from scipy import sparse

from tallymeans._base.cells import is_missing
from tallymeans._engine.config import is_compiled, kernels, thread_count
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arguments import Array, Labels, Positions, TermCounts, TextRules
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

    def map_blocks(self, texts: Any, use: Callable[[Any, TermCounts], Result]) -> Iterator[Result]:
        """Show `use` each block's own lexicon, and its counts of those terms."""
        rules = TextRules(character_kinds(), self.lowercase, self.symbols, *self.ngram_range)
        stop_words = kernels.words.Lexicon(map(composed, self.stop_words))
        blocks = self._blocks(_iterate(texts))
        while batch := list(itertools.islice(blocks, 4 * thread_count())):
            yield from run_all(
                lambda block: use(*kernels.words.count_terms(block, rules, stop_words)), batch
            )

    def matrix(self, texts: Any, vocabulary: Vocabulary) -> Any:
        lexicon = vocabulary.lexicon()

        def place(terms: Any, rows: TermCounts) -> TermCounts:
            return kernels.words.renumber(rows, lexicon.numbers_of(terms, add=False))

        return _stacked(list(self.map_blocks(texts, place)), len(vocabulary))

    def _blocks(self, texts: Iterator[Any]) -> Iterator[list[str]]:
        most = _BLOCK_CHARACTERS // self.ngram_range[1] // (1 if is_compiled() else 32)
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


class Census:
    """Every term of some texts, numbered as they came, with the counts behind them."""

    def __init__(self, texts: Any, tokenizer: Tokenizer, keep_rows: bool) -> None:
        self.lexicon, self.n_texts = kernels.words.Lexicon(()), 0
        self._blocks: list[tuple[Labels, TermCounts]] = []
        self._totals = np.zeros((2, 0))

        def tally(terms: Any, rows: TermCounts) -> tuple[Any, TermCounts, list[Array]]:
            return terms, rows, [np.bincount(rows.terms), np.bincount(rows.terms, rows.counts)]

        for terms, rows, totals in tokenizer.map_blocks(texts, tally):
            numbers = self.lexicon.numbers_of(terms, add=True)
            if len(self.lexicon) > self._totals.shape[1]:
                known, self._totals = self._totals, np.zeros((2, 2 * len(self.lexicon)))
                self._totals[:, : known.shape[1]] = known
            for running, added in zip(self._totals, totals, strict=True):
                running[numbers] += added
            self.n_texts += len(rows.starts) - 1
            if keep_rows:
                self._blocks.append((numbers, rows))
        #: For each term: the texts that have it, and its count in them all.
        self.spread, self.frequency = self._totals[:, : len(self.lexicon)]

    def all_in_order(self) -> Positions:
        return self.lexicon.in_order(np.arange(len(self.lexicon)))

    def vocabulary(self, chosen: Positions) -> Vocabulary:
        return Vocabulary.of(self.lexicon.select(chosen))

    def matrix(self, chosen: Positions) -> Any:
        """The texts' counts, with a column for each chosen term."""
        columns = np.full(len(self.lexicon), -1, np.int32)
        columns[chosen] = np.arange(len(chosen))
        blocks = run_all(
            lambda block: kernels.words.renumber(block[1], columns[block[0]]), self._blocks
        )
        return _stacked(blocks, len(chosen))


def _stacked(blocks: list[TermCounts], n_columns: int) -> Any:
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
