"""scikit-learn's callbacks follow a fit, and can stop it."""

import numpy as np
import pytest
from sklearn.callback import FitCallback, ProgressBar
from sklearn.pipeline import make_pipeline
from support import TEXTS, TOPICS, blobs

import tallymeans
from tallymeans import KMeans, MiniBatchKMeans, MultinomialNB, WordCounter


class Recorder(FitCallback):
    def __init__(self, stop_after=None):
        self.stop_after, self.begun, self.scores = stop_after, [], []

    def setup(self, estimator, context):
        pass

    def teardown(self, estimator, context):
        pass

    def on_fit_task_begin(self, estimator, context):
        self.begun.append(context.task_name)

    def on_fit_task_end(self, estimator, context, *, X=None, fitted_estimator=None):
        self.scores.append(fitted_estimator.score(X))
        return len(self.scores) == self.stop_after


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_callbacks_watch_and_stop_a_fit(kind):
    X, recorder = blobs(500, 2, 30), Recorder()
    model = kind(12, random_state=0).set_callbacks(recorder).fit(X)
    assert model.inertia_ == kind(12, random_state=0).fit(X).inertia_
    assert len(recorder.begun) == len(recorder.scores) > 10
    assert recorder.scores[0] < recorder.scores[-1] == -model.inertia_
    model.set_callbacks(Recorder(stop_after=2)).fit(X, sample_weight=np.ones(len(X)))
    assert getattr(model, "n_steps_", model.n_iter_) == 2


@pytest.mark.parametrize("kind", [KMeans, MiniBatchKMeans])
def test_callbacks_watch_and_stop_a_search(kind):
    X, recorder = blobs(8000, 100, 90), Recorder()
    model = kind(50, random_state=0).set_callbacks(recorder).fit(X)
    assert model.inertia_ == kind(50, random_state=0).fit(X).inertia_
    assert len(recorder.begun) == len(recorder.scores) > 4
    assert recorder.scores[0] < recorder.scores[-1] == -model.inertia_
    model.set_callbacks(recorder := Recorder(stop_after=1)).fit(X)
    assert recorder.begun.count("iteration") == 1
    assert model.score(X) == -model.inertia_
    # The rows that it had not reached must not drag one centre to the middle of them all.
    assert np.linalg.norm(model.cluster_centers_[0] - X.mean(axis=0)) > 4


@pytest.mark.parametrize(
    "last", [KMeans(2), MiniBatchKMeans(2), tallymeans.ClusteredNB(), MultinomialNB()]
)
def test_a_progress_bar_in_a_pipeline(capsys, last):
    make_pipeline(WordCounter(), last).set_callbacks(ProgressBar()).fit(TEXTS, TOPICS)
    shown = capsys.readouterr().out
    assert type(last).__name__[:6] in shown
    assert "100%" in shown
