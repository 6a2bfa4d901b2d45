"""Other libraries' ways to do the same work."""

import math
import subprocess
import sys
import tempfile
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import sklearn.cluster
from sklearn.compose import make_column_transformer
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.impute import SimpleImputer
from sklearn.naive_bayes import CategoricalNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    KBinsDiscretizer,
    OneHotEncoder,
    OrdinalEncoder,
    StandardScaler,
    scale,
)
from sklearn.svm import LinearSVC
from timing import best_time

#: `make compare` sets it up.
SUPERKMEANS_PYTHON = Path(sys.prefix, "superkmeans/bin/python")


@cache
def import_faiss():
    """If scikit-learn first saw faiss' BLAS, it would not limit its own, and be much slower."""
    sklearn.cluster.KMeans(1).fit([[0.0]])
    import faiss

    return faiss


def table_pipeline(X):
    numbers = list(X.select_dtypes("number"))
    encoders = make_column_transformer(
        (KBinsDiscretizer(10, encode="ordinal", strategy="uniform"), numbers),
        remainder=OrdinalEncoder(),
    )
    return make_pipeline(encoders, CategoricalNB())


def boosting(X, y, X_test, y_test):
    """The model and its data. Words become categories before the clock starts."""
    whole = pd.concat([X, X_test]).dropna(axis=1, how="all")
    for name in whole.select_dtypes(exclude="number"):
        words = whole[name].astype("category")
        whole[name] = words if words.nunique() <= 255 else words.cat.codes
    model = HistGradientBoostingClassifier(l2_regularization=1, random_state=0)
    return model, whole[: len(y)], y, whole[len(y) :], y_test


def linear_svm(*data):
    """On WeightedNB's terms: words and signs, characters where there are no spaces, and bigrams."""
    pattern = r"[\u4e00-\u9fff]|[^\W\u4e00-\u9fff]{2,}|[^\w\s]"
    terms = TfidfVectorizer(token_pattern=pattern, ngram_range=(1, 2), sublinear_tf=True)
    return make_pipeline(terms, LinearSVC()), *data


def table_k_means(X, k, seed):
    """What users put together by hand."""
    numbers = make_pipeline(SimpleImputer(), StandardScaler())
    words = make_pipeline(SimpleImputer(strategy="most_frequent"), OneHotEncoder())
    encoders = make_column_transformer((numbers, list(X.select_dtypes("number"))), remainder=words)
    return make_pipeline(encoders, sklearn.cluster.KMeans(k, random_state=seed))


def k_prototypes(X, k):
    """From one start, which is its quickest. It needs the numbers scaled, and no missing cells."""
    from kmodes.kprototypes import KPrototypes

    numbers = X.select_dtypes("number")
    rows = np.hstack([scale(numbers), X.drop(columns=list(numbers)).fillna("?").to_numpy(object)])
    words = list(range(numbers.shape[1], X.shape[1]))
    return KPrototypes(k, n_init=1, random_state=0).fit_predict(rows, categorical=words)


def clustered_bayes(X, y, n_clusters):
    parts = np.empty(len(y), int)
    for label in np.unique(y):
        clusters = sklearn.cluster.KMeans(n_clusters, random_state=0).fit(X[y == label])
        parts[y == label] = int(label) * n_clusters + clusters.labels_
    return MultinomialNB().fit(X, parts)


def _like_scikit_learn(estimator, **options):
    def fit(X, start, n_iter):
        model = estimator(len(start), init=start, n_init=1, max_iter=n_iter, tol=0, **options)
        return model.fit(X).cluster_centers_

    return fit


def _intelex(X, start, n_iter):
    from sklearnex.cluster import KMeans

    return _like_scikit_learn(KMeans)(X, start, n_iter)


def _faiss(X, start, n_iter):
    faiss = import_faiss()

    model = faiss.Kmeans(X.shape[1], len(start), niter=n_iter, max_points_per_centroid=len(X))
    model.train(X, init_centroids=start)
    return model.centroids


def timed(fit):
    """From a function that gives centres, to one that gives its best time too."""
    return lambda *arguments, **timing: best_time(partial(fit, *arguments), **timing)


def superkmeans(fit, X, *numbers, once_after=math.inf):
    """The best time of a fit in superkmeans_fits.py, and its centres."""
    with tempfile.TemporaryDirectory() as folder:
        np.save(Path(folder, "rows.npy"), np.ascontiguousarray(X))
        script = Path(__file__).with_name("superkmeans_fits.py")
        arguments = script, folder, fit, once_after, *numbers
        subprocess.run([SUPERKMEANS_PYTHON, *map(str, arguments)], check=True)
        with np.load(Path(folder, "result.npz")) as result:
            return float(result["seconds"]), result["centres"]


def _superkmeans(X, start, n_iter):
    return superkmeans("lloyd", X, len(start), n_iter)


def faiss_default(X, k):
    faiss = import_faiss()

    (model := faiss.Kmeans(X.shape[1], k)).train(X)
    return model.centroids


def exact_search(rows, queries, n):
    """The squared distances to each query's n nearest rows, and their numbers."""
    faiss = import_faiss()

    return faiss.knn(*(np.ascontiguousarray(each, "f4") for each in (queries, rows)), n)


#: K-means, as functions from (X, start, iterations) to the seconds taken and the centres.
#: name: (whether it is here, function, the dtype that it needs, whether it is exact from the start)
_PEERS = {
    "scikit-learn": (True, timed(_like_scikit_learn(sklearn.cluster.KMeans)), None, True),
    "scikit-learn, elkan": (
        True,
        timed(_like_scikit_learn(sklearn.cluster.KMeans, algorithm="elkan")),
        None,
        True,
    ),
    "scikit-learn-intelex": (find_spec("sklearnex"), timed(_intelex), None, True),
    "faiss": (find_spec("faiss"), timed(_faiss), np.float32, True),
    "SuperKMeans": (SUPERKMEANS_PYTHON.exists(), _superkmeans, np.float32, False),
}
INSTALLED = {name: peer[1:] for name, peer in _PEERS.items() if peer[0]}
MISSING = sorted(set(_PEERS) - set(INSTALLED))
