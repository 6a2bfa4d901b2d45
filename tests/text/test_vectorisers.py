"""Both vectorisers beside scikit-learn's, and the parameters that they take from it."""

import io
import pickle
import threading
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
import pytest
import sklearn
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction import text as theirs
from sklearn.pipeline import make_pipeline
from support import memory_growth, on_python

import tallymeans
from tallymeans import KMeans, MultinomialNB, TfidfVectorizer, WordCounter, load, save
from tallymeans.text import counting

PIECES = ["the", "The", "ab", "AB", "abc", "a", "x_1", "don't", "z" * 9, " ", "  ", "\n", "\x1c-\0"]
TEXTS = st.lists(st.lists(st.sampled_from(PIECES), max_size=12).map(" ".join), max_size=7)
OPTIONS = {
    "analyzer": ["word", "word", "char", "char_wb", str.split],
    "tokenizer": [None, None, str.split, lambda text: text.split(" ")],
    "token_pattern": [r"(?u)\b\w\w+\b", r"\S+", r"a(\w*)"],
    "preprocessor": [None, None, str.swapcase],
    "strip_accents": ["ascii", "unicode", str.title],
    "lowercase": [False],
    "stop_words": ["english", ["ab", "the"]],
    "ngram_range": [(1, 2), (2, 2), (2, 4), (5, 7)],
    "min_df": [2, 0.3],
    "max_df": [0.8, 5],
    "vocabulary": [None, None, ["the", "ab", "ab the", "b ", "never"]],
    "binary": [True],
    "dtype": [np.float32, np.float64],
}
WEIGHTS = {"norm": ["l1", None], "use_idf": [False], "smooth_idf": [False], "sublinear_tf": [True]}
POSTS = ["cheap pills now", "cheap cheap loans", "lunch at noon", "noon meeting", "free loans now"]


def some_of(options):
    return st.fixed_dictionaries({}, optional={k: st.sampled_from(v) for k, v in options.items()})


@settings(max_examples=120)
@given(TEXTS, TEXTS, some_of(OPTIONS), st.none() | some_of(WEIGHTS))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_ascii_gives_scikit_learns_matrix(backend, texts, others, options, weights):
    texts, others = [*texts, "the ab abc never b cd", "Cd ab the"], [*others, ""]
    if weights is None:
        ours, peer = WordCounter(**options), theirs.CountVectorizer(**options)
    else:
        # scikit-learn's weight for a term that no text has would be infinite.
        options |= weights | ({"smooth_idf": True} if options.get("vocabulary") else {})
        ours, peer = TfidfVectorizer(**options), theirs.TfidfVectorizer(**options)
    try:
        expected = peer.fit_transform(texts)
    except ValueError:
        with pytest.raises(ValueError, match=r"empty vocabulary|no terms remain|min_df"):
            ours.fit(texts)
        return
    pairs = [
        (ours.fit_transform(texts), expected),
        (ours.transform(others), peer.transform(others)),
    ]
    rtol = 1e-6 if options.get("dtype") is np.float32 else 1e-12
    for found, expected in pairs:
        assert (type(found), found.dtype) == (type(expected), expected.dtype)
        assert_allclose(found.toarray(), expected.toarray(), rtol)
        assert found.has_canonical_format
    assert ours.vocabulary_ == peer.vocabulary_
    assert ours.build_analyzer()(texts[0]) == peer.build_analyzer()(texts[0])
    for found, expected in zip(
        *(m.inverse_transform(pairs[1][1]) for m in (ours, peer)), strict=True
    ):
        assert_array_equal(found, expected)
    if hasattr(peer, "idf_"):
        assert_allclose(ours.idf_, peer.idf_, rtol, strict=True)


