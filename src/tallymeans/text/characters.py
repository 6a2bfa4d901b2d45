"""What each character is to the scanner of words."""

import functools
import sys
from pathlib import Path

import numpy as np

from tallymeans._kernels.arrays import Array
from tallymeans._kernels.shared.text import Character

#: Of the rules for reading text. A fitted model keeps to the one that its terms were learned under.
#: The first has no words of one syllable, keeps the dot of İ, and takes stop words as they are.
EDITION = 2
#: Scripts with spaces, in which a letter is a syllable: Ethiopic, Cherokee and Canadian, Yi, Vai,
#: Cherokee's small letters, and Hangul.
_SYLLABARIES = [(0x1200, 0x167F), (0xA000, 0xA48F), (0xA500, 0xA62B), (0xAB70, 0xABBF)]
_SYLLABARIES += [(0xAC00, 0xD7A3)]


@functools.cache
def character_kinds(edition: int = EDITION) -> Array:
    """From a table of our own: `unicodedata` knows fewer characters in an older Python."""
    lines = Path(__file__).with_name("character_kinds.txt").read_text("ascii").splitlines()
    starts, names = zip(*map(str.split, lines[1:]), strict=True)
    lengths = np.diff([*(int(start, 16) for start in starts), sys.maxunicode + 1])
    kinds = np.array([Character[name] for name in names], np.uint8).repeat(lengths)
    for first, last in _SYLLABARIES if edition > 1 else ():
        block = kinds[first : last + 1]
        block[block == Character.LETTER] = Character.SYLLABLE
    return kinds
