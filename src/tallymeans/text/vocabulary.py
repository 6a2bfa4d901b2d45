"""A vocabulary as a list, as a dict and as the kernels' lexicon."""

from typing import Any

import numpy as np

from tallymeans._engine.config import kernels


def _noting(name: str) -> Any:
    def change(columns: "_Columns", *arguments: Any, **options: Any) -> Any:
        columns.is_edited = True
        return getattr(dict, name)(columns, *arguments, **options)

    return change


class _Columns(dict[str, int]):
    """A dict that notes any change, since checking all of it would take longer than counting."""

    is_edited = False
    __setitem__, __delitem__, __ior__ = map(_noting, ["__setitem__", "__delitem__", "__ior__"])
    pop, popitem, clear = map(_noting, ["pop", "popitem", "clear"])
    update, setdefault = map(_noting, ["update", "setdefault"])

    def __reduce__(self) -> tuple[Any, ...]:
        return dict, (dict(self),)


class Vocabulary:
    """Distinct terms in the order of their columns. Each form of them is made when it is needed."""

    def __init__(self, terms: list[str] | None) -> None:
        self._terms = terms
        self._lexicons: dict[Any, Any] = {}

    @staticmethod
    def of(lexicon: Any) -> "Vocabulary":
        vocabulary = Vocabulary(None)
        vocabulary._lexicons[kernels.words] = lexicon
        return vocabulary

    def __len__(self) -> int:
        return len(self._first_lexicon() if self._terms is None else self._terms)

    @property
    def terms(self) -> list[str]:
        if self._terms is None:
            self._terms = self._first_lexicon().words()
        return self._terms

    @property
    def columns(self) -> dict[str, int]:
        if "_columns" not in vars(self):
            # Unlike zip, a generator lets Ctrl-C in. Of two threads' dicts, the first stays.
            pairs = ((term, column) for column, term in enumerate(self.terms))
            vars(self).setdefault("_columns", _Columns(pairs))
        return vars(self)["_columns"]

    @property
    def edited_columns(self) -> dict[str, int] | None:
        """`columns`, if a user has changed it. A plain dict there is the copy of one that was."""
        columns = vars(self).get("_columns")
        return columns if getattr(columns, "is_edited", True) else None

    def _first_lexicon(self) -> Any:
        # A copy, since another thread may add one.
        return next(iter(self._lexicons.copy().values()))

    def lexicon(self) -> Any:
        """The terms' lexicon on this backend."""
        if (backend := kernels.words) not in self._lexicons:
            self._lexicons[backend] = kernels.words.Lexicon(self.terms)
        return self._lexicons[backend]

    def has_repeats(self) -> bool:
        return len(self.lexicon()) < len(self)

    def followed_by(self, other: "Vocabulary") -> "Vocabulary":
        """These terms, and then those of the other that are new."""
        lexicon = kernels.words.Lexicon(())
        for part in (self, other):
            lexicon.add(part.lexicon(), np.arange(len(part)), len(self) + len(other))
        return Vocabulary.of(lexicon)