@given(
    st.lists(st.text("aB é\u0301\u2003\n\0送😀\ud800") | st.text(), max_size=5),
    st.sampled_from([{"analyzer": "char"}, {"analyzer": "char_wb"}, {"tokenizer": str.split}]),
    st.sampled_from([(1, 1), (1, 3), (4, 5)]),
)
def test_any_characters_are_counted_as_scikit_learn_would(backend, texts, options, sizes):
    options, texts = options | {"ngram_range": sizes, "lowercase": False}, [*texts, "a b c d"]
    ours = WordCounter(normalize=None, **options)
    peer = theirs.CountVectorizer(token_pattern=None, **options)
    assert_array_equal(ours.fit_transform(texts).toarray(), peer.fit_transform(texts).toarray())
    assert ours.vocabulary_ == peer.vocabulary_


@pytest.mark.parametrize("norm", ["l1", "l2", None])
def test_weights_match_the_twin(compiled, norm):
    texts, model = ["ab " * 500 + "cd", "", *POSTS], TfidfVectorizer(norm=norm, sublinear_tf=True)
    expected = on_python(lambda: model.fit_transform(texts))
    assert_allclose(model.fit_transform(texts).toarray(), expected.toarray(), 1e-14)


@pytest.mark.parametrize("options", [{"analyzer": "char"}, {"analyzer": "char_wb"}])
def test_one_long_text_of_characters(compiled, options):
    counter = WordCounter(ngram_range=(2, 3), **options)
    counts = counter.fit_transform(["abé " * 600_000]).toarray()[0]
    assert counts[counter.vocabulary_["bé "]] == 600_000


def test_a_long_list_of_tokens(compiled):
    counter = WordCounter(tokenizer=list, lowercase=False, ngram_range=(3, 3))
    assert counter.fit_transform([["a", "b"] * 600_000]).toarray().tolist() == [[599_999] * 2]


def test_a_users_tokens_are_counted_as_they_are(backend, monkeypatch):
    monkeypatch.setattr(counting, "_BLOCK_CHARACTERS", 100)
    callers = set()

    def segment(text):
        callers.add(threading.current_thread())
        return (piece.upper() for piece in text.split("/"))

    counter = WordCounter(tokenizer=segment, stop_words=["为什么"])
    with tallymeans.config_context(n_threads=3):
        counts = counter.fit_transform(["服务员/为什么/a/!/a", None] * 50)
    assert counter.vocabulary_ == {"!": 0, "A": 1, "服务员": 2}
    assert counts[:2].toarray().tolist() == [[1, 2, 1], [0, 0, 0]]
    assert callers == {threading.current_thread()}


@pytest.mark.parametrize(
    "options",
    [
        {"analyzer": list},
        {"tokenizer": list, "lowercase": False},
        {"tokenizer": list, "preprocessor": tuple},
    ],
)
def test_texts_that_are_tokens_already(options):
    counter = WordCounter(**options)
    assert counter.fit_transform([["B", "a", "B"], np.array(["a"]), []]).toarray().tolist() == [
        [2, 1],
        [0, 1],
        [0, 0],
    ]


def test_a_subclass_may_override_each_step():
    class Stemming(TfidfVectorizer):
        def build_analyzer(self):
            analyze = super().build_analyzer()
            return lambda text: (term[:3] for term in analyze(text))

    class Steps(WordCounter):
        def build_preprocessor(self):
            return lambda text: text["body"]

        def build_tokenizer(self):
            return lambda text: text.split(",")

        def get_stop_words(self):
            return ["x"]

    assert list(Stemming(stop_words="english").fit(["The Cheap loans"]).vocabulary_) == [
        "che",
        "loa",
    ]
    assert list(Steps().fit([{"body": "A b,x,c"}]).vocabulary_) == ["A b", "c"]


def test_the_steps_can_be_pickled():
    counter = WordCounter(strip_accents="unicode", ngram_range=(1, 2))
    prepare, tokenize, analyze = pickle.loads(
        pickle.dumps(
            [counter.build_preprocessor(), counter.build_tokenizer(), counter.build_analyzer()]
        )
    )
    assert (prepare("Café!"), tokenize("Au lait!")) == ("cafe!", ["Au", "lait"])
    assert analyze("Café 好吃") == ["cafe", "好", "好吃", "吃", "cafe 好", "好 吃"]


