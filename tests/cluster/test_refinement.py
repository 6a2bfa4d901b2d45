"""Splitting and merging."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.cluster import hierarchy
from support import blobs, on_python, planted

from tallymeans import KMeans, config_context
from tallymeans._data.matrices import as_rows
from tallymeans._kernels.shared.refine import Pieces
from tallymeans.cluster.assign.assigner import cluster_weights
from tallymeans.cluster.assign.codebook import Codebook
from tallymeans.cluster.metric import Euclidean
from tallymeans.cluster.refine.exact import neighbours
from tallymeans.cluster.refine.split import split_all
from tallymeans.cluster.refine.ward import merge_pieces, priced_edges

dense_and_csr = pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])


def halves_of(X, labels, form=np.asarray, weights=None):
    members = (labels == np.arange(labels.max() + 1)[:, None]) * (1 if weights is None else weights)
    means = members @ X / members.sum(axis=1, keepdims=True)
    points, sq_distances = (
        Euclidean().points(as_rows(form(X), ""), weights),
        (X - means[labels]) ** 2,
    )
    with np.errstate(all="ignore"):
        return split_all(points, labels, sq_distances.sum(axis=1), means, np.random.RandomState(0))[
            0
        ]


@dense_and_csr
@pytest.mark.parametrize("n_columns", [1, 13, 100])
def test_splits_agree_with_the_twin(compiled, form, n_columns):
    X, random = blobs(3000, n_columns, 9).clip(0), np.random.default_rng(0)
    labels = np.r_[0, 1, 1, random.choice([2, 3, 4], 2997, p=[0.01, 0.09, 0.9])].astype("i4")
    weights = np.r_[1, 1, 1, random.random(2997).round(1)]
    found = halves_of(X, labels, form, weights)
    for ours, twins in zip(
        found, on_python(lambda: halves_of(X, labels, form, weights)), strict=True
    ):
        assert_allclose(ours, twins, rtol=1e-9, atol=1e-9)


@dense_and_csr
def test_a_cut_parts_two_clouds_or_frees_an_outlier(backend, form):
    X = np.random.default_rng(0).normal(size=(5100, 6))
    X[:30, 2] += 50
    X[-1, 4] = 1e4
    means, weights = halves_of(X, (np.arange(5100) >= 100).astype("i4"), form)
    assert_allclose(sorted(weights[:2]), [30, 70])
    assert_allclose(sorted(means[:2, 2]), [0, 50], atol=0.5)
    assert_allclose([weights[2:].min(), means[2:, 4].max()], [1, 1e4], rtol=0.05)


@pytest.mark.parametrize("n_columns", [1, 19])
def test_merging_is_wards(backend, tiny_blocks, n_columns):
    X = blobs(60, n_columns, 8)
    pieces = Pieces(X.copy(), np.ones(60))
    roots, added = merge_pieces(pieces, priced_edges(pieces, *np.triu_indices(60, 1)), 53)
    tree = hierarchy.ward(X)
    expected = hierarchy.fcluster(tree, 7, "maxclust")
    assert_array_equal(roots[:, None] == roots, expected[:, None] == expected)
    assert_allclose(added, (tree[:53, 2] ** 2).sum() / 2, rtol=1e-6)
    for root in set(roots):
        assert_allclose(pieces.means[root], X[roots == root].mean(axis=0))


def test_many_centres_are_not_compared_in_all_pairs(monkeypatch):
    sizes, nearest = [], Codebook.nearest
    monkeypatch.setattr(
        Codebook,
        "nearest",
        lambda self, *given: sizes.append(self.n_centres) or nearest(self, *given),
    )
    centres = blobs(2500, 5, 40).repeat(2, axis=0)
    found = neighbours(as_rows(centres, ""), centres)
    assert max(sizes) <= 1024
    assert np.mean(found[:, 0] // 2 == found[:, 1] // 2) > 0.99


MIXTURES = [
    (8, 60, 100, 3, 1),
    (8, 60, 100, 6, 1),
    (16, 100, 60, 2, 2),
    (32, 100, 100, 1.5, 3),
    (64, 200, 50, 1, 4),
    (128, 50, 200, 0.7, 5),
    (4, 150, 80, 12, 6),
]


@pytest.mark.parametrize("init", ["auto", "k-means++"])
def test_planted_clusters_are_found(init):
    n_found = 0
    for mixture in MIXTURES:
        X, centres = planted(*mixture)
        best = KMeans(len(centres), init=centres).fit(X).inertia_
        for seed in range(10):
            model = KMeans(len(centres), init=init, random_state=seed).fit(X)
            n_found += model.inertia_ <= 1.002 * best
    assert n_found >= 66


@pytest.mark.parametrize("metric", ["euclidean", "cosine"])
def test_planted_topics_are_found_in_csr(metric):
    random = np.random.default_rng(0)
    topics = random.dirichlet(np.full(500, 0.02), 30)
    X = sparse.csr_array(
        random.multinomial(60, topics.repeat(random.integers(15, 120, 30), axis=0))
    )
    best = KMeans(30, init=60 * topics, metric=metric).fit(X).inertia_
    for seed in range(3):
        assert KMeans(30, metric=metric, random_state=seed).fit(X).inertia_ <= 1.002 * best


def test_an_outlier_that_the_first_sample_lacks_gets_a_centre():
    X = blobs(200_000, 2, 2)
    X[77] = 1e5
    for seed in range(3):
        assert_array_equal(KMeans(3, random_state=seed).fit(X).transform(X[77:78]).min(), 0)


@pytest.mark.parametrize("weight", [None, 0.5])
def test_clusters_are_weighed_without_a_wide_copy_of_the_labels(weight):
    labels = np.arange(4_000_000, dtype=np.int32) % 4
    weights = weight and np.full(len(labels), weight)
    tracemalloc.start()
    with config_context(n_threads=1):
        found = cluster_weights(labels, weights, 5)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert found.tolist() == [1_000_000 * (weight or 1)] * 4 + [0]
    assert peak < labels.nbytes / 2
