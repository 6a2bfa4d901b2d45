"""How long each long call can keep Ctrl-C waiting.

Usage: python bench/interrupts.py
A timer signals every 5 ms, and the longest gap between two runs of its handler is the wait.
"""

import signal
import sys
import tempfile
import time
import warnings
from functools import partial
from pathlib import Path

import numpy as np
from benchmarks import embeddings, workloads

import tallymeans as tm

PROMISED = 0.2


def longest_wait(call):
    moments = [time.perf_counter()]
    signal.signal(signal.SIGALRM, lambda *_: moments.append(time.perf_counter()))
    signal.setitimer(signal.ITIMER_REAL, 0.005, 0.005)
    try:
        # Held until the timer stops: freeing a result is not part of the call.
        _result = call()
        moments.append(time.perf_counter())
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return moments[-1] - moments[0], np.diff(moments).max()


def calls(folder):
    X, y = workloads.measurements()
    yield "GaussianNB, 1,000,000 x 50", lambda: tm.GaussianNB().fit(X, y).predict_proba(X)
    yield "The same, calibrated", partial(tm.GaussianNB(calibrate=True).fit, X, y)
    yield "KMeans, the same rows, k=100", partial(tm.KMeans(100, max_iter=20).fit, X)
    yield "KMeans, k=10,000", partial(tm.KMeans(10_000, init=X[:10_000], max_iter=2).fit, X[::5])
    wide_rows = embeddings.generated(200_000, 384)
    yield "KMeans, 200,000 x 384, k=8,192", partial(tm.KMeans(8192).fit, wide_rows)
    stream = tm.MiniBatchKMeans(1024).partial_fit(wide_rows[:4096])
    yield "partial_fit of new clusters, k=1,024", partial(stream.partial_fit, wide_rows[:8192] + 1)
    yield "MiniBatchKMeans, k=100", partial(tm.MiniBatchKMeans(100).fit, X)
    model = tm.KMeans(100, max_iter=1).fit(X[:10_000])
    yield "nearest and describe", lambda: (model.nearest(X, 3), model.describe(X))
    yield "choose_k", partial(tm.choose_k, X[:200_000], range(8, 12))
    tall = workloads.blobs(10**7, 2, 8, 1.0)[0]
    yield "KMeans, 10,000,000 x 2", partial(tm.KMeans(8).fit, tall)
    sides = tall[: 4 * 10**6, 0] > 0
    yield (
        "ClusteredNB, 4,000,000 x 2",
        partial(tm.ClusteredNB(tm.GaussianNB()).fit, tall[: len(sides)], sides),
    )
    ids = np.random.default_rng(0).integers(400_000, size=(10**6, 1))
    yield "MixedNB, 400,000 categories", partial(tm.MixedNB({0: "categorical"}).fit, ids, y)
    images, digits = workloads.mnist()
    yield "ClusteredNB, MNIST", lambda: tm.ClusteredNB(None, 64).fit(images, digits).predict(images)
    yield "explain, MNIST", partial(tm.MultinomialNB().fit(images, digits).explain, images[:20_000])
    counts, topics = workloads.news_counts()
    for kind in (tm.MultinomialNB, tm.BernoulliNB, tm.ComplementNB):
        tuned = kind(alpha="auto", calibrate=True)
        yield f"{kind.__name__}, tuned, 20 Newsgroups", partial(tuned.fit, counts, topics)
    yield "KMeans, 20 Newsgroups, k=100", partial(tm.KMeans(100).fit, workloads.news_tfidf())
    wide, wide_labels = workloads.generated_counts(20_000, 2**20, 50)
    for clusters in tm.KMeans(50, random_state=0), tm.MiniBatchKMeans(50, metric="cosine"):
        name = type(clusters).__name__
        yield f"{name}, 2^20 CSR columns", lambda m=clusters: m.fit(wide).predict(wide)
    yield "describe, the same", partial(clusters.describe, wide)
    for bayes in tm.GaussianNB(), tm.BernoulliNB():
        name = type(bayes).__name__
        yield f"{name}, the same", lambda m=bayes: m.fit(wide, wide_labels).predict(wide)
    yield "widen, the same", partial(bayes.widen, 2**20 + 1)
    table, income = workloads.census()
    yield "MixedKMeans, Adult", lambda: tm.MixedKMeans(8).fit(table).predict(table)
    yield "WeightedNB, Adult", lambda: tm.WeightedNB().fit(table, income).predict(table)
    yield "WeightedNB, 20 Newsgroups", partial(tm.WeightedNB().fit, *workloads.news_posts())
    yield "MixedNB, Adult", lambda: tm.MixedNB().fit(table, income).predict(table)
    texts, counter = workloads.news_posts()[0], tm.WordCounter(ngram_range=(1, 3))
    characters = tm.TfidfVectorizer(analyzer="char", ngram_range=(2, 5))
    yield "TfidfVectorizer, up to five characters", partial(characters.fit_transform, texts)
    yield "WordCounter, up to three words", partial(counter.fit_transform, texts)
    yield "partial_fit, the same", partial(counter.partial_fit, texts[:100])
    yield "save, the same", partial(tm.save, counter, folder / "model.npz")
    yield "load, the same", partial(tm.load, folder / "model.npz")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    print(f"{'':<40}{'call ms':>10}{'wait ms':>10}")
    n_missed = 0
    with tempfile.TemporaryDirectory() as folder:
        for work, call in calls(Path(folder)):
            whole, wait = longest_wait(call)
            n_missed += wait > PROMISED
            verdict = "ok" if wait <= PROMISED else "MISSED"
            print(f"{work:<40}{whole * 1e3:>10.0f}{wait * 1e3:>10.0f}  {verdict}", flush=True)
    sys.exit(int(n_missed))
