"""The estimator that turns strings into a matrix of word counts."""

from collections import Counter
from collections.abc import Iterable, Mapping
from numbers import Integral, Real
from typing import Any, Self

import numpy as np
from sklearn.base import TransformerMixin
from sklearn.callback import with_callbacks
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS
from sklearn.utils import Tags, metadata_routing
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import Estimator, all_or_nothing
from tallymeans._base.parameters import check_flag, check_whole
from tallymeans._base.progress import Task
from tallymeans._data.errors import refuse, warn
from tallymeans._data.fields import Fields
from tallymeans._kernels.arrays import Array, Positions
from tallymeans.text.census import Census
from tallymeans.text.characters import composed
from tallymeans.text.counting import Tokenizer
from tallymeans.text.vocabulary import Vocabulary

_NOT_METADATA = {"raw_documents": metadata_routing.UNUSED}


class WordCounter(TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Count the words of texts in any script. On ASCII it gives `CountVectorizer`'s matrix.

    A word is two or more letters, digits or underscores, with their marks. A run of a script
    without spaces gives its characters and their adjacent pairs. A missing text is an empty row.

    Parameters
    ----------
    lowercase : bool, default=True
    symbols : bool, default=False
        Whether each sign, such as £ or !, counts as a word.
    stop_words : "english" or collection of str, optional
        Words to leave out, before n-grams are formed.
    ngram_range : (int, int), default=(1, 1)
        The fewest and most consecutive words in a term.
    min_df, max_df : int or float, default=1 and 1.0
        The fewest and most texts that a term may be in; a float is a share of them.
    max_features : int, optional
        Keep only this many of the most frequent terms. Ties go by the terms' order.
    vocabulary : mapping from term to column, or iterable of terms, optional
        Count these terms and learn none.
    binary : bool, default=False
        Whether every count above 1 becomes 1.

    Attributes
    ----------
    vocabulary_ : dict
        Each term's column.
    fixed_vocabulary_ : bool
        Whether `vocabulary` was given.
    """

    _optional_attributes = ("vocabulary_",)
    _private_attributes = ("_learned",)
    # The texts are the data, and not metadata to be routed.
    __metadata_request__fit = __metadata_request__partial_fit = _NOT_METADATA
    __metadata_request__transform = _NOT_METADATA
    fixed_vocabulary_: bool
    _learned: Vocabulary

    def __init__(
        self,
        *,
        lowercase: bool = True,
        symbols: bool = False,
        stop_words: Any = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
    ) -> None:
        self.lowercase = lowercase
        self.symbols = symbols
        self.stop_words = stop_words
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.vocabulary = vocabulary
        self.binary = binary

    @property
    def vocabulary_(self) -> dict[str, int]:
        """Each term's column. Counting needs no dict, so it is made when it is first read."""
        if "vocabulary_" in self.__dict__:
            return self.__dict__["vocabulary_"]
        if "_learned" not in self.__dict__:
            raise NotFittedError("This WordCounter has no vocabulary_ yet: call fit first.")
        return self._learned.columns

    @vocabulary_.setter
    def vocabulary_(self, columns: dict[str, int]) -> None:
        self.__dict__["vocabulary_"] = columns

    @vocabulary_.deleter
    def vocabulary_(self) -> None:
        del self.__dict__["vocabulary_" if "vocabulary_" in self.__dict__ else "_learned"]

    def __sklearn_is_fitted__(self) -> bool:
        return "_learned" in self.__dict__ or "vocabulary_" in self.__dict__

    @all_or_nothing
    def fit(self, raw_documents: Iterable[Any], y: Any = None, **params: Any) -> Self:
        """Learn the vocabulary afresh. The texts may be any iterable, and are read once."""
        self._learn(raw_documents, params, keep_rows=False)
        return self

    @all_or_nothing
    def fit_transform(self, raw_documents: Iterable[Any], y: Any = None, **params: Any) -> Any:
        """Learn the vocabulary afresh, and return the texts' counts."""
        return self._finished(self._learn(raw_documents, params, keep_rows=True))

    @all_or_nothing
    def partial_fit(self, raw_documents: Iterable[Any], y: Any = None) -> Self:
        """Append the texts' new terms as new columns. The old columns stay as they are.

        A model fitted on the old columns follows with ``model.widen(len(counter.vocabulary_))``.
        """
        if self.vocabulary is not None:
            return self.fit(raw_documents)
        self._check_pruning()
        if self._prunes():
            raise ValueError(
                "partial_fit cannot apply min_df, max_df or max_features, which need all the "
                "texts at once. Leave them at their defaults, or use fit."
            )
        known = self._vocabulary() if self.__sklearn_is_fitted__() else Vocabulary([])
        census = Census(raw_documents, self._tokenizer(), keep_rows=False)
        met = census.vocabulary(census.in_order())
        self._publish(self._term_attributes(known.followed_by(met)))
        return self

    def transform(self, raw_documents: Iterable[Any]) -> Any:
        """A CSR matrix of int64 counts, a row for each text. Unknown terms are left out."""
        return self._finished(self._tokenizer().matrix(raw_documents, self._vocabulary()))

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The term of each column."""
        return np.array(self._vocabulary().terms, object)

    @with_callbacks
    def _learn(self, texts: Any, params: dict[str, Any], keep_rows: bool) -> Any:
        tokenizer = self._tokenizer()
        self._check_pruning()
        task = Task.of_fit(self, texts, None, None, params)
        if self.vocabulary is not None:
            vocabulary = self._given_vocabulary()
            counts = tokenizer.matrix(texts, vocabulary)
        else:
            census = Census(texts, tokenizer, keep_rows=keep_rows, keep_totals=self._prunes())
            chosen = self._choose_terms(census)
            vocabulary, counts = census.counted(chosen)
        self._publish(self._term_attributes(vocabulary))
        task.end(dict)
        return counts

    def _prunes(self) -> bool:
        keeps_rare = self.min_df == 0 or (isinstance(self.min_df, Integral) and self.min_df == 1)
        keeps_common = self.max_df == 1 and not isinstance(self.max_df, Integral)
        return not (keeps_rare and keeps_common) or self.max_features is not None

    def _choose_terms(self, census: Census) -> Positions:
        if len(census) == 0:
            raise ValueError("Empty vocabulary: the texts have no words, or only stop words.")
        if not self._prunes():
            return census.in_order()
        least, most = (
            limit if isinstance(limit, Integral) else limit * census.n_texts
            for limit in (self.min_df, self.max_df)
        )
        if most < least:
            raise ValueError(f"max_df allows {most:g} texts, fewer than min_df's {least:g}.")
        n_texts = census.document_frequency
        chosen = census.in_order((n_texts >= least) & (n_texts <= most))
        if len(chosen) == 0:
            raise ValueError("After pruning, no terms remain. Lower min_df, or raise max_df.")
        if self.max_features is None:
            return chosen
        frequency = (census.document_frequency if self.binary else census.frequency)[chosen]
        return chosen[np.sort(np.argsort(-frequency, kind="stable")[: self.max_features])]

    def _term_attributes(self, vocabulary: Vocabulary) -> dict[str, Any]:
        return {"_learned": vocabulary, "fixed_vocabulary_": self.vocabulary is not None}

    def _vocabulary(self) -> Vocabulary:
        if not self.__sklearn_is_fitted__():
            if self.vocabulary is None:
                check_is_fitted(self)
            self._publish(self._term_attributes(self._given_vocabulary()))
        if "vocabulary_" in self.__dict__ or self._learned.edited_columns is not None:
            return Vocabulary(_terms_in_order(self.vocabulary_))
        return self._learned

    def _given_vocabulary(self) -> Vocabulary:
        terms = list(map(composed, _terms_in_order(self.vocabulary)))
        if (vocabulary := Vocabulary(terms)).has_repeats():
            repeated = Counter(terms).most_common(1)[0][0]
            raise ValueError(f"Duplicate term in vocabulary: {repeated!r}.")
        if self.lowercase and (upper := next((t for t in terms if t != t.lower()), None)):
            warn(f"The vocabulary has capitals, as in {upper!r}, which lowercased text never has.")
        return vocabulary

    def _tokenizer(self) -> Tokenizer:
        for name in ("lowercase", "symbols", "binary"):
            check_flag(name, getattr(self, name))
        sizes = self.ngram_range
        is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2
        if not (
            is_pair and all(isinstance(n, Integral) for n in sizes) and 0 < sizes[0] <= sizes[1]
        ):
            refuse("ngram_range", sizes, "two whole numbers, with 1 <= fewest <= most")
        stop_words = () if self.stop_words is None else self.stop_words
        if isinstance(stop_words, str) and stop_words == "english":
            stop_words = ENGLISH_STOP_WORDS
        elif not _is_strings(stop_words):
            refuse("stop_words", stop_words, "'english', a collection of strings or None")
        return Tokenizer(bool(self.lowercase), bool(self.symbols), sizes, stop_words)

    def _check_pruning(self) -> None:
        check_whole("max_features", self.max_features, 1, also=(None,))
        for name, limit in (("min_df", self.min_df), ("max_df", self.max_df)):
            if not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
                check_whole(name, limit, 1)

    def _finished(self, counts: Any) -> Any:
        if self.binary:
            counts.data[:] = 1
        return counts

    def _check_public(self, fields: Fields) -> None:
        fields.taken["fixed_vocabulary_"] = self.vocabulary is not None

    def _check_loaded(self) -> None:
        self._tokenizer()

    def _store_private(self) -> dict[str, Any]:
        return {"vocabulary_": self._vocabulary().terms}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        terms = fields.value(
            "vocabulary_", "a list of strings", lambda v: isinstance(v, list) and _is_strings(v)
        )
        vocabulary = Vocabulary(terms)
        if fields.is_checked and vocabulary.has_repeats():
            fields.refuse("vocabulary_", "a list of distinct values")
        return {"_learned": vocabulary}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.requires_fit = self.vocabulary is None
        return tags


def _is_strings(values: Any) -> bool:
    is_collection = hasattr(values, "__len__") and not isinstance(values, str)
    return is_collection and all(isinstance(value, str) for value in values)


def _terms_in_order(vocabulary: Any) -> list[str]:
    if isinstance(vocabulary, Iterable) and not hasattr(vocabulary, "__len__"):
        vocabulary = list(vocabulary)
    if not _is_strings(vocabulary) or len(vocabulary) == 0:
        raise ValueError("The vocabulary must be a collection of one or more strings.")
    if isinstance(vocabulary, Mapping):
        if set(vocabulary.values()) != set(range(len(vocabulary))):
            raise ValueError(
                f"The vocabulary's columns must be 0 to {len(vocabulary) - 1}, each used once."
            )
        return sorted(vocabulary, key=vocabulary.__getitem__)
    return sorted(vocabulary) if isinstance(vocabulary, set | frozenset) else list(vocabulary)
