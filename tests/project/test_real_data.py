"""Known figures on public data. They need TALLYMEANS_DATA."""

import gzip
import io
import json

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose
from sklearn.datasets import load_iris, load_wine
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.metrics import adjusted_rand_score, log_loss, roc_auc_score
from sklearn.model_selection import cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import scale

from tallymeans import (
    BernoulliNB,
    CategoricalNB,
    ClusteredNB,
    GaussianNB,
    KMeans,
    MixedKMeans,
    MixedNB,
    MultinomialNB,
    WeightedNB,
    WordCounter,
    choose_k,
)
from tallymeans.datasets import read_idx


@pytest.fixture(scope="module")
def posts(data):
    parts = []
    for name in ("train", "test"):
        with gzip.open(data / f"20news/{name}.jsonl.gz", "rt", encoding="utf-8") as lines:
            read = [json.loads(line) for line in lines]
        parts += [post["text"] for post in read], np.array([post["label"] for post in read])
    return parts


@pytest.fixture(scope="module")
def news(posts):
    texts, y, test_texts, y_test = posts
    vectorizer = CountVectorizer()
    return vectorizer.fit_transform(texts), y, vectorizer.transform(test_texts), y_test


@pytest.fixture(scope="module")
def adult(data):
    train = pd.read_csv(data / "tabular/adult.data", header=None, na_values=" ?")
    test = pd.read_csv(data / "tabular/adult.test", header=None, na_values=" ?", skiprows=1)
    return train.drop(columns=14), train[14].str.strip(), test, test[14].str.strip(" .")


def test_newsgroups(backend, news):
    X, y, X_test, y_test = news
    assert np.sum(MultinomialNB().fit(X, y).predict(X_test) == y_test) == 5821


def test_the_tutorials_smoothing_on_newsgroups(news):
    X, y, X_test, y_test = news
    scores = [BernoulliNB(beta=b).fit(X, y).score(X_test, y_test) for b in (None, X.shape[1] - 1)]
    assert_allclose(scores, [0.631, 0.682], atol=5e-4)


@pytest.fixture(scope="module")
def mnist(data):
    X, y, X_test, y_test = (
        read_idx(data / f"mnist/{part}-{kind}-ubyte.gz")
        for part in ("train", "t10k")
        for kind in ("images-idx3", "labels-idx1")
    )
    return X.reshape(-1, 784), y, X_test.reshape(-1, 784), y_test


def test_mnist(backend, mnist):
    assert MultinomialNB().fit(*mnist[:2]).score(*mnist[2:]) == 0.8365


def test_mnist_in_parts(mnist):
    assert ClusteredNB(n_clusters=64, random_state=0).fit(*mnist[:2]).score(*mnist[2:]) >= 0.955


def test_tuning_on_newsgroups(news):
    X, y, X_test, y_test = news
    assert MultinomialNB(alpha="auto").fit(X, y).score(X_test, y_test) >= 0.795
    model = MultinomialNB(calibrate=True).fit(X, y)
    probabilities, is_right = model.predict_proba(X_test), model.predict(X_test) == y_test
    confidence = probabilities.max(axis=1)
    gaps = np.bincount(np.minimum(confidence * 15, 14).astype(int), is_right - confidence)
    assert is_right.mean() >= 0.82
    assert log_loss(y_test, probabilities) <= 0.65
    assert np.abs(gaps).sum() / len(y_test) <= 0.05


def test_top_words_on_newsgroups(posts):
    counter = WordCounter()
    model = MultinomialNB().fit(counter.fit_transform(posts[0]), posts[1])
    assert model.top_features(4, feature_names=counter)["sci.space"] == [
        "space",
        "nasa",
        "orbit",
        "launch",
    ]


def test_choose_k_finds_the_true_k(data):
    assert choose_k(scale(load_wine().data), range(2, 61)).best_k == 3
    for row in pd.read_csv(data / "sipu/reference_sse.csv").itertuples():
        if row.name[0] in "sau":
            assert choose_k(np.loadtxt(data / f"sipu/{row.name}.txt"), range(2, 61)).best_k == row.k


