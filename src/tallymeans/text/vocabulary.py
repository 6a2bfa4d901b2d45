"""A vocabulary as a list, as a dict and as the kernels' lexicon."""

from typing import Any

import numpy as np

from tallymeans._engine.config import kernels


class Vocabulary:
    """Distinct terms in the order of their columns. Each form of them is made when it is needed."""

    def __init__(self, terms: list[str] | None) -> None:
        self._terms = terms
        self._lexicons: dict[str, Any] = {}
        self._columns: dict[str, int] | None = None

    @staticmethod
    def of(lexicon: Any) -> "Vocabulary":
        vocabulary = Vocabulary(None)
        vocabulary._lexicons[kernels.words.BACKEND] = lexicon
        return vocabulary

    def __reduce__(self) -> tuple[Any, ...]:
        return Vocabulary, (self.terms,), {"_columns": self.edited_columns}

    def __len__(self) -> int:
        return len(self._first_lexicon() if self._terms is None else self._terms)

    @property
    def terms(self) -> list[str]:
        if self._terms is None:
            self._terms = self._first_lexicon().words()
        return self._terms

    @property
    def columns(self) -> dict[str, int]:
        if self._columns is None:
            # Unlike dict(zip(...)), a comprehension lets Ctrl-C in.
            self._columns = {term: column for column, term in enumerate(self.terms)}
        return self._columns

    @property
    def edited_columns(self) -> dict[str, int] | None:
        """`columns`, if a user has added terms to it or taken some away."""
        return None if self._columns is None or len(self._columns) == len(self) else self._columns

    def _first_lexicon(self) -> Any:
        # A copy, since another thread may add one.
        return next(iter(self._lexicons.copy().values()))

    def lexicon(self) -> Any:
        """The terms' lexicon on this backend."""
        if (backend := kernels.words.BACKEND) not in self._lexicons:
            self._lexicons[backend] = kernels.words.Lexicon(self.terms)
        return self._lexicons[backend]

    def has_repeats(self) -> bool:
        return len(self.lexicon()) < len(self)

    def followed_by(self, other: "Vocabulary") -> "Vocabulary":
        """These terms, and then those of the other that are new."""
        lexicon = self.lexicon().select(np.arange(len(self)))
        lexicon.numbers_of(other.lexicon(), add=True)
        return Vocabulary.of(lexicon)
