"""Each public call that has a peer, on each form of input. `make sweep` times them.

A case is a title, and for each form our call and its peers'. A peer that cannot read a form is
given it converted, and the conversion is timed.
"""

from functools import partial

import numpy as np
import pandas as pd
import peers
import polars as pl
import sklearn.cluster
import sklearn.feature_extraction.text
import sklearn.naive_bayes
from benchmarks import workloads
from scipy import sparse
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import silhouette_score
from sklearn.neighbors import NearestNeighbors

import tallymeans

SIZES = 1, 100, 1_000_000
N_COLUMNS, N_CLASSES, N_CLUSTERS = 24, 10, 64
NAMES = [f"x{column}" for column in range(N_COLUMNS)]
MATRICES = {
    "array": np.asarray,
    "CSR": sparse.csr_array,
    "pandas": lambda X: pd.DataFrame(X, columns=NAMES),
    "Polars": lambda X: pl.DataFrame(X, NAMES, orient="row"),
}
BAYES = "MultinomialNB", "ComplementNB", "BernoulliNB", "GaussianNB", "CategoricalNB"


def matrices(n_rows):
    """By form: rows to fit on, and those to time. They are small counts, half of them zero."""
    random, y = np.random.default_rng(0), np.arange(5000 + n_rows) % N_CLASSES
    X = random.poisson(random.gamma(0.7, 2, (N_CLASSES, N_COLUMNS))[y]).clip(max=7).astype("f4")
    X[:8] = np.arange(8)[:, None]
    return {name: (form(X[:5000]), form(X[5000:])) for name, form in MATRICES.items()}, y


def as_array(X):
    return X.toarray() if sparse.issparse(X) else np.ascontiguousarray(X.__array__(), np.float32)


def bayes(n_rows):
    forms, y = matrices(n_rows)
    for name in BAYES:
        for method in ("fit", "partial_fit", "predict", "predict_proba", "score"):
            labels = () if method.startswith("predict") else (y[5000:],)
            if method != "fit" or n_rows > 1:
                cells = {form: _bayes(name, method, *X, y, labels) for form, X in forms.items()}
                yield f"{name}.{method}", cells


def _bayes(name, method, known, X, y, labels):
    read = as_array if name in BAYES[3:] and sparse.issparse(X) else lambda X: X
    theirs = getattr(getattr(sklearn.naive_bayes, name)().fit(read(known), y[:5000]), method)
    ours = getattr(getattr(tallymeans, name)().fit(known, y[:5000]), method)
    return partial(ours, X, *labels), lambda: theirs(read(X), *labels)


def k_means(n_rows):
    forms = matrices(n_rows)[0]
    by_form = {form: dict(_k_means(*X)) for form, X in forms.items()}
    for title in by_form["array"]:
        yield title, {form: calls[title] for form, calls in by_form.items()}


def _k_means(known, X):
    faiss = peers.import_faiss()

    def both(name, *arguments, **options):
        return [
            getattr(each, name)(*arguments, **options) for each in (tallymeans, sklearn.cluster)
        ]

    def on(models, method, rows=X):
        return [partial(getattr(model, method), rows) for model in models]

    models = [model.fit(known) for model in both("KMeans", N_CLUSTERS, random_state=0)]
    centres = models[0].cluster_centers_.astype(np.float32)
    (index := faiss.IndexFlatL2(N_COLUMNS)).add(centres)
    neighbours = partial(NearestNeighbors(n_neighbors=8).fit(centres).kneighbors, X)
    # faiss is for arrays. It takes no CSR, and would ignore a frame's names.
    nearest = [[partial(index.search, X, n)] * isinstance(X, np.ndarray) for n in (1, 8)]
    yield "KMeans.predict", (*on(models, "predict"), *nearest[0])
    yield "KMeans.nearest", (partial(models[0].nearest, X, 8), neighbours, *nearest[1])
    yield "KMeans.transform", on(models, "transform")
    yield "KMeans.score", on(models, "score")
    streams = [m.partial_fit(known) for m in both("MiniBatchKMeans", N_CLUSTERS, random_state=0)]
    yield "MiniBatchKMeans.partial_fit", on(streams, "partial_fit")
    if X.shape[0] == 1:
        return
    for name in ("KMeans", "MiniBatchKMeans"):
        yield f"{name}.fit", on(both(name, 8, random_state=0), "fit")
    # scikit-learn's takes no frame.
    seeding = partial(tallymeans.kmeans_plusplus, X, 8, random_state=0)
    read = (lambda X: X) if sparse.issparse(X) else as_array
    yield "kmeans_plusplus", (seeding, lambda: sklearn.cluster.kmeans_plusplus(read(X), 8))
    some = X[:100_000]
    yield (
        "choose_k, to 100,000",
        (partial(tallymeans.choose_k, some, range(2, 6)), partial(_elbow, some)),
    )


def _elbow(X):
    for k in range(2, 6):
        labels = sklearn.cluster.KMeans(k, random_state=0).fit_predict(X)
        silhouette_score(X, labels, sample_size=min(len(labels), 2000), random_state=0)


def tables(n_rows):
    X, y = workloads.census(max(n_rows, 40_000))
    forms = {"pandas": lambda X: X, "Polars": lambda X: pl.DataFrame(X.to_dict("list"))}
    if n_rows < 1000:
        forms["dicts"] = lambda X: X.to_dict("records")
    known, timed = X[:40_000], {name: form(X[:n_rows]) for name, form in forms.items()}
    words = dict.fromkeys(X.select_dtypes(exclude="number"), "category")

    def read(rows):
        return rows.to_pandas() if isinstance(rows, pl.DataFrame) else pd.DataFrame(rows)

    for ours, theirs, prepare, method in (
        (tallymeans.MixedNB(), peers.table_pipeline(X), read, "predict_proba"),
        (
            tallymeans.WeightedNB(),
            HistGradientBoostingClassifier(l2_regularization=1),
            lambda rows: read(rows).astype(words),
            "predict_proba",
        ),
        (tallymeans.MixedKMeans(8, random_state=0), peers.table_k_means(X, 8, 0), read, "predict"),
    ):
        for name, labels in [(method, ()), ("fit", (y[:n_rows],))][: 1 + (n_rows > 1)]:
            own, peer = (getattr(m.fit(prepare(known), y[:40_000]), name) for m in (ours, theirs))
            yield (
                f"{type(ours).__name__}.{name}",
                {
                    form: (
                        partial(own, rows, *labels),
                        lambda r=rows, f=peer, p=prepare, y=labels: f(p(r), *y),
                    )
                    for form, rows in timed.items()
                },
            )


def texts(n_rows):
    words = np.random.default_rng(0).zipf(1.3, (5000 + n_rows, 8)) % 50_000
    lines = [" ".join(f"w{word}" for word in row) for row in words.tolist()]
    forms = {"list": list, "pandas": pd.Series, "Polars": pl.Series}
    timed = {name: form(lines[5000:]) for name, form in forms.items()}
    for ours, name in (tallymeans.WordCounter, "Count"), (tallymeans.TfidfVectorizer, "Tfidf"):
        theirs = getattr(sklearn.feature_extraction.text, f"{name}Vectorizer")
        for method in ("transform", "fit_transform"):
            calls = [getattr(kind().fit(lines[:5000]), method) for kind in (ours, theirs)]
            cells = {form: [partial(call, X) for call in calls] for form, X in timed.items()}
            yield f"{ours.__name__}.{method}", cells


SUBJECTS = bayes, k_means, tables, texts