def test_votes_with_missing_cells_match_e1071(backend, data):
    table = pd.read_csv(data / "tabular/house-votes-84.data", header=None)
    X, y = table.iloc[:, 1:].apply(lambda votes: votes.map({"n": 0, "y": 1})), table[0]
    expected = pd.read_csv(data / "reference/e1071_votes_laplace1.csv")
    for model in (BernoulliNB(), CategoricalNB()):
        assert_allclose(model.fit(X, y).predict_proba(X), expected[model.classes_], atol=1e-8)


def test_duru(backend, data):
    X = np.loadtxt(data / "duru/durudataset.txt")
    tutorial = {"init": "random", "n_init": 1, "refine": False, "atol": 1e-9}
    for options in ({}, tutorial):
        model = KMeans(2, random_state=0, **options).fit(X)
        assert_allclose(model.inertia_, 3.99351035, atol=5e-9)
        assert list(np.bincount(model.labels_)) == [20, 20]


def test_defaults_find_the_visible_clusters(data):
    hits = 0
    for row in pd.read_csv(data / "sipu/reference_sse.csv").itertuples():
        X = np.loadtxt(data / f"sipu/{row.name}.txt")
        inertias = [KMeans(row.k, random_state=seed).fit(X).inertia_ for seed in range(10)]
        hits += np.sum(np.array(inertias) <= 1.002 * row.sse_lloyd_from_gt)
    assert hits >= 105


def test_newsgroups_from_raw_text(posts, news):
    counter = WordCounter(normalize="NFC")
    assert (counter.fit_transform(posts[0]) != news[0]).nnz == 0
    assert (counter.transform(posts[2]) != news[2]).nnz == 0


