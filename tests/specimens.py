"""A small fitted model of every type that can be saved, with rows to try it on.

Run as a script, it writes each to the folder of the current format version, beside its outputs.
Files that are there already stay as they are: every later release must open them.
"""

import json
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tallymeans as tm
from tallymeans.storage.archive import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved"

# Made by arithmetic, so that no library's random stream is part of the record.
ROWS = np.arange(60)
Y = np.array(["ant", "bée", "cat"], object)[ROWS % 3]
COUNTS = pd.DataFrame({f"c{j}": (ROWS**2 // (j + 2) + ROWS % 3 * j) % 4 for j in range(4)})
GAPPY = COUNTS.mask(np.add.outer(ROWS, range(4)) % 11 == 0)
TEXTS = [f"word{row % 3} 送餐 word{row % 23}!" for row in ROWS]
TABLE = GAPPY.assign(
    text=TEXTS, town=["Oslo", 7, 0.5, None] * 15, day=pd.to_datetime(ROWS % 3 * 99 + ROWS, unit="D")
)
KINDS = {"c0": "gaussian", "c1": ["[0, 1)", "[1, inf)"], "c2": "bernoulli", "c3": "multinomial"}
KINDS |= {"text": "text", "day": "binned"}
FIGURES = {
    "c0": {0: {"[0, 2)": 0.9, "[2, 4)": 0.1}, 1: {"[0, 2)": 0.3, "[2, 4)": 0.6, "[5, 6]": 0.1}}
}

SPECIMENS = {
    "BernoulliNB": (tm.BernoulliNB(beta=2, binarize=1), GAPPY),
    "CategoricalNB": (tm.CategoricalNB(min_categories=5), GAPPY),
    "ClusteredNB": (tm.ClusteredNB(tm.GaussianNB(), 2, random_state=0), COUNTS),
    "ComplementNB": (tm.ComplementNB(alpha=np.arange(1.0, 5), norm=True), COUNTS),
    "GaussianNB": (tm.GaussianNB(priors=[0.2, 0.3, 0.5], calibrate=True), GAPPY),
    "KMeans": (tm.KMeans(3, keep_history=True, random_state=0), COUNTS.astype("f4")),
    "MiniBatchKMeans": (tm.MiniBatchKMeans(3, metric="cosine", random_state=0), COUNTS),
    "MixedNB": (tm.MixedNB(KINDS, alpha="auto"), TABLE),
    "MixedNB-given": (None, COUNTS),
    "MultinomialNB": (tm.MultinomialNB(alpha="auto", calibrate=True), COUNTS),
    "WordCounter": (tm.WordCounter(symbols=True, stop_words={"word1"}, ngram_range=(1, 2)), TEXTS),
    "Pipeline-text": (
        make_pipeline(tm.WordCounter(), TfidfTransformer(), tm.MultinomialNB()),
        TEXTS,
    ),
    "Pipeline-scaled": (
        make_pipeline(
            StandardScaler(), "passthrough", tm.KMeans(2, random_state=0), tm.GaussianNB()
        ).set_output(transform="pandas"),
        COUNTS,
    ),
}


def fitted(name):
    model, X = SPECIMENS[name]
    if model is None:
        return tm.MixedNB.from_probabilities({0: 0.4, 1: 0.6}, FIGURES), X
    return clone(model).fit(X, Y), X


def outputs(model, X):
    found = model.predict_proba(X) if hasattr(model, "classes_") else model.transform(X)
    return found.toarray() if hasattr(found, "toarray") else found


def after_more_learning(model, X):
    if not hasattr(model, "partial_fit") or getattr(model, "_mixed", True) is None:
        return outputs(model, X)
    return outputs(model.partial_fit(X[10:40], Y[11:41]), X)


if __name__ == "__main__":
    (folder := FOLDER / f"version{FORMAT_VERSION}").mkdir(exist_ok=True)
    for name in SPECIMENS:
        if not (path := folder / f"{name}.npz").exists():
            model, X = fitted(name)
            tm.save(model, path)
            expected = [call(model, X)[:4].tolist() for call in (outputs, after_more_learning)]
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
