"""Shapes and calls that no target names, beside the fastest peer. A ratio below 1 is a loss.

Usage: python bench/sweep.py [same_start | as_called | sparse_rows | fitted | bayes | one_row |
hundred_rows | million_rows] ...
"""

import sys
import time
import warnings
from functools import partial

import calls
import numpy as np
import pandas as pd
import sklearn.cluster
import sklearn.naive_bayes
from benchmarks import workloads
from threadpoolctl import threadpool_limits

import tallymeans

#: (rows, columns, clusters or classes)
SHAPES = [
    *[(100, 2, 2), (100, 50, 5), (1000, 1, 10), (1000, 16, 100), (2000, 4096, 10)],
    *[(10_000, 8, 2), (10_000, 100, 20), (10_000, 1024, 64), (20_000, 2, 2000)],
    *[(50_000, 30, 10_000), (100_000, 1, 8), (100_000, 12, 300), (100_000, 32, 3)],
    *[(200_000, 128, 50), (1_000_000, 5, 20), (10_000_000, 2, 4)],
]
FORMS = {
    "blobs": lambda X: X,
    "float32 noise": lambda X: np.random.default_rng(0).random(X.shape, np.float32),
    "Fortran": np.asfortranarray,
    "frame": lambda X: pd.DataFrame(X).astype({0: np.float32}),
    "one thread": lambda X: X,
}
ratios = []


def seconds(call):
    times = []
    while len(times) < 2 - (sum(times) > 2) or sum(times) < 0.03:
        started = time.perf_counter()
        call()
        times.append(time.perf_counter() - started)
    return min(times)


def ratio(theirs, ours, form=None):
    n_threads = 1 if form == "one thread" else None
    peer_times, our_times = [], []
    with threadpool_limits(n_threads), tallymeans.config_context(n_threads=n_threads):
        # Short calls, and losses, take turns: a slow spell of the machine must not decide.
        while len(our_times) < 3 and (sum(peer_times) < 0.1 or min(peer_times) < min(our_times)):
            peer_times.append(seconds(theirs))
            time.sleep(0.12)  # lets its spinning threads park
            our_times.append(seconds(ours))
    ratios.append(min(peer_times) / min(our_times))
    return f"{ratios[-1]:>13.1f}{'x' if ratios[-1] >= 1 else '!'}"


def table(title, headings, cells, shapes=SHAPES):
    print(f"\n{title:<28}{''.join(f'{heading:>14}' for heading in headings)}")
    for n_rows, n_columns, k in shapes:
        X, y = workloads.blobs(n_rows, n_columns, k, 1.0)
        print(f"{f'{n_rows:,} x {n_columns}, {k}':<28}{''.join(cells(X, y, k))}", flush=True)


def both(name, *arguments, **options):
    peers = sklearn.cluster if "Means" in name else sklearn.naive_bayes
    return [getattr(library, name)(*arguments, **options) for library in (peers, tallymeans)]


def same_start():
    def cells(X, y, k):
        for form, convert in FORMS.items():
            rows = convert(X)
            models = both(
                "KMeans", k, init=workloads.start_for(np.asarray(rows), k), max_iter=10, tol=0
            )
            yield ratio(*(partial(model.fit, rows) for model in models), form)

    table("KMeans, 10 iterations", FORMS, cells)


def as_called():
    def cells(X, y, k):
        for name in ("KMeans", "MiniBatchKMeans"):
            # The peer's mini-batches take many minutes on more rows than these.
            some = X if name == "KMeans" else X[:200_000]
            for rows in (some, FORMS["float32 noise"](some)):
                yield ratio(*(partial(model.fit, rows) for model in both(name, k, random_state=0)))

    headings = ["blobs", "noise", "mini, blobs", "mini, noise"]
    table("At the defaults", headings, cells, [shape for shape in SHAPES if shape[2] < 5000])


def sparse_rows():
    def cells(X, y, k):
        rows = workloads.generated_counts(len(X), 20 * X.shape[1] + 100, 30)[0].astype(float)
        start = workloads.start_for(rows, k).toarray()
        models = both("KMeans", k, init=start, max_iter=10, tol=0)
        yield ratio(*(partial(model.fit, rows) for model in models))
        yield ratio(*(partial(model.predict, rows) for model in models))
        for name in ("KMeans", "MiniBatchKMeans"):
            yield ratio(*(partial(model.fit, rows) for model in both(name, k, random_state=0)))

    shapes = [shape for shape in SHAPES if shape[0] <= 100_000 and shape[2] <= 100]
    headings = ["10 iterations", "predict", "defaults", "mini"]
    table("CSR, 20d + 100 columns", headings, cells, shapes)


def fitted():
    def cells(X, y, k):
        for rows in (X, X.astype(np.float32)):
            models = [m.fit(rows) for m in both("KMeans", k, init=rows[:k], max_iter=1)]
            yield ratio(*(partial(model.predict, rows) for model in models))
            yield ratio(*(partial(model.transform, rows[: 2 * 10**7 // k]) for model in models))

    table("KMeans, fitted", ["predict", "transform", "float32", "float32"], cells)


def bayes():
    names = ["MultinomialNB", "BernoulliNB", "GaussianNB", "CategoricalNB"]

    def cells(X, y, k):
        # The peer makes tables of rows by classes.
        X, y = np.abs(X[: 10**8 // k]).round(), y[: 10**8 // k]
        for name in names:
            models, some = both(name), X[: max(100, 10**8 // k // X.shape[1])]
            yield ratio(*(partial(model.fit, X, y) for model in models))
            yield ratio(*(partial(model.predict_proba, some) for model in models))

    table("Fit, then predict_proba", [h for name in names for h in (name[:-2], "")], cells)


def every_call(n_rows):
    for subject in calls.SUBJECTS:
        for number, (title, cells) in enumerate(subject(n_rows)):
            if number == 0:
                print(f"\n{f'{n_rows:,} rows':<32}{''.join(f'{form:>14}' for form in cells)}")
            found = []
            for ours, *peers in cells.values():
                found.append(ratio(min(peers, key=seconds) if peers[1:] else peers[0], ours))
            print(f"{title:<32}{''.join(found)}", flush=True)


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    sections = {
        section.__name__: section for section in (same_start, as_called, sparse_rows, fitted, bayes)
    }
    for name, n_rows in zip(("one_row", "hundred_rows", "million_rows"), calls.SIZES, strict=True):
        sections[name] = partial(every_call, n_rows)
    for name in sys.argv[1:] or sections:
        sections[name]()
    losses = sum(found < 1 for found in ratios)
    print(
        f"\n{losses} losses in {len(ratios)} cases; the median ratio is {np.median(ratios):.1f}x."
    )