def test_the_language_of_two_words(data):
    texts, y = pd.read_csv(data / "texts/langid.csv.gz").to_numpy().T
    is_test = np.isin(
        np.arange(len(y)), np.random.default_rng(0).permutation(len(y))[: len(y) * 3 // 10]
    )
    starts = [" ".join(text.split()[:2]) for text in texts[is_test]]
    ours, theirs = (
        make_pipeline(kind(analyzer="char_wb", ngram_range=(1, 4)), MultinomialNB(alpha=0.01))
        .fit(texts[~is_test], y[~is_test])
        .score(starts, y[is_test])
        for kind in (WordCounter, CountVectorizer)
    )
    assert ours >= theirs > 0.92


@pytest.mark.parametrize(("name", "least"), [("waimai_10k", 0.88), ("ChnSentiCorp_htl_all", 0.86)])
def test_chinese_reviews(data, name, least):
    reviews = pd.read_csv(data / f"chinese/{name}.csv")
    train, test, counter = reviews[reviews.index % 5 > 0], reviews[::5], WordCounter()
    model = MultinomialNB().fit(counter.fit_transform(train.review), train.label)
    assert model.score(counter.transform(test.review), test.label) >= least


def test_adult_at_the_defaults(adult):
    X, y, X_test, y_test = adult
    assert MixedNB().fit(X, y).score(X_test, y_test) >= 0.838


def test_defaults_keep_up_with_gaussians(data):
    penguins = pd.read_csv(data / "tabular/penguins.csv")
    sets = [load(return_X_y=True) for load in (load_iris, load_wine)]
    for X, y in [*sets, (penguins.iloc[:, 2:6], penguins.species)]:
        mixed, gaussian = (cross_val_score(m, X, y).mean() for m in (MixedNB(), GaussianNB()))
        assert mixed >= gaussian - 0.01


def test_titanics_ids_are_left_out(data):
    titanic = pd.read_csv(data / "tabular/titanic.csv").sort_values("Survived")
    titanic["PassengerId"] = np.arange(len(titanic))
    with pytest.warns(UserWarning, match="'PassengerId' .a row counter.*'Name' .nearly every"):
        model = MixedNB().fit(titanic.drop(columns="Survived"), titanic.Survived)
    assert sum(kind.kind == "drop" for kind in model.columns_.values()) == 2


def test_a_row_read_alone_scores_as_in_its_file(data):
    header, *lines = (data / "tabular/titanic.csv").read_text().splitlines()
    titanic = pd.read_csv(data / "tabular/titanic.csv")
    model = MixedNB({"PassengerId": "drop", "Name": "text"})
    expected = model.fit(titanic.drop(columns="Survived"), titanic.Survived).predict_proba(titanic)
    for row in range(0, len(lines), 7):
        for read in (pd.read_csv, pl.read_csv):
            alone = read(io.StringIO(f"{header}\n{lines[row]}"))
            assert_allclose(model.predict_proba(alone)[0], expected[row], rtol=1e-9)


@pytest.mark.parametrize("name", ["votes", "mushroom", "penguins", "titanic", "adult"])
def test_mixed_posteriors_match_e1071(data, adult, name):
    folder, unknown = data / "tabular", {"header": None, "na_values": "?"}
    if name == "adult":
        X, y, X_test, _ = adult
    else:
        X, label = {
            "votes": lambda: (pd.read_csv(folder / "house-votes-84.data", **unknown), 0),
            "mushroom": lambda: (pd.read_csv(folder / "agaricus-lepiota.data", **unknown), 0),
            "penguins": lambda: (pd.read_csv(folder / "penguins.csv").iloc[:, :-1], "species"),
            "titanic": lambda: (
                pd.read_csv(folder / "titanic.csv", dtype={"Pclass": str}),
                "Survived",
            ),
        }[name]()
        X = X_test = X.drop(columns=["PassengerId", "Name", "Ticket", "Cabin"], errors="ignore")
        y = X.pop(label)
    numbers = list(X.select_dtypes("number"))
    X = X.astype(dict.fromkeys(numbers, float))
    # e1071 divides the variance by n - 1. Stretching each class about its mean does the same.
    for column in numbers:
        groups = X[column].groupby(y)
        mean, n = groups.transform("mean"), groups.transform("count")
        X[column] = mean + (X[column] - mean) * np.sqrt(n / (n - 1))
    expected = pd.read_csv(data / f"reference/e1071_{name}_laplace1.csv").to_numpy()
    found = MixedNB(dict.fromkeys(numbers, "gaussian")).fit(X, y).predict_proba(X_test)
    is_close = np.isclose(found[: len(expected)], expected, rtol=0, atol=1e-6).all(axis=1)
    # It also puts 0.001 for a density that underflows, as those of Adult's largest gains do.
    is_extreme = X_test[10][: len(expected)] > 30_000 if name == "adult" else False
    assert (is_close | is_extreme).all()


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_penguins_as_they_are_loaded(data, read):
    table = read(data / "tabular/penguins.csv")
    X, species = table[list(table.columns)[1:6]], table["species"]
    assert MixedNB().fit(X, species).score(X, species) > 0.96
    for seed in range(5):
        labels = MixedKMeans(3, random_state=seed).fit_predict(X)
        assert adjusted_rand_score(species, labels) >= 0.85


def test_a_thin_first_batch_of_loans(data):
    X = pd.read_csv(data / "tabular/hmeq.csv").sample(frac=1, random_state=0)
    y = X.pop("BAD")
    whole = MixedNB().fit(X[:4000], y[:4000])
    stream = MixedNB().fit(X[:200], y[:200]).partial_fit(X[200:4000], y[200:4000])
    areas = [roc_auc_score(y[4000:], m.predict_proba(X[4000:])[:, 1]) for m in (whole, stream)]
    assert areas[1] > areas[0] - 0.015 > 0.78


def test_churn_in_other_spellings(data):
    path = data / "tables/churn.csv.gz"
    X, texts = pd.read_csv(path), pd.read_csv(path, dtype=str).drop(columns="label")
    y = X.pop("label")
    expected = (model := MixedNB().fit(X, y)).predict_proba(X)
    assert_allclose(model.predict_proba(texts.map(str.lower, na_action="ignore")), expected)
    assert MixedNB().fit(texts, y).score(texts, y) > model.score(X, y) - 0.005


def test_weighted_naive_bayes(data, adult, posts):
    X, y, X_test, y_test = adult
    assert WeightedNB().fit(X, y).score(X_test, y_test) >= 0.87
    loans = pd.read_csv(data / "tabular/hmeq.csv").sample(frac=1, random_state=0)
    is_bad = loans.pop("BAD")
    model = WeightedNB(max_pairs=0).fit(loans[:4000], is_bad[:4000])
    assert roc_auc_score(is_bad[4000:], model.predict_proba(loans[4000:])[:, 1]) > 0.9
    assert WeightedNB().fit(*posts[:2]).score(*posts[2:]) >= 0.85