@pytest.mark.parametrize(
    ("options", "texts", "message"),
    [
        ({"input": "filename"}, ["a.txt"], "Opening and decoding files is left to you"),
        ({}, [Path("a.txt")], "Text 0 is a file.*left to you"),
        ({}, [io.StringIO("ab")], "Text 0 is a file.*left to you"),
        ({"encoding": "latin-1", "analyzer": list}, [b"ab"], "Text 0 is bytes.*left to you"),
        ({"tokenizer": list}, [["ab"]], "Text 0 must be a string.*analyzer=list"),
        ({"analyzer": list}, [["ab"], ["cd", 7]], "tokens of text 1 .* one is 7"),
        ({"tokenizer": len}, ["ab"], "tokens of text 0 .* they are 2"),
        ({"preprocessor": len}, ["ab"], "preprocessor made 2 of text 0"),
        ({"token_pattern": "(a)(b)"}, ["ab"], "More than 1 capturing group"),
        ({"token_pattern": "(a"}, ["ab"], "token_pattern.*unterminated"),
        ({"analyzer": "chars"}, ["ab"], "'analyzer'.*'char_wb' or a function"),
        ({"strip_accents": True}, ["ab"], "strip_accents"),
        ({"normalize": "NFD"}, ["ab"], "normalize"),
        ({"dtype": str}, ["ab"], "dtype"),
        ({"dtype": np.uint8}, ["ab " * 256], "256 times.*uint8 cannot hold"),
    ],
)
def test_errors_name_their_cause(options, texts, message):
    with pytest.raises((TypeError, ValueError), match=message):
        WordCounter(**options).fit_transform(texts)


def test_a_text_too_long_to_count_is_refused(monkeypatch):
    monkeypatch.setattr(counting, "_LONGEST_TEXT", 2**21)
    with pytest.raises(ValueError, match="Text 1 is too long"):
        WordCounter().fit(["ab", "ab " * 2**20])


@pytest.mark.parametrize(
    ("options", "name"),
    [
        ({"analyzer": "char", "stop_words": ["ab"]}, "stop_words"),
        ({"analyzer": list, "ngram_range": (1, 2)}, "ngram_range"),
        ({"tokenizer": list, "token_pattern": "a"}, "token_pattern"),
        ({"token_pattern": "a", "symbols": True}, "symbols"),
    ],
)
def test_an_idle_parameter_is_named(options, name):
    with pytest.warns(UserWarning, match=f"{name!r} will not be used"):
        WordCounter(**options).fit(["ab"])


@pytest.mark.parametrize("dtype", [bool, int, np.uint8, np.dtype("f4"), "int32"])
def test_the_dtype_is_kept_and_saved(tmp_path, dtype):
    save(WordCounter(dtype=dtype).fit(POSTS), tmp_path / "model")
    expected = WordCounter().fit_transform(POSTS).toarray().astype(dtype)
    assert_array_equal(load(tmp_path / "model").transform(POSTS).toarray(), expected, strict=True)


@pytest.mark.parametrize("options", [{}, {"vocabulary": ["noon", "cheap", "absent"]}])
def test_batches_give_the_weights_of_one_fit(backend, options):
    whole, model = TfidfVectorizer(**options).fit(POSTS), TfidfVectorizer(**options)
    for texts in (POSTS[:1], [], POSTS[1:4], POSTS[4:]):
        model = pickle.loads(pickle.dumps(model.partial_fit(texts)))
    columns = [model.vocabulary_[term] for term in whole.get_feature_names_out()]
    assert_array_equal(model.idf_[columns], whole.idf_)
    assert_allclose(model.transform(POSTS)[:, columns].toarray(), whole.transform(POSTS).toarray())


