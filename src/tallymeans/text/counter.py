"""The estimator that turns strings into a matrix of word counts."""

import itertools
from collections.abc import Iterable
from numbers import Integral, Real
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse
from sklearn.base import TransformerMixin
from sklearn.callback import with_callbacks
from sklearn.exceptions import NotFittedError
from sklearn.utils import Tags, check_array, metadata_routing
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import Estimator, all_or_nothing
from tallymeans._base.parameters import check_flag, check_whole
from tallymeans._base.progress import Task
from tallymeans._data.errors import refuse
from tallymeans._data.fields import Fields
from tallymeans._data.matrices import check_width
from tallymeans._kernels.arrays import Array, Positions
from tallymeans._kernels.shared.text import TermCounts
from tallymeans.text.analysis import Analyzer
from tallymeans.text.census import Census
from tallymeans.text.characters import EDITION
from tallymeans.text.counting import count_known
from tallymeans.text.options import TextOptions
from tallymeans.text.phrases import given_vocabulary
from tallymeans.text.vocabulary import Vocabulary, is_strings, terms_in_order
from tallymeans.text.weighting import Weighting

_NOT_METADATA = {"raw_documents": metadata_routing.UNUSED}


class Batch(NamedTuple):
    """How many texts were learned from at once, and how many of them have each of some columns."""

    n_texts: int
    columns: Array | slice
    document_frequency: Array


