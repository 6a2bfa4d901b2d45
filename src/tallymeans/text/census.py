"""Every term of a stream of texts, gathered and sorted on threads.

Terms are shared out among *shards* by their first bytes, as among the volumes of a dictionary. Each
shard takes its own terms from every block and sorts them, so no two threads meet. Of s shards, the
i-th numbers its terms i, i + s, i + 2s and so on. No result depends on s.
"""

import itertools
import operator
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tallymeans._engine.config import kernels, thread_count
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Array, Labels, Positions
from tallymeans._kernels.shared.text import BlockTerms, TermCounts
from tallymeans.text.analysis import Analyzer
from tallymeans.text.counting import map_texts
from tallymeans.text.vocabulary import Vocabulary

_SAMPLED_TERMS = 2**8  # of each block, to place the shards' bounds


class _Block(NamedTuple):
    terms: BlockTerms
    rows: TermCounts
    totals: Array | None


class Census:
    """With `keep_totals`, it counts each term's texts and occurrences, by the term's number."""

    def __init__(
        self, texts: Any, analyzer: Analyzer, *, keep_rows: bool, keep_totals: bool = False
    ) -> None:
        self.n_texts, self._bounds, self._shards = 0, [0], list[Any]()
        self._blocks: list[Any] = []  # each one's numbers for its terms, and its rows
        self._totals = np.zeros((2, 0), np.int64)

        def block_of(lexicon: Any, rows: TermCounts) -> _Block:
            terms = BlockTerms(lexicon, lexicon.prefixes(), np.empty(len(lexicon), np.int32))
            totals = kernels.cells.term_totals(rows, len(lexicon)) if keep_totals else None
            return _Block(terms, rows, totals)

        for batch in map_texts(texts, analyzer, block_of):
            self._add_terms([block.terms for block in batch])
            for terms, rows, totals in batch:
                self.n_texts += len(rows.starts) - 1
                if totals is not None:
                    self._add_totals(terms.numbers, totals)
                if keep_rows:
                    self._blocks.append((terms.numbers, rows))
        self.document_frequency, self.frequency = self._totals

    def __len__(self) -> int:
        return sum(map(len, self._shards))

    @property
    def _n_numbers(self) -> int:
        return len(self._shards) * max(map(len, self._shards), default=0)

    def _add_terms(self, blocks: list[BlockTerms]) -> None:
        if not self._shards:
            self._bounds = _even_bounds(blocks, min(thread_count(), len(blocks)))
            self._shards = [kernels.words.Lexicon(()) for _ in self._bounds[1:]]

        def add(number: int) -> None:
            low, high = self._bounds[number : number + 2]
            numbering = range(number, 2**31, len(self._shards))
            self._shards[number].add_between(blocks, low, high, numbering)

        run_all(add, range(len(self._shards)))
        if self._n_numbers >= 2**31:
            raise ValueError(
                f"The texts have over {len(self):,} different terms: too many to count."
            )

    def _add_totals(self, numbers: Labels, totals: Array) -> None:
        if self._n_numbers > self._totals.shape[1]:
            known, self._totals = self._totals, np.zeros((2, 2 * self._n_numbers), np.int64)
            self._totals[:, : known.shape[1]] = known
        for running, added in zip(self._totals, totals.T, strict=True):
            np.add.at(running, numbers, added)

    def in_order(self, is_kept: Array | None = None) -> Positions:
        """The numbers of the terms, or of those that are kept, sorted by their text."""
        n_shards = len(self._shards)

        def sort(number: int) -> Positions:
            own = np.arange(len(shard := self._shards[number]))
            own = own if is_kept is None else own[is_kept[number::n_shards][: len(own)]]
            return shard.in_order(own) * n_shards + number

        return np.concatenate([np.empty(0, np.int64), *run_all(sort, range(n_shards))])

    def vocabulary(self, chosen: Positions) -> Vocabulary:
        """Of these numbers, which are in order."""
        lexicon, (own, shards) = (
            kernels.words.Lexicon(()),
            np.divmod(chosen, len(self._shards) or 1),
        )
        starts = np.searchsorted(shards, np.arange(len(self._shards) + 1))
        for shard, span in zip(self._shards, itertools.pairwise(starts), strict=True):
            lexicon.add(shard, own[slice(*span)], len(chosen))
        return Vocabulary.of(lexicon)

    def counted(self, chosen: Positions) -> tuple[Vocabulary, list[TermCounts]]:
        """The vocabulary, and the blocks with a column for each of its terms. Uses up the rows."""
        columns = np.full(self._n_numbers, -1, np.int32)
        columns[chosen] = np.arange(len(chosen))

        def renumber(block: int) -> TermCounts:
            (numbers, rows), self._blocks[block] = self._blocks[block], None
            return kernels.cells.renumber(rows, columns[numbers])

        jobs: list[Callable[[], Any]] = [partial(self.vocabulary, chosen)]
        jobs += [partial(renumber, block) for block in range(len(self._blocks))]
        vocabulary, *blocks = (
            run_all(operator.call, jobs) if len(jobs) > 2 else [job() for job in jobs]
        )
        return vocabulary, blocks


def _even_bounds(blocks: list[BlockTerms], n_shards: int) -> list[int]:
    """Prefixes that cut these terms into about equal parts. No UTF-8 text starts with the last."""
    inner = []
    if n_shards > 1:
        prefixes = [
            terms.prefixes[:: 1 + len(terms.prefixes) // _SAMPLED_TERMS] for terms in blocks
        ]
        sample = np.sort(np.concatenate([np.zeros(1, np.uint64), *prefixes]))
        inner = sample[len(sample) * np.arange(1, n_shards) // n_shards].tolist()
    return sorted({0, *inner, 2**64 - 1})
