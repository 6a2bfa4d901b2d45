"""The estimator that turns strings into a matrix of tf-idf weights."""

from typing import Any

import numpy as np
from sklearn.exceptions import NotFittedError

from tallymeans._base.parameters import check_flag
from tallymeans._data.errors import as_floats, refuse, warn
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._kernels.arrays import Array
from tallymeans.text.counter import Batch, WordCounter
from tallymeans.text.vocabulary import Vocabulary
from tallymeans.text.weighting import NORMS, Weighting


class TfidfVectorizer(WordCounter, auto_wrap_output_keys=None):  # type: ignore[call-arg]
    """`WordCounter`'s counts, weighted. On ASCII it gives the matrix of scikit-learn's namesake.

    Parameters
    ----------
    norm : "l2", "l1" or None, default="l2"
        Each row is scaled to 1 under it.
    use_idf : bool, default=True
        Whether a term's count is multiplied by 1 + log(all texts / the texts that have it).
    smooth_idf : bool, default=True
        Whether both of those numbers are raised by one.
    sublinear_tf : bool, default=False
        Whether a count becomes 1 + log(count).
    dtype : numpy.float64 or numpy.float32, default=numpy.float64
    all others
        As for `WordCounter`.

    Attributes
    ----------
    idf_ : ndarray of shape (n_terms,)
        With `use_idf`. After `partial_fit`, it is that of all the texts so far.
    vocabulary_, fixed_vocabulary_
        As for `WordCounter`.
    """

    _optional_attributes = ("vocabulary_", "idf_")
    _private_attributes = ("_learned", "_edition", "_n_texts", "_document_frequency")
    _needs_document_frequency = True
    _n_texts: int
    _document_frequency: Array | None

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
        dtype: Any = np.float64,
        norm: str | None = "l2",
        use_idf: bool = True,
        smooth_idf: bool = True,
        sublinear_tf: bool = False,
    ) -> None:
        super().__init__(
            input=input,
            encoding=encoding,
            decode_error=decode_error,
            normalize=normalize,
            lowercase=lowercase,
            strip_accents=strip_accents,
            preprocessor=preprocessor,
            analyzer=analyzer,
            tokenizer=tokenizer,
            token_pattern=token_pattern,
            symbols=symbols,
            stop_words=stop_words,
            ngram_range=ngram_range,
            min_df=min_df,
            max_df=max_df,
            max_features=max_features,
            vocabulary=vocabulary,
            binary=binary,
            dtype=dtype,
        )
        self.norm = norm
        self.use_idf = use_idf
        self.smooth_idf = smooth_idf
        self.sublinear_tf = sublinear_tf

    @property
    def idf_(self) -> Array:
        """Each term's inverse document frequency. It may be set, beside a given vocabulary."""
        if "idf_" not in vars(self):
            raise NotFittedError("This TfidfVectorizer has no idf_: it is not fitted with use_idf.")
        return vars(self)["idf_"]

    @idf_.setter
    def idf_(self, idf: Any) -> None:
        if not self.use_idf:
            raise ValueError("`idf_` cannot be set when `use_idf=False`.")
        if self.vocabulary is not None or self.__sklearn_is_fitted__():
            self._checked_idf(idf)
        self.__dict__["idf_"] = np.asarray(idf)

    def _checked_idf(self, idf: Any) -> Array:
        values, n_terms = as_floats("idf_", idf), len(self._vocabulary())
        if values.shape != (n_terms,):
            raise ValueError(f"idf_ has the shape {values.shape}, but there are {n_terms} terms.")
        return np.require(values, requirements=["C", "A"])

    def _weighting(self) -> Weighting:
        idf = self._checked_idf(self.idf_) if self.use_idf else None
        return self._plain_weighting()._replace(idf=idf)

    def _plain_weighting(self) -> Weighting:
        counting = super()._weighting()
        for name in ("use_idf", "smooth_idf", "sublinear_tf"):
            check_flag(name, getattr(self, name))
        if not (isinstance(self.norm, str | None) and self.norm in NORMS):
            refuse("norm", self.norm, "'l1', 'l2' or None")
        dtype = np.float32 if counting.dtype == np.float32 else np.float64
        return Weighting(dtype, counting.binary, bool(self.sublinear_tf), None, self.norm)

    def _check_parameters(self) -> None:
        super()._check_parameters()
        if self._plain_weighting().dtype != np.dtype(self.dtype):
            warn(f"Weights are fractions, so a float 'dtype' should be used: {self.dtype} is not.")

    def _attributes(
        self, vocabulary: Vocabulary, batch: Batch | None, is_more: bool = False
    ) -> dict[str, Any]:
        n_texts, frequency, weights = 0, np.zeros(len(vocabulary), np.int64), {}
        if is_more and self.__sklearn_is_fitted__():
            n_texts, earlier = self._counts_so_far()
            if earlier is None:
                raise ValueError("partial_fit has no counts for a vocabulary_ that was changed.")
            frequency[: len(earlier)] = earlier
        if batch is not None:
            n_texts += batch.n_texts
            frequency[batch.columns] += batch.document_frequency
            weights = {"idf_": self._idf(n_texts, frequency)} if self.use_idf else {}
        counts = {"_n_texts": n_texts, "_document_frequency": frequency}
        return super()._attributes(vocabulary, batch) | counts | weights

    def _counts_so_far(self) -> tuple[int, Array | None]:
        is_own = self._vocabulary() is vars(self).get("_learned")
        return (self._n_texts, self._document_frequency) if is_own else (0, None)

    def _idf(self, n_texts: int, frequency: Array) -> Array:
        # Unsmoothed, a given term that no text has is taken to be in one.
        ratio = max(1, n_texts + self.smooth_idf) / np.maximum(frequency + self.smooth_idf, 1)
        return (1 + np.log(ratio)).astype(self._plain_weighting().dtype, copy=False)

    def _check_public(self, fields: Fields) -> None:
        super()._check_public(fields)
        if self.use_idf:
            fields.table("idf_", (len(fields.raw("vocabulary_")),), "finite", "df")

    def _store_private(self) -> dict[str, Any]:
        n_texts, frequency = self._counts_so_far()
        return super()._store_private() | {"n_texts": n_texts, "document_frequency": frequency}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        state, frequency = super()._restore_private(fields), fields.raw("document_frequency")
        if frequency is not None:
            frequency = fields.table("document_frequency", (len(state["_learned"]),), COUNTS, "l")
        return state | {"_n_texts": fields.whole("n_texts"), "_document_frequency": frequency}
