"""The calls that a model in service answers, each beside its floor."""

import time
from functools import partial

import limits
import numpy as np
import peers
import polars as pl
import sklearn.cluster
import sklearn.naive_bayes
from benchmarks import embeddings, workloads
from timing import best_time, heading, report, verdict

import tallymeans


def seconds(call, *arguments):
    return best_time(partial(call, *arguments))[0]


def mean_step(make, step, items):
    """The mean time of a step, in the best of three new streams."""
    times = []
    for _ in range(3):
        model = make()
        time.sleep(0.3)
        started = time.perf_counter()
        for item in items:
            step(model, item)
        times.append((time.perf_counter() - started) / len(items))
    return min(times)


def at_most(work, ours, other, most):
    print(
        f"{work:<42}{other * 1e3:>11.3f}{ours * 1e3:>10.3f}{'':>10}"
        f"{ours / other:>8.2f} {most:>6}   {verdict(ours <= most * other)}"
    )


def own_heading(title):
    print(f"\n{title}\n{'':<42}{'other ms':>11}{'this ms':>10}{'times':>18}{'most':>7}")


def k_means():
    faiss = peers.import_faiss()

    heading("A fitted KMeans: k=4,096 by 384 against faiss' IndexFlatL2, then against scikit-learn")
    X = embeddings.load("sentences").rows
    model = tallymeans.MiniBatchKMeans(4096, compute_labels=False, random_state=0).fit(X)
    (index := faiss.IndexFlatL2(X.shape[1])).add(model.cluster_centers_)
    for work, rows, n, floor in (
        ("predict, one row", X[:1], 1, 1),
        ("predict, 40,000 rows", X[:40_000], 1, 2),
        ("nearest(X, 16), one row", X[:1], 16, 1.5),
        ("nearest(X, 16), 40,000 rows", X[:40_000], 16, 1.5),
    ):
        ours = seconds(model.predict, rows) if n == 1 else seconds(model.nearest, rows, n)
        report(work, seconds(index.search, rows, n), ours, limits.lloyd(rows, 4096, 1), floor)
    X, libraries = workloads.mnist_floats(), (sklearn.cluster, tallymeans)
    noise = np.random.default_rng(0).standard_normal((20_000, 784), np.float32)
    for name, rows in ("MNIST", X[:20_000]), ("noise", noise):
        models = [each.KMeans(256, random_state=0, max_iter=5) for each in libraries]
        times = [best_time(partial(m.fit(rows[:5000]).transform, rows), 3)[0] for m in models]
        report(f"transform, {name}, k=256", *times, limits.one_pass(rows, 2 * 256), 1.5)
    first, *batches = np.split(X[: 51 * 1024], 51)
    times = [
        mean_step(
            lambda each=each: each.MiniBatchKMeans(256, random_state=0).partial_fit(first),
            each.MiniBatchKMeans.partial_fit,
            batches,
        )
        for each in libraries
    ]
    report("partial_fit, 1,024 such rows", *times, limits.lloyd(first, 256, 2), 1.5)


def bayes():
    heading("MultinomialNB on 20 Newsgroups, against scikit-learn")
    X, y = workloads.news_counts()
    posts = [(X[[row]], y[[row]], X[[row + 1]]) for row in range(1000)]
    times = [
        mean_step(
            partial(library.MultinomialNB().fit, X, y),
            lambda model, post: model.partial_fit(*post[:2]).predict(post[2]),
            some,
        )
        for library, some in ((sklearn.naive_bayes, posts[:20]), (tallymeans, posts))
    ]
    report("Learn one post, then predict one", *times, limits.one_pass(posts[0][0], 40), 30)

    own_heading("One of our calls, against another")
    model = tallymeans.MultinomialNB().fit(X, y)
    explaining, predicting = (
        mean_step(lambda: model, lambda model, post, call=call: call(post[0]), posts)
        for call in (model.explain, model.predict_proba)
    )
    at_most("explain a post, to predict_proba", explaining, predicting, 10)
    tuning = seconds(tallymeans.MultinomialNB(alpha="auto").fit, X, y)
    for kind in (tallymeans.ComplementNB, tallymeans.BernoulliNB):
        own = seconds(kind(alpha="auto").fit, X, y)
        at_most(f"{kind.__name__} auto, to MultinomialNB's", own, tuning, 2)
    large, small = (_new_word(n_words) for n_words in (130_000, 1300))
    at_most("A new word among 130,000, to among 1,300", large, small, 2)


def small_batches():
    own_heading("A partial_fit of one post: a model of 130,000 words, against one of 13,000")
    X = workloads.news_counts()[0].minimum(3).astype(np.float64)
    for model in (
        tallymeans.GaussianNB(),
        tallymeans.CategoricalNB(min_categories=4),
        tallymeans.MixedNB({"text": "text"}),
        tallymeans.WeightedNB({"text": "text"}),
    ):
        times = []
        for n_words in (X.shape[1], 13_000):
            if hasattr(model, "columns"):
                words = np.array_split([f"w{j}" for j in range(n_words)], 200)
                known = {"text": [" ".join(some) for some in words]}
                posts = [{"text": [f"w1 w22 w333 new{number}"]} for number in range(200)]
            else:
                known, posts = X[:200, :n_words], [X[[row], :n_words] for row in range(200)]
            fit = partial(model.fit, known, np.arange(200) % 20)
            times.append(mean_step(fit, lambda model, post: model.partial_fit(post, [0]), posts))
        at_most(type(model).__name__, *times, 5)


def _new_word(n_words):
    texts = [" ".join(f"w{j}" for j in range(label, n_words, 20)) for label in range(20)]

    def make():
        counter = tallymeans.WordCounter().fit(texts)
        return counter, tallymeans.MultinomialNB().fit(counter.transform(texts), range(20))

    def learn(models, post):
        counter, model = models
        model.widen(len(counter.partial_fit([post]).vocabulary_))

    return mean_step(make, learn, [f"w1 w22 w333 new{number}" for number in range(2000)])


def tables():
    own_heading("MixedNB.predict_proba on Adult: one row, against 1,000")
    X, y = workloads.census(32_561)
    predict = tallymeans.MixedNB().fit(X, y).predict_proba
    for name, frame in ("pandas", X), ("Polars", pl.DataFrame(X.to_dict("list"))):
        at_most(name, seconds(predict, frame[:1]), seconds(predict, frame[:1000]), 0.2)
    at_most("A dict, to 0.1 ms", seconds(predict, X[:1].to_dict("records")[0]), 1e-4, 1)
