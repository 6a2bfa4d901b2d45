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


class Vocabulary:
    """Distinct terms in the order of their columns."""

    def __init__(self, terms: list[str]) -> None:
        self.terms = terms
        self._lexicons: dict[str, Any] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.terms,)

    def _lexicon(self) -> Any:
        """The terms' lexicon on this backend, made when it is first needed."""
        if (backend := kernels.words.BACKEND) not in self._lexicons:
            self._lexicons[backend] = kernels.words.Lexicon(self.terms)
        return self._lexicons[backend]

    def count(self, texts: Any, tokenizer: Tokenizer) -> Any:
        lexicon = self._lexicon()

        def place(terms: Any, rows: TermCounts) -> TermCounts:
            return kernels.words.renumber(rows, lexicon.numbers_of(terms, add=False))

        return _stacked(list(tokenizer.map_blocks(texts, place)), len(self.terms))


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
                self._totals = np.pad(self._totals, [(0, 0), (0, len(self.lexicon))])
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
        lexicon = self.lexicon.select(chosen)
        vocabulary = Vocabulary(lexicon.words())
        vocabulary._lexicons[kernels.words.BACKEND] = lexicon
        return vocabulary

    def matrix(self, chosen: Positions) -> Any:
        """The texts' counts, with a column for each chosen term."""
        columns = np.full(len(self.lexicon), -1, np.int32)
        columns[chosen] = np.arange(len(chosen))
        blocks = run_all(
            lambda block: kernels.words.renumber(block[1], columns[block[0]]), self._blocks
        )
        return _stacked(blocks, len(chosen))


def _stacked(blocks: list[TermCounts], n_columns: int) -> Any:
    ends, n_cells = [np.zeros(1, np.int64)], 0
    for block in blocks:
        ends.append(block.starts[1:] + n_cells)
        n_cells += len(block.terms)
    index_type = np.int32 if n_cells < 2**31 else np.int64
    starts = np.concatenate(ends, dtype=index_type)
    terms = np.concatenate([np.empty(0, index_type), *(block.terms for block in blocks)])
    counts = np.concatenate([np.empty(0, np.int64), *(block.counts for block in blocks)])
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
