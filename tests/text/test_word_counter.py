"""WordCounter, and count models that grow with it."""

import pickle
import runpy
import unicodedata

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer, TfidfTransformer
from sklearn.pipeline import make_pipeline
from support import ROOT, on_python

import tallymeans
from tallymeans import WordCounter
from tallymeans._engine.config import kernels
from tallymeans._kernels.shared.text import Character
from tallymeans.text import counting
from tallymeans.text.characters import character_kinds


def ascii_texts(n_texts, seed=0):
    random = np.random.default_rng(seed)
    letters = list("abcXY_1")
    words = ["".join(random.choice(letters, size)) for size in random.integers(1, 12, 60)]
    words += ["the", "And", "x" * 64, "x" * 65, "samebeginning1", "samebeginning", "q" * 200]
    gaps = [" ", ", ", "\n", "'", "\0", "--"]
    return [
        "".join(random.choice(words) + gaps[random.integers(6)] for _ in range(random.integers(30)))
        for _ in range(n_texts)
    ]


def words_of(text, **options):
    return list(WordCounter(**options).fit([text]).get_feature_names_out())


@pytest.fixture
def small_blocks(monkeypatch):
    monkeypatch.setattr(counting, "_BLOCK_CHARACTERS", 1500)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"lowercase": False, "binary": True},
        {"ngram_range": (1, 3), "stop_words": "english"},
        {"ngram_range": (2, 2), "min_df": 2},
        {"stop_words": ["the", "the and"], "ngram_range": (1, 2)},
        {"min_df": 0.2, "max_df": 25},
        {"min_df": 0.0, "max_df": 0.2},
        {"vocabulary": ["the", "absent", "and the", "and"], "ngram_range": (1, 2)},
        {"vocabulary": {"the": 1, "and": 0}},
        {"vocabulary": {"the", "and"}},
    ],
    ids=" ".join,
)
@pytest.mark.filterwarnings("ignore:Your stop_words")
def test_ascii_matches_count_vectorizer(backend, small_blocks, options):
    texts, others = ascii_texts(100), ascii_texts(20) + ascii_texts(20, seed=1)
    ours, theirs = WordCounter(**options), CountVectorizer(**options)
    assert_array_equal(ours.fit_transform(texts).toarray(), theirs.fit_transform(texts).toarray())
    assert ours.vocabulary_ == theirs.vocabulary_
    assert_array_equal(ours.get_feature_names_out(), theirs.get_feature_names_out())
    found, expected = ours.transform(others), theirs.transform(others)
    assert (type(found), found.dtype) == (type(expected), expected.dtype)
    for part in ("data", "indices", "indptr"):
        assert_array_equal(getattr(found, part), getattr(expected, part))


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("किताब पानी", ["किताब", "पानी"]),
        ("送餐很快, ok", ["送", "餐", "很", "快", "送餐", "餐很", "很快", "ok"]),
        ("好ok好 吃", ["好", "ok", "吃"]),
        ("น้ำดี", ["น้", "ำ", "ดี", "น้ำ", "ำดี"]),
        ("𠀀の", ["𠀀", "の", "𠀀の"]),
        ("CAFÉ cafe\u0301 À a\u0300", ["café"]),
        ("\ufeffhy\u00adphen one\u200btwo \ud800 ok\ufe0f", ["hyphen", "one", "two", "ok"]),
    ],
)
def test_other_scripts(backend, text, expected):
    assert words_of(text) == sorted(expected)


def test_symbols(backend):
    counter = WordCounter(symbols=True)
    assert counter.fit_transform(["£10!! a 😀"]).toarray().tolist() == [[2, 1, 1, 1]]
    assert list(counter.vocabulary_) == ["!", "10", "£", "😀"]


def test_given_words_may_be_decomposed(backend):
    decomposed = unicodedata.normalize("NFD", "café")
    assert words_of("café noir", stop_words=[decomposed]) == ["noir"]
    assert WordCounter(vocabulary=[decomposed]).transform(["Café"]).sum() == 1