class WordCounter(TextOptions, TransformerMixin, Estimator, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """Count the terms of texts in any script. On ASCII it gives `CountVectorizer`'s matrix.

    A word is two or more letters, digits or underscores, with their marks, or one Korean syllable.
    A run of a script without spaces gives its characters and their adjacent pairs. A missing text
    is an empty row.

    Parameters
    ----------
    input, encoding, decode_error
        Texts are strings: `input` must be "content", and the other two have no effect.
    normalize : "NFKC", "NFC" or None, default="NFKC"
        Unicode's normal form. NFKC takes wide, styled and joined letters for plain ones.
    lowercase : bool, default=True
    strip_accents : "unicode", "ascii" or callable, optional
        "ascii" also drops every character that has no ASCII form.
    preprocessor : callable, optional
        Makes a string of each text, in place of `lowercase` and `strip_accents`.
    analyzer : "word", "char", "char_wb" or callable, default="word"
        What n-grams are made of. "char_wb" stays within each word, with a space on either side.
        A callable gets each text as it came, and returns its terms.
    tokenizer : callable, optional
        Cuts a prepared text into strings, which are counted as they are.
    token_pattern : "auto" or str, default="auto"
        A regular expression for tokens, in place of the words above.
    symbols : bool, default=False
        Whether each sign, such as £ or !, counts as a word.
    stop_words : "english" or collection of str, optional
        Words to leave out, before n-grams are formed. They are read as the texts are.
    ngram_range : (int, int), default=(1, 1)
        The fewest and most consecutive words or characters in a term.
    min_df, max_df : int or float, default=1 and 1.0
        The fewest and most texts that a term may be in; a float is a share of them.
    max_features : int, optional
        Keep only this many of the most frequent terms. Ties go by the terms' order.
    vocabulary : mapping from term to column, or iterable of terms, optional
        Count these terms and learn none. They are read as the texts are.
    binary : bool, default=False
        Whether every count above 1 becomes 1.
    dtype : dtype, default=numpy.int64

    Attributes
    ----------
    vocabulary_ : dict
        Each term's column.
    fixed_vocabulary_ : bool
        Whether `vocabulary` was given.
    """

    _optional_attributes: tuple[str, ...] = ("vocabulary_",)
    _private_attributes: tuple[str, ...] = ("_learned", "_edition")
    _needs_document_frequency = False
    # The texts are the data, and not metadata to be routed.
    __metadata_request__fit = __metadata_request__partial_fit = _NOT_METADATA
    __metadata_request__transform = _NOT_METADATA
    fixed_vocabulary_: bool
    _learned: Vocabulary

    def __init__(
        self,
        *,
        input: str = "content",
        encoding: str = "utf-8",
        decode_error: str = "strict",
        normalize: str | None = "NFKC",
        lowercase: bool = True,
        strip_accents: Any = None,
        preprocessor: Any = None,
        analyzer: Any = "word",
        tokenizer: Any = None,
        token_pattern: str | None = "auto",
        symbols: bool = False,
        stop_words: Any = None,
        ngram_range: tuple[int, int] = (1, 1),
        min_df: float = 1,
        max_df: float = 1.0,
        max_features: int | None = None,
        vocabulary: Any = None,
        binary: bool = False,
        dtype: Any = np.int64,
    ) -> None:
        self.input = input
        self.encoding = encoding
        self.decode_error = decode_error
        self.normalize = normalize
        self.lowercase = lowercase
        self.strip_accents = strip_accents
        self.preprocessor = preprocessor
        self.analyzer = analyzer
        self.tokenizer = tokenizer
        self.token_pattern = token_pattern
        self.symbols = symbols
        self.stop_words = stop_words
        self.ngram_range = ngram_range
        self.min_df = min_df
        self.max_df = max_df
        self.max_features = max_features
        self.vocabulary = vocabulary
        self.binary = binary
        self.dtype = dtype

    @property
    def vocabulary_(self) -> dict[str, int]:
        """Each term's column. Counting needs no dict, so it is made when it is first read."""
        if "vocabulary_" in self.__dict__:
            return self.__dict__["vocabulary_"]
        if "_learned" not in self.__dict__:
            raise NotFittedError(
                f"This {type(self).__name__} has no vocabulary_ yet: call fit first."
            )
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
        """Learn the vocabulary afresh, and return the texts' matrix."""
        blocks = self._learn(raw_documents, params, keep_rows=True)
        return self._weighting().matrix(blocks, len(self._learned))

    @all_or_nothing
    def partial_fit(self, raw_documents: Iterable[Any], y: Any = None) -> Self:
        """Append the texts' new terms as new columns. The old columns stay as they are.

        A model fitted on the old columns follows with ``model.widen(len(counter.vocabulary_))``.
        """
        if not self.__sklearn_is_fitted__():
            self._warn_of_idle_options(self._analyzer())
        self._check_parameters()
        if self.vocabulary is not None:
            vocabulary = self._vocabulary()
            _, batch = self._count_given(raw_documents, self._analyzer(), vocabulary, False)
        elif self._prunes():
            raise ValueError(
                "partial_fit cannot apply min_df, max_df or max_features, which need all the "
                "texts at once. Leave them at their defaults, or use fit."
            )
        else:
            known = self._vocabulary() if self.__sklearn_is_fitted__() else Vocabulary([])
            needs = self._needs_document_frequency
            census = Census(raw_documents, self._analyzer(), keep_rows=False, keep_totals=needs)
            vocabulary, columns = known.followed_by(census.vocabulary(met := census.in_order()))
            batch = Batch(census.n_texts, columns, census.document_frequency[met if needs else []])
        self._publish(self._attributes(vocabulary, batch, is_more=True))
        return self

    def transform(self, raw_documents: Iterable[Any]) -> Any:
        """A CSR matrix with a row for each text. Unknown terms are left out."""
        vocabulary, weighting = self._vocabulary(), self._weighting()
        blocks = list(count_known(raw_documents, self._analyzer(), vocabulary))
        return weighting.matrix(blocks, len(vocabulary))

    def inverse_transform(self, X: Any) -> list[Array]:
        """For each row, the terms that it has, in the order of their columns."""
        terms = self.get_feature_names_out()
        is_there = sparse.csr_array(check_array(X, accept_sparse=True) != 0).sorted_indices()
        check_width(is_there.shape[1], len(terms), type(self).__name__)
        found = terms[is_there.indices]
        return [found[slice(*span)].astype(str) for span in itertools.pairwise(is_there.indptr)]

    def get_feature_names_out(self, input_features: Any = None) -> Array:
        """The term of each column."""
        return np.array(self._terms(), object)

    def _terms(self) -> list[str]:
        return self._vocabulary().terms

    @with_callbacks
    def _learn(self, texts: Any, params: dict[str, Any], keep_rows: bool) -> list[TermCounts]:
        self._edition = EDITION
        analyzer, needs = self._analyzer(), self._needs_document_frequency
        self._check_parameters()
        self._warn_of_idle_options(analyzer)
        task = Task.of_fit(self, texts, None, None, params)
        if self.vocabulary is not None:
            vocabulary = given_vocabulary(analyzer, terms_in_order(self.vocabulary))
            blocks, batch = self._count_given(texts, analyzer, vocabulary, keep_rows)
        else:
            keep_totals = needs or self._prunes()
            census = Census(texts, analyzer, keep_rows=keep_rows, keep_totals=keep_totals)
            vocabulary, blocks = census.counted(chosen := self._choose_terms(census))
            frequency = census.document_frequency[chosen if needs else []]
            batch = Batch(census.n_texts, slice(None), frequency)
        self._publish(self._attributes(vocabulary, batch))
        task.end(dict)
        return blocks

    def _count_given(
        self, texts: Any, analyzer: Analyzer, vocabulary: Vocabulary, keep_rows: bool
    ) -> tuple[list[TermCounts], Batch]:
        blocks, n_texts, frequency = [], 0, np.zeros(len(vocabulary), np.int64)
        for rows in count_known(texts, analyzer, vocabulary):
            n_texts += len(rows.starts) - 1
            blocks += [rows] * keep_rows
            if self._needs_document_frequency:
                np.add.at(frequency, rows.terms, 1)
        return blocks, Batch(n_texts, slice(None), frequency)

    def _prunes(self) -> bool:
        keeps_rare = self.min_df == 0 or (isinstance(self.min_df, Integral) and self.min_df == 1)
        keeps_common = self.max_df == 1 and not isinstance(self.max_df, Integral)
        return not (keeps_rare and keeps_common) or self.max_features is not None

    def _choose_terms(self, census: Census) -> Positions:
        if len(census) == 0:
            raise ValueError("The texts give an empty vocabulary: no words, or only stop words.")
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

    def _attributes(
        self, vocabulary: Vocabulary, batch: Batch | None, is_more: bool = False
    ) -> dict[str, Any]:
        is_given = self.vocabulary is not None
        return {"_learned": vocabulary, "_edition": self._edition, "fixed_vocabulary_": is_given}

    def _vocabulary(self) -> Vocabulary:
        if not self.__sklearn_is_fitted__():
            if self.vocabulary is None:
                check_is_fitted(self)
            given = given_vocabulary(self._analyzer(), terms_in_order(self.vocabulary))
            self.__dict__.update(self._attributes(given, None))
        learned = self._learned if "_learned" in vars(self) else Vocabulary([])
        if "vocabulary_" in self.__dict__ or learned.edited_columns is not None:
            read_as = {t: r for t, r in learned.read_as.items() if r not in self.vocabulary_}
            return Vocabulary(terms_in_order(self.vocabulary_), read_as)
        return learned

    def _weighting(self) -> Weighting:
        check_flag("binary", self.binary)
        try:
            dtype = np.dtype(self.dtype)
        except TypeError:
            dtype = np.dtype(object)
        if dtype.kind not in "biuf" or dtype == np.float16 or not dtype.isnative:
            refuse("dtype", self.dtype, "bool, an integer type, float32 or float64")
        return Weighting(dtype, bool(self.binary))

    def _check_parameters(self) -> None:
        WordCounter._weighting(self)
        check_whole("max_features", self.max_features, 1, also=(None,))
        for name, limit in (("min_df", self.min_df), ("max_df", self.max_df)):
            if not (isinstance(limit, Real) and 0 <= float(limit) <= 1):
                check_whole(name, limit, 1)

    def _check_public(self, fields: Fields) -> None:
        fields.taken["fixed_vocabulary_"] = self.vocabulary is not None

    def _check_loaded(self) -> None:
        self._analyzer()
        self._weighting()

    def _store_private(self) -> dict[str, Any]:
        vocabulary = self._vocabulary()
        stored = {"vocabulary_": vocabulary.terms, "read_as": vocabulary.read_as}
        return stored | {"edition": self._edition}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        terms = fields.value(
            "vocabulary_", "a list of strings", lambda v: isinstance(v, list) and is_strings(v)
        )
        if "edition" in fields:
            edition = fields.value("edition", "1 or 2", lambda n: n in range(1, EDITION + 1))
            read_as = fields.value("read_as", "a dict of strings", lambda v: is_strings(v.values()))
            state = {"_learned": Vocabulary(terms, read_as), "_edition": edition}
        else:
            state = {"_learned": Vocabulary(terms), "_edition": 1, "normalize": "NFC"}
        if fields.is_checked and state["_learned"].has_repeats():
            fields.refuse("vocabulary_", "a list of distinct values")
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        if "normalize" not in state:
            edition = {"_edition": 1} if "fixed_vocabulary_" in state else {}
            state = vars(WordCounter(normalize="NFC")) | edition | state
        super().__setstate__(state)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.string, tags.input_tags.two_d_array = True, False
        tags.requires_fit = self.vocabulary is None or self._needs_document_frequency
        return tags
