"""A small fitted model of every type that can be stored, with rows to try it on.

Run as a script, it saves and pickles each into the folder of the current format version, beside its
answers. Files that are there already stay as they are: every later release must open them.
"""

import json
import pickle
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.base import clone
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import tallymeans as tm
from tallymeans._base.estimator import FORMAT_VERSION

FOLDER = Path(__file__).parent / "saved"

# Made by arithmetic, so that no library's random stream is part of the record.
ROWS = np.arange(60)
Y = np.array(["ant", "bée", "cat"], object)[ROWS % 3]
COUNTS = pd.DataFrame({f"c{j}": (ROWS**2 // (j + 2) + ROWS % 3 * j) % 4 for j in range(4)})
GAPPY = COUNTS.mask(np.add.outer(ROWS, range(4)) % 11 == 0)
TEXTS = [f"word{row % 3} 送餐 word{row % 23}!" for row in ROWS]
SCRIPTS = [f"The İyi {'비눈'[row % 2]} 온다 ＦＲＥＥ{row % 3} free{row % 4} don't" for row in ROWS]
TABLE = GAPPY.assign(
    text=TEXTS, town=["Oslo", 7, 0.5, None] * 15, day=pd.to_datetime(ROWS % 3 * 99 + ROWS, unit="D")
)
KINDS = {"c0": "gaussian", "c1": ["[0, 1)", "[1, inf)"], "c2": "bernoulli", "c3": "multinomial"}
KINDS |= {"text": "text", "day": "binned"}
EVERY_KIND = TABLE.assign(
    id=[f"row {row}" for row in ROWS],
    unused=ROWS,
    member=ROWS % 4 == 0,
    joined=pd.to_datetime(ROWS % 3 * 9 + ROWS**2 % 17, unit="D"),
    wait=pd.to_timedelta(ROWS % 3 * 5 + ROWS % 7, unit="m"),
    size=pd.Categorical(np.array(["S", "M", "L"])[ROWS // 2 % 3]),
    note=[f"note{row % 6} seen" for row in ROWS],
)
MORE_KINDS = {"id": "drop", "unused": "drop", "joined": "gaussian", "note": "text"}
# Longer rows repeat themselves, so calibration has a use for their length.
REPEATS = COUNTS.mul(1 + ROWS // 3 % 4 * 5, axis=0)
# Only both columns together tell the label.
CROSSED = pd.DataFrame({"size": ROWS // 15 * 0.5})
CROSSED["shift"] = np.array(list("abc"))[(ROWS + ROWS // 15) % 3]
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
    "MixedKMeans": (
        tm.MixedKMeans(3, dict.fromkeys(["id", "unused", "text"], "drop"), random_state=0),
        EVERY_KIND,
    ),
    "MixedNB-spelt": (tm.MixedNB(), GAPPY.assign(price=[f"{row * 37 % 1000},5 €" for row in ROWS])),
    "MixedNB": (tm.MixedNB(KINDS, alpha="auto"), TABLE),
    "MixedNB-every-kind": (tm.MixedNB(KINDS | MORE_KINDS, calibrate=True), EVERY_KIND),
    "MixedNB-poisson": (tm.MixedNB({"c0": "poisson", "c3": "poisson"}, calibrate=True), GAPPY),
    "MixedNB-array": (tm.MixedNB({0: "bernoulli"}), GAPPY.to_numpy()),
    "MiniBatchKMeans-float32": (tm.MiniBatchKMeans(3, random_state=0), COUNTS.astype("f4") / 7),
    "MiniBatchKMeans-stream": (tm.MiniBatchKMeans(3, random_state=0), COUNTS),
    "MultinomialNB-lengths": (tm.MultinomialNB(calibrate=True), REPEATS),
    "ClusteredNB-calibrated": (
        tm.ClusteredNB(tm.BernoulliNB(calibrate=True), 2, random_state=0),
        COUNTS,
    ),
    "WordCounter-edited": (tm.WordCounter(), TEXTS),
    "WordCounter-given": (tm.WordCounter(vocabulary=["word2", "送", "word0"], binary=True), TEXTS),
    "WordCounter-scripts": (tm.WordCounter(stop_words=["The"], ngram_range=(1, 2)), SCRIPTS),
    "WordCounter-respelt": (tm.WordCounter(vocabulary=["İYİ", "Free1", "비"]), SCRIPTS),
    "MixedNB-scripts": (tm.MixedNB({"text": "text"}), pd.DataFrame({"text": SCRIPTS})),
    "TfidfVectorizer": (tm.TfidfVectorizer(token_pattern=r"\S+", sublinear_tf=True), SCRIPTS),
    "TfidfVectorizer-characters": (
        tm.TfidfVectorizer(analyzer="char_wb", strip_accents="unicode", dtype=np.float32),
        SCRIPTS,
    ),
    "MixedNB-given": (None, COUNTS),
    "MultinomialNB": (tm.MultinomialNB(alpha="auto", calibrate=True), COUNTS),
    "WeightedNB": (
        tm.WeightedNB({"id": "drop", "unused": "drop", "text": "text"}, class_weight={"ant": 2}),
        EVERY_KIND,
    ),
    "WeightedNB-pairs": (tm.WeightedNB(), CROSSED),
    "WeightedNB-texts": (tm.WeightedNB(), TEXTS),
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
    model = clone(model).fit(X, Y)
    if name == "WeightedNB-pairs":
        model.fit(X, Y, sample_weight=5)
    if name == "WordCounter-edited":
        model.vocabulary_["added"] = model.vocabulary_.pop("word1")
    if name == "MiniBatchKMeans-stream":
        model.partial_fit(X + 9)
    return model, X


def outputs(model, X):
    found = model.predict_proba(X) if hasattr(model, "classes_") else model.transform(X)
    return found.toarray() if hasattr(found, "toarray") else found


def after_more_learning(model, X):
    if not hasattr(model, "partial_fit") or getattr(model, "_mixed", True) is None:
        return outputs(model, X)
    return outputs(model.partial_fit(X[10:40], Y[11:41]), X)


def answers(model, X):
    """All that a stored model must go on saying. It learns more on the way."""
    found = {"outputs": outputs(model, X).tolist()}
    if hasattr(model, "predict"):
        found["labels"] = model.predict(X).tolist()
    if hasattr(model, "explain"):
        found["log odds"] = model.explain(X).log_odds.tolist()
    return found | {"after more learning": after_more_learning(model, X).tolist()}


if __name__ == "__main__":
    (folder := FOLDER / f"version{FORMAT_VERSION}").mkdir(exist_ok=True)
    for name in SPECIMENS:
        if not (path := folder / f"{name}.npz").exists():
            model, X = fitted(name)
            tm.save(model, path)
            expected = [call(model, X)[:4].tolist() for call in (outputs, after_more_learning)]
            path.with_suffix(".json").write_text(json.dumps(expected) + "\n")
        # A pickled pipeline is scikit-learn's to keep.
        if not ((path := folder / f"{name}.pickle").exists() or name.startswith("Pipeline")):
            model, X = fitted(name)
            # A model that has been used may hold more than a new one.
            outputs(model, X)
            path.write_bytes(pickle.dumps(model))
            path.with_suffix(".pickle.json").write_text(json.dumps(answers(model, X)) + "\n")
