"""What the kernels that count words take and give."""

from enum import IntEnum
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from tallymeans._kernels.arrays import Labels, Positions


class Character(IntEnum):
    """What a character is to the scanner of words.

    An invisible one is passed over, even in a word. A syllable can be a word by itself.
    """

    SPACE = 0
    LETTER = 1
    MARK = 2
    UNSPACED = 3
    SYMBOL = 4
    INVISIBLE = 5
    SYLLABLE = 6


class Scan(IntEnum):
    """Where terms come from."""

    WORDS = 0
    CHARACTERS = 1
    PADDED_WORDS = 2  # the characters of each word, with a space on either side
    TOKENS = 3  # a text is a tuple of them already


class TextRules(NamedTuple):
    """`kinds` has a `Character` for every code point. `lowercase` is for A to Z alone.

    A term has `shortest` to `longest` tokens or characters.
    """

    scan: Scan
    kinds: NDArray[np.uint8]
    lowercase: bool
    symbols: bool
    shortest: int
    longest: int


class TermCounts(NamedTuple):
    """CSR rows: text i has the cells from ``starts[i]`` to ``starts[i + 1]``."""

    starts: Positions
    terms: Labels
    counts: NDArray[np.uint32]


class BlockTerms(NamedTuple):
    """A block's own lexicon and, for each of its terms, its prefix and its number in all blocks."""

    lexicon: Any
    prefixes: NDArray[np.uint64]
    numbers: Labels