@given(
    texts=st.lists(st.text("aB_1 !é\u0301\u00ad送餐ดี😀İ𐐀") | st.text(), max_size=6),
    sizes=st.sampled_from([(1, 1), (1, 2), (2, 3)]),
    flags=st.tuples(st.booleans(), st.booleans()),
)
def test_the_tokenizer_matches_its_twin(compiled, texts, sizes, flags):
    counter = WordCounter(
        ngram_range=sizes, lowercase=flags[0], symbols=flags[1], stop_words=["aa", "送", "餐餐"]
    )
    texts = [*texts, "one more text"]
    expected, vocabulary = on_python(lambda: counter.fit_transform(texts)), counter.vocabulary_
    assert_array_equal(counter.transform(texts).toarray(), expected.toarray())
    assert_array_equal(counter.fit_transform(texts).toarray(), expected.toarray())
    assert list(counter.vocabulary_) == list(vocabulary) == sorted(vocabulary)


def test_ties_in_max_features_go_by_order(backend):
    words = [f"w{number:03}" for number in range(300)]
    assert words_of(" ".join([*words[::-1], "w200"]), max_features=3) == ["w000", "w001", "w200"]
    binary = WordCounter(max_features=1, binary=True).fit(["aa aa aa bb", "bb"])
    assert binary.vocabulary_ == {"bb": 0}


@pytest.mark.parametrize("n_shared", [0, 7, 8, 15, 2000])
def test_words_sort_by_their_bytes(backend, n_shared):
    random = np.random.default_rng(0)
    letters = ["\0", "a", "b", "é", "送"]
    tails = (
        [letters[i] for i in random.integers(5, size=n)] for n in random.integers(12, size=3000)
    )
    words = list(dict.fromkeys("x" * n_shared + "".join(tail) for tail in tails))
    order = kernels.words.Lexicon(words).in_order(np.arange(len(words)))
    assert [words[number] for number in order] == sorted(words)


def test_counts_follow_an_edited_or_replaced_vocabulary(backend):
    counter = WordCounter().fit(["bb aa"])
    counter.vocabulary_["cc"] = 2
    for model in counter, pickle.loads(pickle.dumps(counter)):
        assert model.transform(["cc cc aa"]).toarray().tolist() == [[1, 0, 2]]
    counter = WordCounter().fit(["bb aa"])
    counter.vocabulary_["cc"] = counter.vocabulary_.pop("aa")
    for model in counter, pickle.loads(pickle.dumps(counter)):
        assert model.transform(["cc cc aa"]).toarray().tolist() == [[2, 0]]
    assert type(pickle.loads(pickle.dumps(counter.vocabulary_))) is dict
    counter.vocabulary_ = {"cc": 1, "dd": 0}
    assert counter.transform(["cc cc aa"]).toarray().tolist() == [[0, 2]]
    assert counter.partial_fit(["aa cc"]).vocabulary_ == {"dd": 0, "cc": 1, "aa": 2}
    assert counter.fit(["ee"]).vocabulary_ == {"ee": 0}
    del counter.vocabulary_
    assert not hasattr(counter, "vocabulary_")


def test_a_vocabulary_learned_on_one_backend_counts_on_another(compiled):
    counter = WordCounter().fit(["bb aa"])
    on_python(lambda: counter.partial_fit(["cc aa"]))
    assert counter.transform(["cc cc aa"]).toarray().tolist() == [[1, 0, 2]]


def test_one_long_text(compiled):
    counter = WordCounter(ngram_range=(1, 3))
    counts = counter.fit_transform(["ab cd efg " * 400_000 + "z" * 3_000_000]).toarray()[0]
    assert counts[counter.vocabulary_["cd efg ab"]] == 399_999
    assert (len(counts), counts.sum()) == (12, 3 * 1_200_001 - 3)
    assert len(words_of("ab" + "\u0301\u0316" * 200_000)) == 1


