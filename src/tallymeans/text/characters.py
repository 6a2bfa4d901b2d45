"""What each character is to the tokenizer, and the one spelling that it sees of each word."""

import functools
import re
import sys
import unicodedata
from pathlib import Path

import numpy as np

from tallymeans._kernels.arrays import Array
from tallymeans._kernels.shared.text import Character

_LONG_RUN_OF_MARKS = re.compile(r"[^\w\x00-\u02ff]{30}")


@functools.cache
def character_kinds() -> Array:
    """From a table of our own: `unicodedata` knows fewer characters in an older Python."""
    lines = Path(__file__).with_name("character_kinds.txt").read_text("ascii").splitlines()
    starts, names = zip(*map(str.split, lines[1:]), strict=True)
    lengths = np.diff([*(int(start, 16) for start in starts), sys.maxunicode + 1])
    return np.array([Character[name] for name in names], np.uint8).repeat(lengths)


def composed(text: str) -> str:
    """The text in Unicode's normal form C, in linear time."""
    if unicodedata.is_normalized("NFC", text):
        return text
    # Sorting a run of marks is quadratic, so a long one is broken by an invisible joiner.
    return unicodedata.normalize("NFC", _LONG_RUN_OF_MARKS.sub("\\g<0>\u034f", text))
