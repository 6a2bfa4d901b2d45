"""Counting a stream of texts a block at a time, on threads."""

import itertools
import math
from collections.abc import Callable, Iterator
from typing import Any

from tallymeans._engine.config import is_compiled, kernels, thread_count
from tallymeans._engine.steps import cut
from tallymeans._engine.threads import run_all
from tallymeans._kernels.shared.text import TermCounts
from tallymeans.text.analysis import YOUR_JOB, Analyzer
from tallymeans.text.vocabulary import Vocabulary

_BLOCK_CHARACTERS = 2**20
_MOST_PARTS = 8  # of a full block
_TEXT_OVERHEAD = 32  # in characters, so that a block of empty texts ends too
_TOKEN_SIZE = 16  # in characters: each is an object
#: In characters or tokens. A count has 32 bits.
_LONGEST_TEXT = 2**32 - 2


def map_texts[Result](
    texts: Any, analyzer: Analyzer, use: Callable[[Any, TermCounts], Result]
) -> Iterator[list[Result]]:
    """Show `use` each block's own lexicon, and its counts of those terms. Yields in batches.

    A user's functions are called in order, by the calling thread alone.
    """
    rules, stop_words = analyzer.rules(), analyzer.stop_lexicon()
    if hasattr(type(texts), "to_list") and getattr(texts, "shape", None) == (1,):
        texts = texts.to_list()
    if type(texts) is list and len(texts) == 1:
        (block,) = _blocks(iter(texts), analyzer, 0)
        yield [use(*kernels.words.count_terms(block, rules, stop_words))]
        return
    n_threads = thread_count()
    # Each block looks up its words anew, so blocks are smaller only where threads are many.
    most = 1 + _BLOCK_CHARACTERS // rules.longest // (1 if n_threads <= 4 else 2)
    blocks = _blocks(_iterate(texts), analyzer, most if is_compiled() else most // 32)
    while batch := list(itertools.islice(blocks, 4 * n_threads)):
        if len(batch) < n_threads:
            batch = [
                part for block in batch for part in _parts(block, n_threads // len(batch), most)
            ]
        yield run_all(lambda b: use(*kernels.words.count_terms(b, rules, stop_words)), batch)


def count_known(texts: Any, analyzer: Analyzer, vocabulary: Vocabulary) -> Iterator[TermCounts]:
    """Blocks whose terms are the vocabulary's columns. Unknown terms are left out."""
    vocabulary.lexicons()  # once, and not by each thread

    def place(terms: Any, rows: TermCounts) -> TermCounts:
        return kernels.cells.renumber(rows, vocabulary.columns_of(terms))

    return itertools.chain.from_iterable(map_texts(texts, analyzer, place))


def _blocks(texts: Iterator[Any], analyzer: Analyzer, most: int) -> Iterator[list[Any]]:
    block, size = list[Any](), 0
    skips_ascii, unit = analyzer.scans_raw_ascii, 1 if analyzer.tokenize is None else _TOKEN_SIZE
    for row, text in enumerate(texts):
        if not (skips_ascii and isinstance(text, str) and text.isascii()):
            text = analyzer.scannable(text, row)
        block.append(text)
        size += unit * len(text) + _TEXT_OVERHEAD
        if size >= most:
            if len(text) > _LONGEST_TEXT:
                raise ValueError(f"Text {row} is too long: the limit is {_LONGEST_TEXT:,}.")
            yield block
            block, size = [], 0
    if block:
        yield block


def _parts(block: list[Any], most_parts: int, full_size: int) -> list[list[Any]]:
    """So that a few blocks still keep the threads busy."""
    n_parts = min(most_parts, 1 + _MOST_PARTS * sum(map(len, block)) // full_size)
    return [block[span] for span in cut(range(len(block)), math.ceil(len(block) / n_parts))]


def _iterate(texts: Any) -> Iterator[Any]:
    if isinstance(texts, str | bytes | bytearray):
        kind = "string" if isinstance(texts, str) else "bytes"
        raise ValueError(
            f"Iterable over raw text documents expected, {kind} object received. "
            f"Pass a list of strings. {YOUR_JOB}"
        )
    if len(getattr(texts, "shape", [0])) != 1 or hasattr(type(texts), "collect_schema"):
        raise ValueError("Expected one column of texts, not a table: select the column.")
    if hasattr(type(texts), "to_pylist"):
        # Its own iterator gives scalars that wrap the strings.
        return (text.as_py() for text in texts)
    try:
        return iter(texts)
    except TypeError:
        raise TypeError(f"Expected an iterable of texts, not {type(texts).__name__}.") from None