@pytest.mark.parametrize(
    "form",
    [iter, tuple, pl.Series, pd.Series, lambda texts: pd.Series(texts, dtype="string")],
)
def test_any_iterable_with_missing_texts(form):
    assert WordCounter().fit_transform(form(["ab ab", None, ""])).toarray().tolist() == [
        [2],
        [0],
        [0],
    ]


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        ("one text", "string object received"),
        (b"one text", "bytes object received"),
        (["fine", b"raw"], "Text 1 is bytes"),
        (["fine", 7], "Text 1 must be a string"),
        (pd.DataFrame({"text": ["fine"]}), "not a table"),
        (None, "not NoneType"),
        (["a", ""], "empty vocabulary"),
    ],
)
def test_bad_texts_change_nothing(texts, message):
    counter = WordCounter().fit(["old"])
    with pytest.raises((ValueError, TypeError), match=message):
        counter.fit(texts)
    assert counter.vocabulary_ == {"old": 0}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"ngram_range": (2, 1)}, "ngram_range"),
        ({"stop_words": "french"}, "stop_words"),
        ({"max_df": 1.5}, "max_df"),
        ({"min_df": 2, "max_df": 1}, "fewer than min_df"),
        ({"min_df": 2}, "no terms remain"),
        ({"vocabulary": ["ab", "ab"]}, "Duplicate term"),
        ({"vocabulary": {"ab": 1}}, "columns must be 0 to 0"),
    ],
)
def test_bad_options(options, message):
    with pytest.raises(ValueError, match=message):
        WordCounter(**options).fit(["ab", "cd"])


def test_in_a_pipeline_and_a_pickle():
    texts, y = ascii_texts(60), np.arange(60) % 3
    ours, theirs = (
        clone(make_pipeline(counter, TfidfTransformer(), tallymeans.MultinomialNB())).fit(texts, y)
        for counter in (WordCounter(), CountVectorizer())
    )
    assert_allclose(
        pickle.loads(pickle.dumps(ours)).predict_proba(texts), theirs.predict_proba(texts)
    )
    with pytest.raises(NotFittedError):
        WordCounter().transform(texts)


@pytest.mark.parametrize("name", ["MultinomialNB", "ComplementNB", "BernoulliNB"])
def test_daily_updates_predict_as_one_fit(backend, name):
    days, y = [ascii_texts(20, seed) for seed in range(3)], np.arange(20) % 3
    counter, model = WordCounter(ngram_range=(1, 2)), getattr(tallymeans, name)()
    model.fit(counter.partial_fit(days[0]).transform(days[0]), y)
    for texts in days[1:]:
        before = list(counter.vocabulary_)
        assert list(counter.partial_fit(texts).vocabulary_)[: len(before)] == before
        model.widen(len(counter.vocabulary_)).partial_fit(counter.transform(texts), y)
    everything = [text for texts in days for text in texts]
    whole = make_pipeline(clone(counter), clone(model)).fit(everything, np.tile(y, 3))
    found = model.predict_log_proba(counter.transform(everything))
    assert_allclose(found, whole.predict_log_proba(everything), atol=1e-9)
    with pytest.raises(ValueError, match="n_features"):
        model.widen(3)


@pytest.mark.parametrize(
    "options", [{"min_df": 2}, {"min_df": 1.0}, {"max_df": 1}, {"max_features": 9}]
)
def test_partial_fit_refuses_what_needs_all_the_texts(options):
    with pytest.raises(ValueError, match="need all the texts"):
        WordCounter(**options).partial_fit(["ab"])


def test_characters_are_what_unicode_says_whichever_python_runs():
    """The table agrees with this Python wherever that knows a character, and knows later ones."""
    kind_of = runpy.run_path(ROOT / "tools/character_kinds.py")["kind_of"]
    kinds = character_kinds(edition=1)
    for code in range(0x20000):
        if unicodedata.category(chr(code)) != "Cn" and kinds[code]:
            assert Character(kinds[code]).name == kind_of(code)
    assert list(WordCounter(symbols=True).fit(["\U0001fa77"]).vocabulary_) == ["\U0001fa77"]


@pytest.mark.parametrize("options", [{}, {"min_df": 2, "max_df": 0.5}, {"max_features": 40}])
@pytest.mark.parametrize("stem", ["", "samefirstbytes"])
def test_shards_change_no_column(backend, monkeypatch, options, stem):
    monkeypatch.setattr(counting, "_BLOCK_CHARACTERS", 6400)
    random = np.random.default_rng(0)
    words = [stem + "".join(random.choice(list("abé送z9"), 3)) for _ in range(400)]
    texts = [" ".join(random.choice(words[: 5 + row], 12)) for row in range(400)]
    with tallymeans.config_context(n_threads=1):
        expected = (first := WordCounter(**options)).fit_transform(texts)
    for n_threads in (2, 9):
        with tallymeans.config_context(n_threads=n_threads):
            assert ((counter := WordCounter(**options)).fit_transform(texts) != expected).nnz == 0
        assert list(counter.vocabulary_) == list(first.vocabulary_) == sorted(first.vocabulary_)
