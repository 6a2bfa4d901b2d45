"""Counting the terms of texts, and numbering them."""

import re
import string
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import numpy as np

from tallymeans._kernels.arrays import Array, Labels, Positions
from tallymeans._kernels.shared.text import BlockTerms, Character, Scan, TermCounts, TextRules

#: Each kind of character as a letter: a word, unspaced characters with their marks, or a symbol.
_LETTERS = np.frombuffer(b" LMUSIY", np.uint8)
_TOKEN = re.compile(rb"L[LMY]+|Y[LMY]*|(U[UM]*)|(S)")
_UNSPACED_CHARACTER = re.compile(rb"UM*")
_LOWERED = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class Lexicon:
    """Numbers words in the order of their arrival."""

    def __init__(self, words: Iterable[str]) -> None:
        self.numbers = {word: number for number, word in enumerate(dict.fromkeys(words))}

    def __len__(self) -> int:
        return len(self.numbers)

    def numbers_of(self, other: Lexicon) -> Labels:
        """Our number for each of the other's words, or -1."""
        return np.array([self.numbers.get(word, -1) for word in other.numbers], np.int32)

    def add(self, other: Lexicon, numbers: Positions, n_in_all: int) -> None:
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
        starts = (word.encode(errors="surrogatepass")[:8].ljust(8, b"\0") for word in self.numbers)
        return np.array(list(map(int.from_bytes, starts)), np.uint64)

    def words(self) -> list[str]:
        return list(self.numbers)

    def in_order(self, numbers: Positions) -> Positions:
        """The numbers, sorted by their words."""
        return np.array(sorted(numbers, key=list(self.numbers).__getitem__), np.int64)


def _words(text: str, rules: TextRules) -> Iterator[tuple[str, bool]]:
    """Each token, and whether it is a pair of unspaced characters, which joins no n-gram."""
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


def _n_grams(
    tokens: Iterable[tuple[str, bool]], rules: TextRules, stop_words: Lexicon
) -> Iterator[str]:
    line = []
    for token, is_pair in tokens:
        if token in stop_words.numbers:
            continue
        if not is_pair:
            line.append(token)
            for n in range(rules.shortest, min(rules.longest, len(line)) + 1):
                yield " ".join(line[-n:])
        elif rules.shortest == 1:
            yield token


def _windows(text: str, shortest: int, longest: int) -> Iterator[str]:
    for n in range(shortest, min(longest, len(text)) + 1):
        yield from (text[stop - n : stop] for stop in range(n, len(text) + 1))


def _terms(text: Any, rules: TextRules, stop_words: Lexicon) -> Iterator[str]:
    cased = _LOWERED if rules.lowercase else {}
    if rules.scan == Scan.TOKENS:
        yield from _n_grams(((token.translate(cased), False) for token in text), rules, stop_words)
    elif rules.scan == Scan.WORDS:
        yield from _n_grams(_words(text.translate(cased), rules), rules, stop_words)
    elif rules.scan == Scan.CHARACTERS:
        line = re.sub(r"\s{2,}", " ", text.translate(cased))
        yield from _windows(line, rules.shortest, rules.longest)
    else:
        for word in text.translate(cased).split():
            yield from _windows(f" {word} ", min(rules.shortest, len(word) + 2), rules.longest)


def count_terms(
    texts: list[Any], rules: TextRules, stop_words: Lexicon, is_in_order: bool = False
) -> tuple[Lexicon, TermCounts]:
    """The texts' terms, and how often each has each. In order, each occurrence has its own cell."""
    found = (_terms(text, rules, stop_words) for text in texts)
    rows = [[(t, 1) for t in terms] if is_in_order else Counter(terms).items() for terms in found]
    lexicon = Lexicon(term for row in rows for term, _ in row)
    return lexicon, TermCounts(
        np.cumsum([0, *map(len, rows)], dtype=np.int64),
        np.array([lexicon.numbers[term] for row in rows for term, _ in row], np.int32),
        np.array([count for row in rows for _, count in row], np.uint32),
    )
