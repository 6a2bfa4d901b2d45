"""What each character is to the tokenizer, and the one spelling that it sees of each word."""

import functools
import re
import unicodedata

import numpy as np

from tallymeans._kernels.arguments import Array, Character

#: Blocks of the scripts that put no spaces between words, first and last code point.
_UNSPACED = [
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x312F),  # ideographic signs, kana, Bopomofo
    (0x31F0, 0x31FF),  # more katakana
    (0x3400, 0x9FFF),  # Han
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),  # half-width katakana
]
#: Marks that only choose how a character is drawn.
_SELECTORS = [(0x034F, 0x034F), (0xFE00, 0xFE0F), (0xE0000, 0xE01EF)]
_ZERO_WIDTH_SPACE = 0x200B
_ASKED = 0x20000  # the next two planes hold only Han
_LONG_RUN_OF_MARKS = re.compile(r"[^\w\x00-\u02ff]{30}")


@functools.cache
def character_kinds() -> Array:
    names = "".join(map(unicodedata.category, map(chr, range(_ASKED))))
    categories = np.frombuffer(names.encode(), "S2")
    major = categories.astype("S1")
    kinds = np.zeros(0x110000, np.uint8)
    asked = kinds[:_ASKED]
    asked[np.isin(major, [b"P", b"S"])] = Character.SYMBOL
    asked[np.isin(major, [b"L", b"N"])] = asked[ord("_")] = Character.LETTER
    asked[major == b"M"] = Character.MARK
    asked[categories == b"Cf"] = Character.INVISIBLE
    asked[_ZERO_WIDTH_SPACE] = Character.SPACE
    is_letter = (major == b"L") | (categories == b"Nl")
    for first, last in _UNSPACED:
        asked[first : last + 1][is_letter[first : last + 1]] = Character.UNSPACED
    kinds[_ASKED : 2 * _ASKED] = Character.UNSPACED
    for first, last in _SELECTORS:
        kinds[first : last + 1] = Character.INVISIBLE
    return kinds


def composed(text: str) -> str:
    """The text in Unicode's normal form C, in linear time."""
    if unicodedata.is_normalized("NFC", text):
        return text
    # Sorting a run of marks is quadratic, so a long one is broken by an invisible joiner.
    return unicodedata.normalize("NFC", _LONG_RUN_OF_MARKS.sub("\\g<0>\u034f", text))
