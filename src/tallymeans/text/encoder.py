"""A column of texts as counts of words."""

import functools
import itertools
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any, ClassVar, Self

import numpy as np

from tallymeans._data.errors import check_table_size
from tallymeans._data.fields import Fields
from tallymeans._data.matrices import as_rows
from tallymeans._data.table.encoders import Encoder, checked_levels
from tallymeans._data.table.reading import Table
from tallymeans._engine.config import kernels
from tallymeans._engine.rows import Rows
from tallymeans._kernels.arrays import Array, Floats, Positions
from tallymeans._kernels.shared.text import TermCounts
from tallymeans.text.analysis import Analyzer
from tallymeans.text.census import Census
from tallymeans.text.counting import count_known
from tallymeans.text.preparation import Preparation
from tallymeans.text.vocabulary import Vocabulary
from tallymeans.text.weighting import Weighting


@dataclass(frozen=True)
class Words(Encoder):
    """Until it knows any words, it has one slot, which nothing matches."""

    words: Sequence[str] = ()
    is_solitary = True
    rules: ClassVar[Analyzer] = Analyzer()
    weighting: ClassVar[Weighting] = Weighting()

    @property
    def _analyzer(self) -> Analyzer:
        """A column that names no normal form was learned under the rules' first edition."""
        if next(iter(self.kinds.values())).spelling:
            return self.rules
        return replace(self.rules, prepare=Preparation("NFC", edition=1), edition=1)

    @functools.cached_property
    def _vocabulary(self) -> Vocabulary:
        return Vocabulary(list(self.words) or [""])

    def __getstate__(self) -> dict[str, Any]:
        # A compiled lexicon cannot travel between Dask's workers.
        return {"kinds": self.kinds, "words": self.words}

    def _texts(self, table: Table) -> Array:
        return table.columns[next(iter(self.kinds))].texts()

    def encode(self, table: Table) -> Rows:
        return self._rows_of([*count_known(self._texts(table), self._analyzer, self._vocabulary)])

    def _rows_of(self, blocks: list[TermCounts]) -> Rows:
        return as_rows(self.weighting.matrix(blocks, max(1, len(self.words))), "The model")

    def learn(self, table: Table, weights: Floats | None) -> tuple[Self, Rows]:
        texts = self._texts(table)
        if weights is not None:
            texts[weights == 0] = None
        census = Census(texts, self._analyzer, keep_rows=True)
        vocabulary, blocks = census.counted(census.in_order())
        learned = replace(self, words=vocabulary.terms)
        if len(vocabulary):
            vars(learned)["_vocabulary"] = vocabulary  # whose lexicon is made already
        return learned, learned._rows_of(blocks)

    def union(self, others: Sequence[Self]) -> Self:
        # Sorted runs, which Python's sort merges.
        words = dict.fromkeys(itertools.chain(self.words, *(other.words for other in others)))
        return self if len(words) == len(self.words) else replace(self, words=sorted(words))

    def slots_of(self, other: Self) -> Positions:
        if len(other.words) == len(self.words):
            return np.arange(len(self.words))
        return self._vocabulary.columns_of(kernels.words.Lexicon(other.words)).astype(int)

    def starts(self, n_classes: int) -> Positions:
        name, n_words = next(iter(self.kinds)), len(self.words)
        cause = f"The {n_words:,} words of column {name!r}, by {n_classes:,} classes,"
        check_table_size(n_words * n_classes, cause, "Count them with WordCounter and min_df.")
        return np.arange(max(1, n_words) + 1)

    def feature_names(self, name_of: dict[Hashable, str]) -> Array:
        column = super().feature_names(name_of)[0]
        return np.array([f"{column}: {word}" for word in self._vocabulary.terms], object)

    def stored(self) -> dict[str, Any]:
        return super().stored() | {"words": list(self.words)}

    def restored(self, fields: Fields) -> Self:
        return replace(self, words=checked_levels(fields, fields.raw("words"), str))
