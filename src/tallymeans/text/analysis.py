"""The rules by which one text becomes terms."""

import functools
import os
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import Any

from tallymeans._data.table.cells import is_missing
from tallymeans._engine.config import kernels
from tallymeans._kernels.shared.text import Scan, TextRules
from tallymeans.text.characters import EDITION, character_kinds
from tallymeans.text.preparation import Preparation

_DEFAULT_PREPARATION = Preparation()
YOUR_JOB = "Opening and decoding files is left to you, as with Path(name).read_text(encoding)."


@dataclass(frozen=True)
class Analyzer:
    """Python prepares a text and, for `Scan.TOKENS`, cuts it up. The kernel does the rest."""

    scan: Scan = Scan.WORDS
    prepare: Callable[[Any], Any] | None = _DEFAULT_PREPARATION
    tokenize: Callable[[Any], Iterable[str]] | None = None
    ngram_range: tuple[int, int] = (1, 1)
    stop_words: frozenset[str] = frozenset()
    symbols: bool = False
    edition: int = EDITION

    @property
    def built_in_preparation(self) -> Preparation | None:
        own = self.prepare
        return own if isinstance(own, Preparation) and own.is_built_in else None

    @property
    def scans_raw_ascii(self) -> bool:
        """The kernel can lowercase ASCII, which is all the preparation that it needs."""
        return self.tokenize is None and self.built_in_preparation is not None

    @property
    def is_transparent(self) -> bool:
        """Whether its terms are pieces of the prepared text, which can be read as texts again."""
        pattern = getattr(self.tokenize, "__self__", None)
        is_literal = self.tokenize is None or (
            isinstance(pattern, re.Pattern) and not pattern.groups
        )
        return is_literal and self.built_in_preparation is not None

    def rules(self) -> TextRules:
        own = self.built_in_preparation
        lowercase = self.tokenize is None and own is not None and own.lowercase
        kinds = character_kinds(self.edition)
        return TextRules(self.scan, kinds, lowercase, self.symbols, *self.ngram_range)

    def stop_lexicon(self) -> Any:
        return _lexicon(kernels.words, self.stop_words)

    def scannable(self, text: Any, row: int) -> str | tuple[str, ...]:
        """A text as the kernel reads it. No function of the user's sees a missing one."""
        if not isinstance(text, str):
            if is_missing(text):
                return "" if self.tokenize is None else ()
            self._check_other(text, row)
        text = text if self.prepare is None else self.prepare(text)
        if self.tokenize is not None:
            return _checked_tokens(self.tokenize(text), row)
        if not isinstance(text, str):
            raise TypeError(f"The preprocessor made {text!r:.80} of text {row}, and no string.")
        return text

    def _check_other(self, text: Any, row: int) -> None:
        if isinstance(text, bytes | bytearray):
            raise TypeError(f"Text {row} is bytes: decode it to a string first. {YOUR_JOB}")
        own = self.prepare
        if not isinstance(own, Preparation) or own.preprocessor is not None:
            return
        if isinstance(text, os.PathLike) or hasattr(text, "read"):
            raise TypeError(f"Text {row} is a file, and must be a string. {YOUR_JOB}")
        is_for_user = self.tokenize is not None and not self.is_transparent
        if own.lowercase or own.strip_accents or not is_for_user:
            raise TypeError(
                f"Text {row} must be a string, but it is of type {type(text).__name__}. "
                "For texts that are tokens already, pass analyzer=list."
            )

    def __call__(self, text: Any) -> list[str]:
        """The text's terms, as often as they occur: the shortest n-grams first, each in order."""
        texts, rules, terms = [self.scannable(text, 0)], self.rules(), list[str]()
        lengths: Iterable[tuple[int, int]] = [self.ngram_range]
        if self.scan in (Scan.WORDS, Scan.TOKENS):
            # These scanners count the n-grams of all lengths as each token comes.
            lengths = ((n, n) for n in range(rules.shortest, rules.longest + 1))
        for shortest, longest in lengths:
            some = rules._replace(shortest=shortest, longest=longest)
            lexicon, row = kernels.words.count_terms(texts, some, self.stop_lexicon(), True)
            if not len(lexicon):
                break
            terms += map(lexicon.words().__getitem__, row.terms.tolist())
        return terms


@functools.lru_cache(16)
def _lexicon(backend: Any, words: frozenset[str]) -> Any:
    return backend.Lexicon(words)


def _checked_tokens(found: Any, row: int) -> tuple[str, ...]:
    if type(found) is not list and not isinstance(found, Iterable):
        raise TypeError(f"The tokens of text {row} must be strings, but they are {found!r:.80}.")
    tokens = tuple(found)
    try:
        "".join(tokens)  # the quickest look at their types
    except TypeError:
        stray = next(token for token in tokens if not isinstance(token, str))
        raise TypeError(
            f"The tokens of text {row} must be strings, but one is {stray!r:.80}. Convert it."
        ) from None
    return tokens
