"""A vocabulary as a list, as a dict and as the kernels' lexicons."""

import itertools
import sys
from collections import Counter
from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from tallymeans._engine.config import kernels
from tallymeans._kernels.arrays import Labels

#: Each of a vocabulary's lexicons is over this many times as large as the next.
_GROWTH = 8


def _noting(name: str) -> Any:
    def change(columns: _Columns, *arguments: Any, **options: Any) -> Any:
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
    """Distinct terms in the order of their columns. Each form of them is made when it is needed.

    `read_as` has the terms that texts spell otherwise, such as a given one with capitals.
    """

    def __init__(self, terms: list[str] | None, read_as: dict[str, str] | None = None) -> None:
        self._terms, self.read_as = terms, read_as or {}
        self._lexicons: dict[Any, list[Any]] = {}

    @staticmethod
    def of(*lexicons: Any) -> Vocabulary:
        vocabulary = Vocabulary(None)
        vocabulary._lexicons[kernels.words] = list(lexicons)
        return vocabulary

    def __len__(self) -> int:
        return sum(map(len, self._first_lexicons())) if self._terms is None else len(self._terms)

    @property
    def terms(self) -> list[str]:
        if self._terms is None:
            self._terms = [*itertools.chain(*(each.words() for each in self._first_lexicons()))]
        return self._terms

    @property
    def columns(self) -> dict[str, int]:
        if (columns := vars(self).get("_columns")) is None:
            # Unlike zip, a generator lets Ctrl-C in. Of two threads' dicts, the first stays.
            pairs = ((term, column) for column, term in enumerate(self.terms))
            columns = vars(self).setdefault("_columns", _Columns(pairs))
        return columns

    @property
    def edited_columns(self) -> dict[str, int] | None:
        """`columns`, if a user has changed it. A version 1 pickle holds such a one as a dict."""
        columns = vars(self).get("_columns")
        return columns if getattr(columns, "is_edited", True) else None

    def _first_lexicons(self) -> list[Any]:
        # A copy, since another thread may add one.
        return next(iter(self._lexicons.copy().values()))

    def lexicons(self) -> list[Any]:
        """On this backend. Each has the columns that follow those of the one before."""
        if (backend := kernels.words) not in self._lexicons:
            spelt = map(self.read_as.get, self.terms, self.terms, strict=True)
            self._lexicons[backend] = [kernels.words.Lexicon(spelt)]
        return self._lexicons[backend]

    def columns_of(self, terms: Any) -> Labels:
        """For each term of a lexicon, its column or -1."""
        first, *later = self.lexicons()
        columns, n_before = first.numbers_of(terms), len(first)
        for lexicon in later:
            numbers = lexicon.numbers_of(terms)
            columns, n_before = (
                np.where(numbers < 0, columns, n_before + numbers),
                n_before + len(lexicon),
            )
        return columns

    def has_repeats(self) -> bool:
        return sum(map(len, self.lexicons())) < len(self)

    def followed_by(self, other: Vocabulary) -> tuple[Vocabulary, Labels]:
        """These terms and then those of the other that are new, and the other's columns there.

        No lexicon changes, since other threads may be reading. The new terms get one of their own,
        and small ones are joined, so that on average a term is copied only a few dozen times.
        """
        (terms,) = other.lexicons()
        columns = self.columns_of(terms)
        if not len(new := np.flatnonzero(columns < 0)):
            return self, columns
        columns[new] = len(self) + np.arange(len(new))
        (added := kernels.words.Lexicon(())).add(terms, new, len(new))
        kept, joining = list(self.lexicons()), [added]
        while kept and len(kept[-1]) <= _GROWTH * sum(map(len, joining)):
            joining.insert(0, kept.pop())
        joined = kernels.words.Lexicon(())
        for lexicon in joining:
            joined.add(lexicon, np.arange(len(lexicon)), sum(map(len, joining)))
        longer = Vocabulary.of(*kept, joined)
        self._hand_over_columns(longer, added)
        return longer, columns

    def _hand_over_columns(self, longer: Vocabulary, added: Any) -> None:
        """A new dict would cost as much as all the terms, so ours goes on if no one else has it."""
        lone = object()
        if type(columns := vars(self).get("_columns")) is _Columns and (
            sys.getrefcount(columns) == sys.getrefcount(lone) + 1
        ):
            vars(longer)["_columns"] = vars(self).pop("_columns")
            dict.update(columns, zip(added.words(), itertools.count(len(self))))


def is_strings(values: Any) -> bool:
    is_collection = hasattr(values, "__len__") and not isinstance(values, str)
    return is_collection and all(isinstance(value, str) for value in values)


def terms_in_order(vocabulary: Any) -> list[str]:
    """Of a user's mapping from term to column, or collection of terms."""
    if isinstance(vocabulary, Iterable) and not hasattr(vocabulary, "__len__"):
        vocabulary = list(vocabulary)
    if not is_strings(vocabulary):
        raise ValueError("The vocabulary must be a collection of strings.")
    if len(vocabulary) == 0:
        raise ValueError("There is nothing to count in an empty vocabulary.")
    if isinstance(vocabulary, Mapping):
        if absent := set(range(len(vocabulary))) - set(vocabulary.values()):
            raise ValueError(
                f"The vocabulary's columns must be 0 to {len(vocabulary) - 1}, with no repeated "
                f"indices, but it doesn't contain index {min(absent)}."
            )
        return sorted(vocabulary, key=vocabulary.__getitem__)
    terms = sorted(vocabulary) if isinstance(vocabulary, set | frozenset) else list(vocabulary)
    if len(set(terms)) < len(terms):
        raise ValueError(f"Duplicate term in vocabulary: {Counter(terms).most_common(1)[0][0]!r}.")
    return terms
