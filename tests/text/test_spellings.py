"""One word has one spelling: in texts, in stop words and in given terms."""

import sys
import unicodedata

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.feature_extraction.text import strip_accents_ascii, strip_accents_unicode

from tallymeans import MixedNB, WeightedNB, WordCounter
from tallymeans.text.preparation import Preparation

#: Marks in and out of order, halves of Tamil and Kannada vowels, jamo, and Greek's two sigmas.
TRICKY = "aeI Σοé\u0301\u0316\u0323\u0bc6\u0bbe\u0b95\u0bcd\u0cc6\u0cc2\u0cd5\u0928\u093c\u095b"
TRICKY += "\u1100\u1161\u11a8가ㅋㅠｶﾞか\u3099\u0f73\u0f71\u0344ﬃ…Ａ\0"


def words_of(text, **options):
    return list(WordCounter(**options).fit([text]).vocabulary_)


@settings(max_examples=200)
@given(st.text(TRICKY, max_size=8), st.sampled_from(["NFC", "NFKC"]))
def test_preparation_is_unicodes(backend, text, form):
    normal = unicodedata.normalize(form, text)
    assert Preparation(form, lowercase=False)(text) == normal
    assert Preparation(form)(text) == unicodedata.normalize(form, text.lower()).lower()
    assert Preparation(None, strip_accents="unicode")(text) == strip_accents_unicode(text.lower())
    assert Preparation(None, strip_accents="ascii")(text) == strip_accents_ascii(text.lower())


def test_every_character_is_composed_again(compiled):
    prepare = Preparation("NFC", lowercase=False)
    for character in filter(unicodedata.decomposition, map(chr, range(sys.maxunicode + 1))):
        assert prepare(unicodedata.normalize("NFD", character)) == prepare(character)


@pytest.mark.parametrize(
    ("text", "options", "expected"),
    [
        ("İyi iyi İYİ I\u0307yi", {}, ["iyi"]),
        ("오늘 비 온다", {}, ["비", "오늘", "온다"]),
        ("비 눈", {"ngram_range": (2, 2), "strip_accents": "unicode"}, ["비 눈"]),
        ("ና ቤት a", {}, ["ቤት", "ና"]),
        ("ＦＲＥＥ free oﬃce office 𝐅𝐑𝐄𝐄 ⓕⓡⓔⓔ", {}, ["free", "office"]),
        ("ＦＲＥＥ free", {"normalize": "NFC"}, ["free", "ｆｒｅｅ"]),
        ("Brand™ brand", {}, ["brand", "tm"]),
        ("ΟΔΟΣ οδος", {}, ["οδος"]),
        ("น้ำ", {"tokenizer": str.split}, ["น้ำ"]),
        ("Ａé", {"analyzer": "char", "strip_accents": "ascii"}, ["a", "e"]),
        ("The cat", {"stop_words": ["The"]}, ["cat"]),
        ("The cat", {"stop_words": ["The"], "tokenizer": str.split}, ["cat"]),
        ("می\u200cشود کتاب", {"stop_words": ["می\u200cشود"]}, ["کتاب"]),
        ("I don't mind", {"stop_words": ["don't", "I"]}, ["mind"]),
        ("für dich", {"stop_words": ["Für"], "strip_accents": "unicode"}, ["dich"]),
        ("you're it", {"stop_words": ["you're", "you", "re"]}, ["it"]),
        ("什么", {"stop_words": ["什么"]}, ["么", "什"]),
    ],
)
def test_words(backend, text, options, expected):
    assert words_of(text, **options) == expected


@pytest.mark.parametrize(
    ("word", "options"),
    [("为什么", {}), ("New York", {}), ("was", {"tokenizer": lambda text: [text[:2]]})],
)
def test_a_stop_word_that_cannot_match_is_named(word, options):
    with pytest.warns(UserWarning, match=f"{word!r} can never match"):
        WordCounter(stop_words=[word], **options).fit(["text"])


@pytest.mark.parametrize(
    ("term", "options"),
    [
        ("Free", {}),
        ("ＦＲＥＥ", {}),
        ("服务员", {"ngram_range": (1, 3)}),
        ("服务", {"ngram_range": (2, 2)}),
        ("Credit-Card", {"ngram_range": (1, 2)}),
        ("E-mail", {"token_pattern": r"\S+"}),
        ("É", {"analyzer": "char", "strip_accents": "unicode"}),
    ],
)
def test_a_given_term_is_read_as_a_text_would_be(backend, term, options):
    counter = WordCounter(vocabulary=[term], **options)
    assert counter.transform([f"{term} and {term.lower()}"]).sum() == 2
    assert counter.vocabulary_ == {term: 0}


@pytest.mark.parametrize("term", ["服务员", "credit card", "e-mail", "a", "Mail", ""])
def test_a_given_term_that_cannot_match_is_named(backend, term):
    with pytest.warns(UserWarning, match=f"will not be matched: {term!r}"):
        counts = WordCounter(vocabulary=[term, "mail"]).fit_transform([f"{term} mail"])
    assert counts[0, 0] == 0 < counts[0, 1]


@pytest.mark.parametrize("estimator", [MixedNB, WeightedNB])
def test_a_tables_texts_are_read_alike(estimator):
    X = pd.DataFrame({"note": ["오늘 비 free", "오늘 눈 paid"] * 20})
    model = estimator({"note": "text"}).fit(X, [0, 1] * 20)
    assert list(model.predict(pd.DataFrame({"note": ["눈", "비", "ＰＡＩＤ"]}))) == [1, 0, 1]
