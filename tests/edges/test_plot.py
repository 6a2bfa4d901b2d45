"""The pictures show what the models hold."""

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image
from scipy import sparse
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from support import blobs

from tallymeans import KMeans, MixedKMeans, MultinomialNB, WeightedNB, choose_k, plot

AWKWARD = "$5_$"


def test_clusters_and_paths():
    X = pd.DataFrame(blobs(200, 2, 4), columns=[AWKWARD, "y"])
    model, (_, ax) = KMeans(4, keep_history=True, random_state=0).fit(X), plt.subplots()
    assert plot.clusters(model, X, ax=ax) is ax
    ax.figure.canvas.draw()
    points, paths, centres = ax.collections
    labels = model.predict(pd.DataFrame(points.get_offsets(), columns=X.columns))
    assert len(np.unique(np.c_[labels, points.get_facecolors()], axis=0)) == 4
    assert_allclose(paths.get_segments(), model.history_.transpose(1, 0, 2))
    assert_allclose(centres.get_offsets(), model.cluster_centers_)
    assert ax.get_xlabel() == AWKWARD


@pytest.mark.parametrize(("n_columns", "k"), [(1, 3), (3, 1), (9, 2), (9, 100)])
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_any_shape_is_sampled_and_projected(form, n_columns, k):
    X = form(blobs(900, n_columns, 5))
    ax = plot.clusters(KMeans(k, max_iter=3, random_state=0).fit(X), X, most_rows=300)
    points = ax.collections[0].get_offsets()
    assert points.shape == (300, 2)
    assert points.std(axis=0).min() > 0.1


def test_a_pipeline_and_a_table_are_drawn_as_their_models_see_them():
    X = pd.DataFrame(blobs(200, 2, 3) * [1, 1000], columns=["a", "b"])
    steps = make_pipeline(StandardScaler(), KMeans(3, random_state=0)).fit(X)
    assert_allclose(plot.clusters(steps, X).collections[0].get_offsets().std(axis=0), 1)
    X["town"] = np.where(X.a > 0, AWKWARD, None)
    ax = plot.clusters(model := MixedKMeans(3, random_state=0).fit(X), X)
    ax.figure.canvas.draw()
    colours = np.unique(ax.collections[0].get_facecolors(), axis=0, return_counts=True)[1]
    assert sorted(colours) == sorted(np.bincount(model.labels_))


def test_a_term_is_drawn_across_its_values():
    rows = np.arange(600)
    X = pd.DataFrame({AWKWARD: rows % 7, "plan": np.where(rows % 2, "$a_$", "b")})
    model = WeightedNB().fit(X, (rows % 7 > 3) ^ (rows % 2 > 0) | (rows % 7 == 0))
    bars = plot.term(model, AWKWARD, False)
    table = model.term_evidence(AWKWARD)[1]
    assert_allclose([bar.get_height() for bar in bars.patches], table[:, 0] - table[:, 1])
    grid = plot.term(model, f"{AWKWARD} & plan")
    grid.figure.canvas.draw()
    assert grid.images[0].get_array().shape == (8, 4)
    assert [tick.get_text() for tick in grid.get_xticklabels()][:2] == ["(missing)", "$a_$"]
    with pytest.raises(ValueError, match="'name'"):
        plot.term(model, "height")


def test_an_animation_recolours_plays_and_saves(tmp_path):
    X = blobs(60, 2, 3)
    model = KMeans(3, init=X[:3], keep_history=True).fit(X)
    ax = plt.subplots(figsize=(2, 2))[1]
    animation = plot.animate(model, X, ax=ax)
    first = ax.collections[0].get_facecolors().copy()
    animation.save(tmp_path / "steps.gif", writer="pillow")
    assert (ax.collections[0].get_facecolors() != first).any()
    with Image.open(tmp_path / "steps.gif") as gif:
        assert gif.n_frames == len(model.history_)
    assert "<script" in animation._repr_html_()
    with pytest.raises(ValueError, match="keep_history"):
        plot.animate(KMeans(3).fit(X), X)


def test_images():
    ax = plot.images(np.eye(3, 6), (2, 3), [AWKWARD, 1, 2], cmap="gray")
    ax.figure.canvas.draw()
    assert [text.get_text() for text in ax.texts] == [AWKWARD, "1", "2"]
    assert_array_equal(ax.images[0].get_array()[2, :, 0], [1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0])
    assert len(plot.images(np.zeros((5000, 12)), (2, 2, 3), range(5000)).texts) == 200
    with pytest.raises(ValueError, match="6 pixels"):
        plot.images(np.eye(3, 6), (2, 2))


def test_evidence():
    model = MultinomialNB(alpha=0).fit([[2, 1, 1], [1, 3, 0]], [AWKWARD, "b"])
    explanation = model.explain(
        [[1, 1, 0], [0, 0, 1]], (AWKWARD, "b"), feature_names=[AWKWARD, "y", "z"]
    )
    ax = plot.evidence(explanation)
    ax.figure.canvas.draw()
    assert_allclose([bar.get_width() for bar in ax.patches], np.log([1 / 3, 2, 1]))
    assert ax.get_yticklabels()[1].get_text() == f"{AWKWARD} = 1"
    assert plot.evidence(explanation, row=1).texts[0].get_text() == "+inf"


def test_k_curve():
    choice = choose_k(np.repeat([[0], [9], [20]], 30, axis=0) + blobs(90, 6, 1), range(1, 6))
    ax = plot.k_curve(choice)
    assert_array_equal(ax.lines[0].get_ydata(), choice.calinski_harabasz[1:])
    assert ax.get_title() == "Best k: 3"