def test_many_small_batches_keep_their_columns(backend):
    counter, words = WordCounter(), [f"w{number * 7919 % 500}" for number in range(300)]
    for count, word in enumerate(words, 1):
        assert len(counter.partial_fit([word, words[(count - 1) // 2]]).vocabulary_) == count
    assert list(counter.vocabulary_) == list(counter.get_feature_names_out()) == words
    assert_array_equal(counter.transform(words).toarray(), np.eye(300))
    assert len(counter._learned.lexicons()) <= 3
    held = counter.vocabulary_
    assert counter.partial_fit(["new"]).vocabulary_.keys() - held.keys() == {"new"}


def test_weights_from_elsewhere():
    peer = theirs.TfidfVectorizer().fit(POSTS)
    model = TfidfVectorizer(vocabulary=peer.vocabulary_)
    with pytest.raises(NotFittedError):
        model.transform(POSTS)
    with pytest.raises(ValueError, match="there are 9 terms"):
        model.idf_ = [1, 2]
    model.idf_ = peer.idf_
    assert_allclose(model.transform(POSTS).toarray(), peer.transform(POSTS).toarray())
    model.idf_ = np.zeros(9)
    assert not model.transform(POSTS).toarray().any()


def test_a_term_that_no_text_has_gets_a_finite_weight():
    model = TfidfVectorizer(vocabulary=["cheap", "absent"], smooth_idf=False).fit(POSTS)
    assert_allclose(model.idf_, 1 + np.log([2.5, 5]))


def test_an_edited_vocabulary_has_no_counts_to_add_to():
    model = TfidfVectorizer().fit(POSTS)
    model.vocabulary_["tea"] = model.vocabulary_.pop("lunch")
    for edited in model, pickle.loads(pickle.dumps(model)):
        assert edited.transform(["tea"]).sum() == 1
        with pytest.raises(ValueError, match="changed"):
            edited.partial_fit(POSTS)


def test_whole_numbers_cannot_hold_weights():
    with pytest.warns(UserWarning, match="float 'dtype'"):
        assert TfidfVectorizer(dtype=int).fit_transform(POSTS).dtype == np.float64


def test_the_matrix_is_not_held_twice(compiled):
    texts = [" ".join(f"w{(row * j) % 997}" for j in range(200)) for row in range(1, 101)] * 200
    model = TfidfVectorizer()
    with tallymeans.config_context(n_threads=2):
        size = 12 * model.fit_transform(texts).nnz
        for call in model.fit_transform, model.transform:
            assert memory_growth(lambda: call(texts)) < 1.5 * size  # noqa: B023


def test_the_matrix_is_never_made_a_frame():
    with sklearn.config_context(transform_output="pandas"):
        assert TfidfVectorizer().fit_transform(POSTS).format == "csr"


def test_pipelines_name_its_terms():
    labels = ["spam", "spam", "ham", "ham", "spam"]
    bayes = clone(make_pipeline(TfidfVectorizer(), MultinomialNB())).fit(POSTS, labels)
    assert tallymeans.top_features(bayes, 1) == {"ham": ["noon"], "spam": ["cheap"]}
    assert "cheap" in str(tallymeans.explain(bayes, "cheap lunch"))
    topics = make_pipeline(TfidfVectorizer(), KMeans(2, metric="cosine", random_state=0))
    described = tallymeans.describe(topics.fit(POSTS), POSTS, 1)
    assert "noon" in {cluster.traits[0].name for cluster in described}


@pytest.mark.parametrize("form", [list, pd.Series, pl.Series])
def test_one_text_gives_a_whole_matrix_of_its_own(form):
    model = TfidfVectorizer().fit(texts := ["cc bb aa bb", "dd", "zz"])
    rows = [model.transform(form([text])) for text in (*texts, "unknown")]
    for row in rows:
        row.check_format()
    assert_array_equal(sparse.vstack(rows).toarray(), model.transform([*texts, ""]).toarray())


def test_a_first_batch_may_have_no_terms():
    model = tallymeans.TfidfVectorizer().partial_fit([""]).partial_fit(["hello world"])
    assert_allclose(model.idf_, tallymeans.TfidfVectorizer().fit(["", "hello world"]).idf_)
