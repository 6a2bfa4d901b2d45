"""One spelling for each word, before a text is cut into terms."""

import functools
import itertools
import re
import sys
import unicodedata
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from tallymeans._engine.config import kernels
from tallymeans._kernels.arrays import Array
from tallymeans.text.characters import EDITION

#: What each way of stripping accents drops from a decomposed character.
ACCENTS: dict[str, Callable[[str], Any]] = {
    "unicode": unicodedata.combining,
    "ascii": lambda character: not character.isascii(),
}
#: NFKC would join two signs to the name before them, and split a vowel of Thai and of Lao that
#: dictionaries and segmenters keep whole.
_OWN_FORMS = {"™": " TM", "℠": " SM", "\u0e33": "\u0e33", "\u0eb3": "\u0eb3"}
_DOTTED_I = "i\u0307"  # what Unicode lowercases İ to
_HANGUL_VOWELS_AND_TAILS = range(0x1161, 0x11C3)
_LONG_RUN_OF_MARKS = re.compile(r"[^\w\x00-\u02ff]{30}")


@dataclass(frozen=True)
class Preparation:
    """What is not a string passes through, for a tokenizer that takes it."""

    normalize: str | None = "NFKC"
    lowercase: bool = True
    strip_accents: Any = None
    preprocessor: Callable[[Any], Any] | None = None
    edition: int = EDITION

    @property
    def is_built_in(self) -> bool:
        return self.preprocessor is None and not callable(self.strip_accents)

    def __call__(self, text: Any) -> Any:
        if self.preprocessor is not None:
            text = self.preprocessor(text)
        if not isinstance(text, str):
            return text
        strip = self.strip_accents
        if text.isascii():
            text = text.lower() if self.lowercase else text
        else:
            text = self._respelt(text, strip if isinstance(strip, str) else None)
        return strip(text) if callable(strip) else text

    def _respelt(self, text: str, strip: str | None) -> str:
        if self.lowercase and "Σ" in text:
            text = text.lower()  # the one letter whose small form depends on its neighbours
        drops_dot = self.lowercase and self.edition > 1
        spellings = _spellings(self.normalize, self.lowercase, drops_dot, strip)
        text, is_composed = kernels.spelling.respell(text, spellings, spellings.cache, _joins())
        if is_composed:
            return text
        text = text.replace(_DOTTED_I, "i") if drops_dot else text
        return composed(text) if self.normalize else text


class _Spellings(dict[int, str]):
    """What each code point becomes, worked out when it is first met."""

    def __init__(self, form: Any, lowercase: bool, drops_dot: bool, strip: str | None) -> None:
        self._options, self.cache = (form, lowercase, drops_dot, strip), np.zeros(2**16, np.uint32)

    def __missing__(self, code: int) -> str:
        (form, lowercase, drops_dot, strip), text = self._options, chr(code)
        if form == "NFKC":
            # Styled capitals have no small letters of their own, so this comes first.
            text = _OWN_FORMS.get(text) or unicodedata.normalize(form, text)
        text = text.lower() if lowercase else text
        text = text.replace(_DOTTED_I, "i") if drops_dot else text
        if strip:
            text = "".join(
                itertools.filterfalse(ACCENTS[strip], unicodedata.normalize("NFKD", text))
            )
        return self.setdefault(code, composed(text) if form else text)


_spellings = functools.cache(_Spellings)


@functools.cache
def _joins() -> Array:
    """For each character, what it leaves to the next and what it tolerates from the last.

    Composed characters make a composed text if each tolerates at least what it is left. This is
    Unicode's quick check (UAX 15), sharpened for the vowel signs of India, which are in most words
    there but compose only with a few others:

                                                  leaves   tolerates
        most characters                             1         255
        a mark of combining class c               c + 1      c + 1    so that marks are in order
        such a mark, if it can compose            c + 1        0      so that it is always in doubt
        the first half of a vowel sign              2         255
        the second half                             1          1
    """
    joins = np.full((sys.maxunicode + 1, 2), (1, 255), np.uint8)
    characters = list(map(chr, range(0x20000)))  # the later planes have only single ideographs
    for mark in filter(unicodedata.combining, characters):
        joins[ord(mark)] = unicodedata.combining(mark) + 1
    for parts in filter(None, map(unicodedata.decomposition, characters)):
        # Python 3.15 also lists Korean syllables, in up to three parts. They are covered below.
        if not parts.startswith("<") and parts.count(" ") == 1:
            first, second = (int(part, 16) for part in parts.split())
            is_half = not unicodedata.combining(chr(second))
            joins[first, 0], joins[second, 1] = max(int(joins[first, 0]), 1 + is_half), is_half
    joins[_HANGUL_VOWELS_AND_TAILS, 1] = 0
    return joins


def composed(text: str) -> str:
    """The text in Unicode's normal form C, in linear time."""
    if unicodedata.is_normalized("NFC", text):
        return text
    # Sorting a run of marks is quadratic, so a long one is broken by an invisible joiner.
    return unicodedata.normalize("NFC", _LONG_RUN_OF_MARKS.sub("\\g<0>\u034f", text))
