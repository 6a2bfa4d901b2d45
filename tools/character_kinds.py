"""Write the table of what each character is to the tokenizer, from this Python's Unicode.

Run it with the newest Python when Unicode grows. The table ships with the package, so that a stored
counter finds the same words under every Python.
"""

import itertools
import sys
import unicodedata
from pathlib import Path

TABLE = Path(__file__).parent.parent / "src/tallymeans/text/character_kinds.txt"

#: Blocks of the scripts that put no spaces between words, first and last code point.
UNSPACED = [
    (0x0E00, 0x0EFF),  # Thai, Lao
    (0x1000, 0x109F),  # Myanmar
    (0x1780, 0x17FF),  # Khmer
    (0x3005, 0x312F),  # ideographic signs, kana, Bopomofo
    (0x31F0, 0x31FF),  # more katakana
    (0x3400, 0x9FFF),  # Han
    (0xF900, 0xFAFF),
    (0xFF66, 0xFF9F),  # half-width katakana
]
HAN_PLANES = range(0x20000, 0x40000)
#: Marks that only choose how a character is drawn.
SELECTORS = [(0x034F, 0x034F), (0xFE00, 0xFE0F), (0xE0000, 0xE01EF)]
ZERO_WIDTH_SPACE = 0x200B
KIND_OF_CLASS = {"L": "LETTER", "N": "LETTER", "M": "MARK", "P": "SYMBOL", "S": "SYMBOL"}


def is_within(code, blocks):
    return any(first <= code <= last for first, last in blocks)


def kind_of(code):
    category = unicodedata.category(chr(code))
    is_letter = category[0] == "L" or category == "Nl"
    if code in HAN_PLANES or (is_letter and is_within(code, UNSPACED)):
        return "UNSPACED"
    if is_within(code, SELECTORS) or (category == "Cf" and code != ZERO_WIDTH_SPACE):
        return "INVISIBLE"
    return "LETTER" if chr(code) == "_" else KIND_OF_CLASS.get(category[0], "SPACE")


if __name__ == "__main__":
    runs = itertools.groupby(range(sys.maxunicode + 1), kind_of)
    title = f"# Unicode {unicodedata.unidata_version}, by tools/{Path(__file__).name}"
    TABLE.write_text("\n".join([title, *(f"{next(run):X} {kind}" for kind, run in runs), ""]))
