"""Pickles hold a public class and plain state, and those of every release open."""

import copy
import io
import json
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from specimens import COUNTS, FOLDER, SPECIMENS, Y, after_more_learning, answers, fitted, outputs

import tallymeans
from tallymeans import KMeans, load, save
from tallymeans._base.estimator import FORMAT_VERSION


@pytest.mark.parametrize("is_saved_again", [False, True])
@pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("*/*.pickle")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)
def test_every_released_pickle_still_opens(backend, tmp_path, file, is_saved_again):
    model, (blank, X) = pickle.loads(file.read_bytes()), SPECIMENS[file.stem]
    if is_saved_again:
        save(model, path := tmp_path / "model")
        model = pickle.loads(pickle.dumps(load(path)))
    if file.parent.name == "version1" and hasattr(blank, "init"):
        # It keeps the default that it was made with.
        blank = clone(blank).set_params(init="k-means++")
    if getattr(model, "_edition", None) == 1:
        blank = clone(blank).set_params(normalize="NFC")
    assert blank is None or repr(model) == repr(blank)
    expected, found = json.loads(file.with_suffix(".pickle.json").read_text()), answers(model, X)
    assert found.pop("labels", None) == expected.pop("labels", None)
    for name, values in expected.items():
        assert_allclose(found[name], values, rtol=1e-9, atol=1e-12)


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_model_and_rows_that_arrive_unaligned(name):
    model, X = fitted(name)
    outputs(model, X)
    buffers = []
    sent = pickle.dumps((model, X), 5, buffer_callback=buffers.append)
    shifted = [memoryview(bytearray(b"x" + buffer.raw()))[1:] for buffer in buffers]
    arrived = pickle.loads(sent, buffers=shifted)
    assert_allclose(outputs(*arrived), outputs(model, X), rtol=1e-12)
    assert_allclose(after_more_learning(*arrived), after_more_learning(model, X), rtol=1e-12)


class Watching(pickle.Unpickler):
    def find_class(self, module, name):
        if module.startswith("tallymeans"):
            self.met.add((module, name))
        return super().find_class(module, name)


def classes_in(model):
    watching = Watching(io.BytesIO(pickle.dumps(model)))
    watching.met = set()
    watching.load()
    return watching.met


PICKLED = [name for name in SPECIMENS if not name.startswith("Pipeline")]


@pytest.mark.parametrize("name", PICKLED)
def test_a_pickle_names_public_estimators_alone(name):
    model, X = fitted(name)
    answers(model, X)
    met = classes_in(model)
    assert ("tallymeans", type(model).__name__) in met
    assert met <= {("tallymeans", public) for public in tallymeans.__all__}


@pytest.mark.parametrize("copy_of", [copy.copy, copy.deepcopy])
@pytest.mark.parametrize("name", PICKLED)
def test_a_copy_is_the_same_and_goes_its_own_way(name, copy_of):
    model, X = fitted(name)
    twin, before = copy_of(model), outputs(model, X)
    assert vars(twin).keys() == vars(model).keys()
    found = answers(twin, X)
    assert_array_equal(outputs(model, X), before)
    assert found == answers(model, X)


def test_kinds_taken_from_another_model_are_plain_too():
    first, X = fitted("MixedNB")
    columns = first.columns_ | {"c1": first.columns_["c1"].bins}
    model = tallymeans.MixedNB(columns)
    assert classes_in(model) == {("tallymeans", "MixedNB")}
    again = pickle.loads(pickle.dumps(model))
    assert again.columns["day"] == columns["day"]
    assert again.fit(X, Y).columns_ == model.fit(X, Y).columns_


class Noting(tallymeans.GaussianNB):
    def __getstate__(self):
        state = super().__getstate__()
        del state["scratch"]
        return state


def first_rows(X, k, random_state):
    return X[:k]


def test_a_pickle_keeps_what_save_would_refuse():
    model = Noting().fit(COUNTS, Y)
    model.scratch, model.note, model.theta_ = lambda: None, {"by": "me"}, [[np.nan]]
    again = pickle.loads(pickle.dumps(model))
    assert (type(again), again.note, repr(again.theta_)) == (Noting, {"by": "me"}, "[[nan]]")
    assert_allclose(again.partial_fit(COUNTS, Y).class_count_, 40)
    assert pickle.loads(pickle.dumps(KMeans(2, init=first_rows).fit(COUNTS))).init is first_rows


def test_a_model_built_by_hand_is_pickled_as_it_is():
    model = tallymeans.GaussianNB()
    vars(model).update(classes_=np.arange(2), class_prior_=np.ones(2) / 2, n_features_in_=1)
    vars(model).update(theta_=np.array([[0.0], [5]]), var_=np.ones((2, 1)))
    assert pickle.loads(pickle.dumps(model)).predict([[1], [4]]).tolist() == [0, 1]


def test_a_pickle_from_a_later_format_says_so(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr("tallymeans._base.estimator.FORMAT_VERSION", FORMAT_VERSION + 1)
        later = pickle.dumps(KMeans())
    with pytest.raises(ValueError, match="upgrade"):
        pickle.loads(later)


def test_columns_that_were_put_in_another_order():
    model, X = fitted("MixedNB")
    model.columns_ = dict(reversed(model.columns_.items()))
    assert_array_equal(outputs(copy.deepcopy(model), X), outputs(model, X))
