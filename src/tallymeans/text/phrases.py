"""Stop words and given terms, put through the rules that the texts are read by."""

import contextlib
import functools
from dataclasses import replace

import numpy as np

from tallymeans._data.errors import warn
from tallymeans._kernels.shared.text import Scan
from tallymeans.text.analysis import Analyzer
from tallymeans.text.counting import count_known
from tallymeans.text.preparation import composed
from tallymeans.text.vocabulary import Vocabulary
from tallymeans.text.weighting import Weighting

_MOST_NAMED = 10


def with_stop_words(analyzer: Analyzer, words: frozenset[str]) -> Analyzer:
    """Each word stops the one token that it is read as: `The` stops "the", and `don't` "don"."""
    if analyzer.edition == 1:
        return replace(analyzer, stop_words=frozenset(map(composed, words)))
    if analyzer.is_transparent:
        words = _stopped_tokens(replace(analyzer, ngram_range=(1, 1)), words)
    elif prepare := analyzer.built_in_preparation:
        words = words.union(map(prepare, words))
    return replace(analyzer, stop_words=words)


@functools.lru_cache(16)
def _stopped_tokens(plain: Analyzer, words: frozenset[str]) -> frozenset[str]:
    return words.union(filter(None, (_term_for(plain, w) for w in _strangers(plain, [*words]))))


def warn_of_stop_words(analyzer: Analyzer, words: frozenset[str]) -> None:
    """Name those that still leave something of themselves in a text."""
    stopping, idle = replace(analyzer, ngram_range=(1, 1)), []
    plain = replace(stopping, stop_words=frozenset())
    # A user's functions may be made for texts of some other form, and fail on a lone word.
    with contextlib.suppress(*(() if plain.is_transparent else (Exception,))):
        idle = [
            word
            for word in _strangers(plain, sorted(words))
            if _term_for(plain, word) not in analyzer.stop_words and stopping(word)
        ]
    if idle:
        warn(
            f"Your stop_words may be inconsistent with how the texts are read: {_named(idle)} "
            f"can never match. The first is read as {plain(idle[0])}: list those instead."
        )


def given_vocabulary(analyzer: Analyzer, terms: list[str]) -> Vocabulary:
    """A term keeps its name, and counts what it is read as, if that drops none of its letters."""
    read_as, idle, taken = {}, [], set(terms)
    if analyzer.is_transparent:
        for term in _strangers(analyzer, terms):
            reading = _term_for(analyzer, term)
            if reading and reading not in taken and _is_whole(analyzer, term, reading):
                taken.add(reading)
                read_as[term] = reading
            else:
                idle.append(term)
    elif prepare := analyzer.built_in_preparation:
        # Only the user knows what their tokens are, but the text that they come from is prepared.
        idle = [term for term in terms if prepare(term) != term]
    if idle:
        reading = f"is read as {analyzer(idle[0])}" if analyzer.is_transparent else "is respelt"
        warn(
            f"These terms of the vocabulary will not be matched: {_named(idle)}. In a text, the "
            f"first {reading}. Change them, or ngram_range, lowercase or the tokenizer."
        )
    return Vocabulary(terms, read_as)


def _strangers(analyzer: Analyzer, phrases: list[str]) -> list[str]:
    """Those that are not among their own terms. The phrases are distinct."""
    texts = (phrase + "x" * phrase.isspace() for phrase in phrases)  # a space pads a word
    blocks = list(count_known(texts, analyzer, Vocabulary(phrases)))
    found = Weighting().matrix(blocks, len(phrases)).diagonal()
    return [phrases[number] for number in np.flatnonzero(found == 0)]


def _term_for(analyzer: Analyzer, phrase: str) -> str | None:
    """The term that stands for all the phrase's tokens, if there is one."""
    if analyzer.scan in (Scan.CHARACTERS, Scan.PADDED_WORDS):
        candidates = [analyzer.scannable(phrase, 0)]
    else:
        wider = replace(analyzer, ngram_range=(1, analyzer.ngram_range[1] + 2))
        whole = "".join(wider(phrase)[-1:])
        # Two unspaced characters are a term without the space, too.
        candidates = [whole.replace(" ", ""), whole]
    terms = analyzer(phrase)
    return next((term for term in terms if term in candidates), None)


def _is_whole(analyzer: Analyzer, term: str, reading: str) -> bool:
    assert analyzer.prepare is not None
    return sum(map(str.isalnum, analyzer.prepare(term))) == sum(map(str.isalnum, reading))


def _named(phrases: list[str]) -> str:
    more = f", and {len(phrases) - _MOST_NAMED:,} more" * (len(phrases) > _MOST_NAMED)
    return ", ".join(map(repr, phrases[:_MOST_NAMED])) + more
