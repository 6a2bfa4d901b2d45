"""Counting the words of texts, and numbering them."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator

import numpy as np

from tallymeans._kernels.arrays import Array, Labels, Positions
from tallymeans._kernels.shared.text import BlockTerms, Character, TermCounts, TextRules

#: Each kind of character as a letter: a word, unspaced characters with their marks, or a symbol.
_LETTERS = np.frombuffer(b" LMUSI", np.uint8)
_TOKEN = re.compile(rb"L[LM]+|(U[UM]*)|(S)")
_UNSPACED_CHARACTER = re.compile(rb"UM*")


class Lexicon:
    """Numbers words in the order of their arrival."""

    def __init__(self, words: Iterable[str]) -> None:
        self.numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}

    def __len__(self) -> int:
        return len(self.numbers)

    def numbers_of(self, other: "Lexicon") -> Labels:
        """Our number for each of the other's words, or -1."""
        return np.array([self.numbers.get(word, -1) for word in other.numbers], np.int32)

    def add(self, other: "Lexicon", numbers: Positions, n_in_all: int) -> None:
        """Add those of the other's words that are new, in this order. Room is made for all."""
        words = other.words()
        for number in numbers:
            self.numbers.setdefault(words[number], len(self))

    def add_between(self, blocks: list[BlockTerms], low: int, high: int, numbering: range) -> None:
        """Add the words with a prefix from `low` up to `high`. Our n-th is told `numbering[n]`."""
        for lexicon, prefixes, numbers in blocks:
            words = lexicon.words()
            for i in np.flatnonzero((prefixes >= low) & (prefixes < high)):
                numbers[i] = numbering[self.numbers.setdefault(words[i], len(self))]

    def prefixes(self) -> Array:
        """Each word's first eight bytes as a number. A word with a lower one sorts earlier."""
        starts = (word.encode()[:8].ljust(8, b"\0") for word in self.numbers)
        return np.array(list(map(int.from_bytes, starts)), np.uint64)

    def words(self) -> list[str]:
        return list(self.numbers)

    def in_order(self, numbers: Positions) -> Positions:
        """The numbers, sorted by their words."""
        return np.array(sorted(numbers, key=list(self.numbers).__getitem__), np.int64)


def _tokens(text: str, rules: TextRules) -> Iterator[tuple[str, bool]]:
    """Each token, and whether it is a pair of unspaced characters, which joins no n-gram."""
    text = text.lower() if rules.lowercase and text.isascii() else text
    text = "".join(c for c in text if rules.kinds[ord(c)] != Character.INVISIBLE)
    shape = _LETTERS[rules.kinds[list(map(ord, text))]].tobytes()
    for match in _TOKEN.finditer(shape):
        if match[1]:
            before = ""
            for character in _UNSPACED_CHARACTER.finditer(shape, *match.span()):
                token = text[slice(*character.span())]
                if before:
                    yield before + token, True
                yield (before := token), False
        elif rules.symbols or not match[2]:
            yield text[slice(*match.span())], False


def _terms(text: str, rules: TextRules, stop_words: Lexicon) -> Iterator[str]:
    line = []
    for token, is_pair in _tokens(text, rules):
        if token in stop_words.numbers:
            continue
        if not is_pair:
            line.append(token)
            for n in range(rules.shortest, min(rules.longest, len(line)) + 1):
                yield " ".join(line[-n:])
        elif rules.shortest == 1:
            yield token


def count_terms(
    texts: list[str], rules: TextRules, stop_words: Lexicon
) -> tuple[Lexicon, TermCounts]:
    """The texts' terms, and how often each has each. Only ASCII text is lowercased here."""
    rows = [Counter(_terms(text, rules, stop_words)) for text in texts]
    lexicon = Lexicon(term for row in rows for term in row)
    return lexicon, TermCounts(
        np.cumsum([0, *map(len, rows)], dtype=np.int64),
        np.array([lexicon.numbers[term] for row in rows for term in row], np.int32),
        np.array([count for row in rows for count in row.values()], np.int64),
    )


def renumber(rows: TermCounts, columns: Labels) -> TermCounts:
    """Give each term its column, drop those whose column is -1, and sort each row."""
    n_rows, placed = len(rows.starts) - 1, columns[rows.terms]
    in_row = np.repeat(np.arange(n_rows), np.diff(rows.starts))
    order = np.lexsort((placed, in_row))
    order = order[placed[order] >= 0]
    starts = np.searchsorted(in_row[order], np.arange(n_rows + 1))
    return TermCounts(starts, placed[order], rows.counts[order])
