"""From scikit-learn's text parameters to an `Analyzer`."""

import operator
import re
import sys
from collections.abc import Callable
from dataclasses import replace
from numbers import Integral
from typing import Any

from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

from tallymeans._base.parameters import check_flag, is_among
from tallymeans._base.prepared import prepared
from tallymeans._data.errors import ParameterError, refuse, warn
from tallymeans._kernels.shared.text import Scan
from tallymeans.text.analysis import YOUR_JOB, Analyzer
from tallymeans.text.characters import EDITION
from tallymeans.text.phrases import warn_of_stop_words, with_stop_words
from tallymeans.text.preparation import ACCENTS, Preparation
from tallymeans.text.vocabulary import is_strings

_settings_of = operator.attrgetter(
    *("analyzer", "input", "lowercase", "ngram_range", "normalize", "preprocessor", "stop_words"),
    *("strip_accents", "symbols", "token_pattern", "tokenizer", "_edition"),
)
_SCANS = {"word": Scan.WORDS, "char": Scan.CHARACTERS, "char_wb": Scan.PADDED_WORDS}
_NO_PATTERN = ("auto", None)


class TextOptions:
    """As in scikit-learn, a subclass may override any of the four public methods."""

    input: str
    normalize: str | None
    lowercase: bool
    strip_accents: Any
    preprocessor: Any
    analyzer: Any
    tokenizer: Any
    token_pattern: str | None
    symbols: bool
    stop_words: Any
    ngram_range: tuple[int, int]
    _edition = EDITION

    def build_preprocessor(self) -> Callable[[Any], Any]:
        """The function that gives a text its one spelling."""
        check_flag("lowercase", self.lowercase)
        _check("normalize", self.normalize, ("NFKC", "NFC", None), may_be_function=False)
        _check("strip_accents", self.strip_accents, (*ACCENTS, None))
        _check("preprocessor", self.preprocessor, (None,))
        if self.preprocessor is not None:
            return Preparation(self.normalize, False, None, self.preprocessor, self._edition)
        lowercase = bool(self.lowercase)
        return Preparation(self.normalize, lowercase, self.strip_accents, None, self._edition)

    def build_tokenizer(self) -> Callable[[Any], Any]:
        """The function that cuts a prepared text into tokens."""
        _check("tokenizer", self.tokenizer, (None,))
        if self.tokenizer is not None:
            return self.tokenizer
        if self.token_pattern in _NO_PATTERN:
            return self._word_scanner()
        try:
            pattern = re.compile(self.token_pattern)
        except (re.error, TypeError) as error:
            refuse("token_pattern", self.token_pattern, f"'auto' or a regular expression ({error})")
        if pattern.groups > 1:
            raise ParameterError(
                f"More than 1 capturing group in token pattern {self.token_pattern!r}: a token "
                "is the whole match, or its one group. Write the others as (?:...)."
            )
        return pattern.findall

    def get_stop_words(self) -> frozenset[str] | None:
        """The stop words as they were given."""
        if isinstance(self.stop_words, str) and self.stop_words == "english":
            return ENGLISH_STOP_WORDS
        if self.stop_words is not None and not is_strings(self.stop_words):
            refuse("stop_words", self.stop_words, "'english', a collection of strings or None")
        return None if self.stop_words is None else frozenset(self.stop_words)

    def build_analyzer(self) -> Callable[[Any], list[str]]:
        """The function that lists a text's terms, as often as they occur."""
        if self.input != "content":
            raise ParameterError(f"input must be 'content', not {self.input!r}. {YOUR_JOB}")
        _check("analyzer", self.analyzer, tuple(_SCANS))
        if callable(self.analyzer):
            return _as_analyzer(self.analyzer)
        analyzer = Analyzer(_SCANS[self.analyzer])
        if self.analyzer == "word":
            tokenize, analyzer = self.build_tokenizer(), self._word_scanner()
            if tokenize != analyzer:
                analyzer = Analyzer(Scan.TOKENS, tokenize=tokenize)
        analyzer = replace(analyzer, prepare=self.build_preprocessor(), ngram_range=self._lengths())
        if self.analyzer == "word" and (words := self.get_stop_words()):
            return with_stop_words(analyzer, frozenset(words))
        return analyzer

    def _analyzer(self) -> Analyzer:
        def make() -> Analyzer:
            return _as_analyzer(self.build_analyzer())

        # A user's subclass may build it from anything.
        is_ours = type(self).__module__ == "tallymeans"
        return prepared(self, "analyzer", _settings_of(self), make) if is_ours else make()

    def _word_scanner(self) -> Analyzer:
        check_flag("symbols", self.symbols)
        return Analyzer(prepare=None, symbols=bool(self.symbols), edition=self._edition)

    def _lengths(self) -> tuple[int, int]:
        sizes = self.ngram_range
        is_pair = isinstance(sizes, tuple | list) and len(sizes) == 2
        if not (
            is_pair and all(isinstance(n, Integral) for n in sizes) and 0 < sizes[0] <= sizes[1]
        ):
            raise ParameterError(
                f"Invalid value for ngram_range={sizes!r}: it must be two whole numbers, with "
                "1 <= fewest <= most."
            )
        fewest, most = (min(int(n), sys.maxsize // 2) for n in sizes)
        return fewest, most

    def _warn_of_idle_options(self, analyzer: Analyzer) -> None:
        of_words = {
            "symbols": self.symbols,
            "token_pattern": self.token_pattern not in _NO_PATTERN,
            "tokenizer": self.tokenizer is not None,
            "stop_words": self.stop_words is not None,
        }
        idle = {}
        if callable(self.analyzer):
            is_set = {"preprocessor": self.preprocessor, "strip_accents": self.strip_accents}
            is_set["ngram_range"] = self.ngram_range not in (None, (1, 1), [1, 1])
            idle = {name: "'analyzer' is callable" for name in is_set if is_set[name]}
        if self.analyzer != "word":
            idle |= {name: "'analyzer' != 'word'" for name in of_words if of_words[name]}
        elif used := [name for name in ("symbols", "token_pattern", "tokenizer") if of_words[name]]:
            idle = dict.fromkeys(used[:-1], f"{used[-1]!r} is not None")
        for name, reason in idle.items():
            warn(f"The parameter {name!r} will not be used since {reason}.")
        if analyzer.stop_words:
            warn_of_stop_words(analyzer, frozenset(self.get_stop_words() or ()))


def _as_analyzer(function: Callable[[Any], Any]) -> Analyzer:
    return function if isinstance(function, Analyzer) else Analyzer(Scan.TOKENS, None, function)


def _check(name: str, value: Any, options: tuple[Any, ...], may_be_function: bool = True) -> None:
    if not (is_among(value, options) or (may_be_function and callable(value))):
        refuse(name, value, " or ".join([*map(repr, options), *["a function"] * may_be_function]))
