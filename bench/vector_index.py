"""K-means on embeddings beside the approximate libraries: time, error, recall and balance.

It is the section "embeddings" of compare.py, and draws build/embeddings/error_and_time.png.
Every method's error is recomputed on all the rows, by faiss' exact search.
"""

import functools
from typing import NamedTuple

import numpy as np
import peers
from benchmarks import embeddings
from timing import verdict

from tallymeans import KMeans, MiniBatchKMeans

SCANNED = 0.01
FLAT, TREE, FAISS = "SuperKMeans, flat", "SuperKMeans, hierarchical", "faiss"
FULL, QUICK, SAMPLED = "KMeans", "MiniBatchKMeans", "MiniBatchKMeans, 35% of the rows"


def ours(estimator, **options):
    return peers.timed(lambda X, k: estimator(k, random_state=0, **options).fit(X).cluster_centers_)


METHODS = {
    FLAT: functools.partial(peers.superkmeans, "flat"),
    TREE: functools.partial(peers.superkmeans, "hierarchical"),
    FAISS: peers.timed(peers.faiss_default),
    FULL: ours(KMeans),
    QUICK: ours(MiniBatchKMeans, compute_labels=False),
    SAMPLED: ours(MiniBatchKMeans, compute_labels=False, max_samples=0.35),
}
#: The errors of version 0.1.0's KMeans and MiniBatchKMeans, on the real rows.
FIRST_RELEASE = {
    ("sentences", 1024): (0.3230, 0.3264),
    ("sentences", 4096): (0.2933, 0.3045),
    ("mbert", 1024): (1.249, 1.272),
}


class Result(NamedTuple):
    seconds: float
    error: float  # the mean squared distance
    recall: float
    imbalance: float  # the largest cluster over the mean


@functools.cache
def true_neighbours(name, n_rows, n_columns):
    rows, queries, _ = embeddings.load(name)
    return peers.exact_search(rows[:n_rows, :n_columns], queries[:, :n_columns], 10)[1]


def recall_of(centres, labels, queries, neighbours):
    """The share of a query's 10 nearest rows among those scanned, nearest clusters first."""
    order = peers.exact_search(centres, queries, len(centres))[1]
    sizes = np.bincount(labels, minlength=len(centres))[order]
    left = SCANNED * len(labels) - (sizes.cumsum(axis=1) - sizes)
    scanned = np.empty(order.shape)
    np.put_along_axis(scanned, order, np.clip(left / np.maximum(sizes, 1), 0, 1), axis=1)
    return np.take_along_axis(scanned, labels[neighbours], axis=1).mean()


def measure(name, k, methods, n_rows=None, n_columns=None):
    rows, queries, is_real = embeddings.load(name)
    X, results = np.ascontiguousarray(rows[:n_rows, :n_columns]), {}
    print(f"\n{name if is_real else f'Generated {name}'}, {X.shape[0]:,} x {X.shape[1]}, k={k:,}")
    print(f"{'':<36}{'seconds':>9}{'error':>11}{'recall':>9}{'largest':>9}")
    for method in methods:
        seconds, centres = METHODS[method](X, k, once_after=8)
        sq_distances, labels = (each[:, 0] for each in peers.exact_search(centres, X, 1))
        neighbours = true_neighbours(name, n_rows, n_columns)
        recall = recall_of(centres, labels, queries[:, :n_columns], neighbours)
        imbalance = np.bincount(labels).max() * k / len(X)
        results[method] = Result(seconds, sq_distances.mean(dtype="f8"), recall, imbalance)
        print("{:<36}{:>9.3f}{:>11.5g}{:>9.3f}{:>9.1f}".format(method, *results[method]))
    return results


def check(results, method, peer, floor, most_error, least_recall=0):
    own, ratio = results[method], results[peer].seconds / results[method].seconds
    notes = [
        f"{ratio:.1f}x {peer}, floor {floor}x {verdict(ratio >= floor)}",
        f"error up to {most_error:.5g} {verdict(own.error <= most_error)}",
    ]
    if least_recall:
        notes.append(f"recall from {least_recall:.3f} {verdict(own.recall >= least_recall)}")
    print(f"  {method}: {'; '.join(notes)}")


def compare():
    if missing := {"faiss", "SuperKMeans"} & set(peers.MISSING):
        return print(f"\nSkipped: embeddings need {' and '.join(missing)}.")
    measured = {}
    for (name, k), (full_error, quick_error) in FIRST_RELEASE.items():
        results = measured[name, k] = measure(name, k, METHODS)
        if not embeddings.load(name).is_real:
            full_error, quick_error = results[FLAT].error, results[TREE].error
        recall = max(results[FLAT].recall, results[TREE].recall)
        check(results, FULL, FLAT, 4, 1.003 * full_error, recall)
        check(results, QUICK, TREE, 1, quick_error, recall)
        check(results, SAMPLED, TREE, 2.5, results[TREE].error, recall)
    results = measure("sentences", 16_384, [FLAT, TREE, FULL])
    growth = results[FULL].seconds / measured["sentences", 4096][FULL].seconds
    has_least = results[FULL].error < min(results[FLAT].error, results[TREE].error)
    print(f"  {growth:.1f} times k=4,096, under 4 {verdict(growth < 4)}", end="; ")
    print(f"least error {verdict(has_least)}")
    results = measure("sentences", 256, [FAISS, FULL], 65_536, 8)
    check(results, FULL, FAISS, 1, results[FAISS].error)
    draw(measured)


def draw(measured):
    from matplotlib.figure import Figure

    figure = Figure(figsize=(11, 3.9), layout="constrained")
    all_axes = figure.subplots(1, len(measured))
    for axes, ((name, k), results) in zip(all_axes, measured.items(), strict=True):
        for (method, result), marker in zip(results.items(), "s^Do*P", strict=True):
            colour = "tab:blue" if method in (FULL, QUICK, SAMPLED) else "tab:gray"
            axes.scatter(result.seconds, result.error, 70, colour, marker, label=method)
        real = "" if embeddings.load(name).is_real else "generated "
        axes.set(title=f"{real}{name}, k={k:,}", xscale="log", xlabel="seconds")
        axes.xaxis.set_major_formatter("{x:g}")
        axes.grid(alpha=0.3)
    all_axes[0].set_ylabel("mean squared error")
    figure.legend(*all_axes[0].get_legend_handles_labels(), loc="outside lower center", ncols=6)
    embeddings.FOLDER.mkdir(parents=True, exist_ok=True)
    figure.savefig(embeddings.FOLDER / "error_and_time.png", dpi=90)
