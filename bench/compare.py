"""Time tallymeans beside its peers, and print each ratio beside its floor.

Usage: python bench/compare.py [section ...]
A ratio is the fastest peer's time over ours: the best of several whole calls, in one run.
The limit is what the plain method would take at this machine's bandwidth or peak arithmetic.
"""

import statistics
import sys
from functools import partial

import classifiers
import limits
import numpy as np
import peers
import serving
import sklearn.cluster
import sklearn.naive_bayes
import vector_index
from benchmarks import workloads
from scipy import sparse
from sklearn.datasets import load_digits, load_iris
from sklearn.feature_extraction.text import CountVectorizer, TfidfVectorizer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_info
from timing import best_time, heading, report, verdict

import tallymeans
from tallymeans.bayes.tuning import ALPHA_GRID

N_ITER = 50
SEEDS = range(5)
MB = 10**6
#: To score a cell for a class, where it is not a multiplication and an addition.
OPERATIONS = {"GaussianNB": 4, "CategoricalNB": 1}


def memory_note(call, bound):
    used = workloads.memory_growth(call)
    return f"memory {used / MB:.0f} of {bound / MB:.0f} MB {verdict(used <= bound)}"


def inertia(X, centres):
    """Recomputed in float64, by scikit-learn, from anyone's centres."""
    centres, total = np.asarray(centres, np.float64), 0.0
    for start in range(0, X.shape[0], 10_000):
        part = X[start : start + 10_000].astype(np.float64)
        total += (sklearn.metrics.pairwise_distances_argmin_min(part, centres)[1] ** 2).sum()
    return total


def bayes():
    heading("Naive Bayes, against scikit-learn at its best dtype")
    for work, (name, load, fit_floor, predict_floor) in workloads.BAYES.items():
        X, y = load()
        ours, theirs = getattr(tallymeans, name)(), getattr(sklearn.naive_bayes, name)()
        dtypes = {X.dtype}
        if X.dtype == np.uint8 or sparse.issparse(X):
            dtypes = {np.float32, np.float64}
        fits, predictions = [], []
        for dtype in dtypes:
            converted = X.astype(dtype)
            fits.append(best_time(partial(theirs.fit, converted, y))[0])
            seconds, expected = best_time(partial(theirs.predict, converted))
            predictions.append(seconds)
        fit_time = best_time(partial(ours.fit, X, y))[0]
        predict_time, predicted = best_time(partial(ours.predict, X))
        bound = 16 * MB + 16 * len(y) + 4 * 8 * len(ours.classes_) * X.shape[1]
        note = memory_note(lambda m=ours, X=X, y=y: m.fit(X, y).predict(X), bound)
        report(f"{work}: fit", min(fits), fit_time, limits.one_pass(X), fit_floor, note)
        note = f"labels agree: {np.mean(predicted == expected):.2%}"
        limit = limits.one_pass(X, len(ours.classes_) * OPERATIONS.get(name, 2))
        report(f"{work}: predict", min(predictions), predict_time, limit, predict_floor, note)
    X, y = workloads.mnist()
    ours, theirs = tallymeans.MultinomialNB().fit(X, y), sklearn.naive_bayes.MultinomialNB()
    converted = X.astype(np.float64)
    peer_time = best_time(partial(theirs.fit(converted, y).predict, converted[:1]))[0]
    own_time = best_time(partial(ours.predict, X[:1]))[0]
    report("Multinomial, one MNIST row", peer_time, own_time, limits.one_pass(X[:1], 20), 5)


def text_and_tables():
    heading("From raw data to predictions, against a scikit-learn pipeline")
    (texts, y), (test_texts, _) = workloads.news_posts(), workloads.news_posts("test")
    theirs, ours = (
        best_time(lambda p=pipeline: p.fit(texts, y).predict(test_texts))
        for pipeline in (
            make_pipeline(CountVectorizer(), sklearn.naive_bayes.MultinomialNB()),
            make_pipeline(tallymeans.WordCounter(), tallymeans.MultinomialNB()),
        )
    )
    note = f"labels agree: {np.mean(theirs[1] == ours[1]):.2%}"
    limit = limits.reading(sum(map(len, texts + test_texts)))
    report("20 Newsgroups, raw text", theirs[0], ours[0], limit, 10, note)
    X, y = workloads.census()
    theirs, ours = (
        best_time(lambda model=model: model.fit(X, y).predict(X))
        for model in (peers.table_pipeline(X), tallymeans.MixedNB())
    )
    note = f"accuracy {np.mean(ours[1] == y):.2%}, the peer's {np.mean(theirs[1] == y):.2%}"
    report("Adult, 1,000,000 rows", theirs[0], ours[0], limits.reading(2 * 8 * X.size), 5, note)


def vectorisers():
    heading("TfidfVectorizer on 20 Newsgroups, against scikit-learn's")
    texts, others = workloads.news_posts()[0], workloads.news_posts("test")[0]
    for work, (options, floor) in workloads.VECTORISERS.items():
        models = TfidfVectorizer(**options), tallymeans.TfidfVectorizer(**options)
        for method, given in (("fit_transform", texts), ("transform", others)):
            theirs, ours = (
                best_time(partial(getattr(model, method), given), once_after=10)[0]
                for model in models
            )
            report(f"{work}: {method}", theirs, ours, limits.reading(sum(map(len, given))), floor)


def mixed_k_means():
    heading("MixedKMeans on Adult, k=8")
    whole = workloads.census(32_561)[0]
    cases = {
        "A scikit-learn pipeline": whole,
        "The same, with ? as missing": whole.replace(" ?", np.nan),
        "The same, 1,000,000 rows": workloads.census()[0],
    }
    for work, X in cases.items():
        theirs, ours = (
            statistics.mean(best_time(partial(make(seed).fit, X), 0.3)[0] for seed in SEEDS)
            for make in (
                lambda seed, X=X: peers.table_k_means(X, 8, seed),
                lambda seed: tallymeans.MixedKMeans(8, random_state=seed),
            )
        )
        report(work, theirs, ours, limits.reading(8 * X.size), 3)
    theirs = best_time(partial(peers.k_prototypes, whole, 8), 0)[0]
    ours = best_time(partial(tallymeans.MixedKMeans(8, random_state=0).fit, whole))[0]
    report("kmodes' KPrototypes, one start", theirs, ours, limits.reading(8 * whole.size), 50)


def weighted_tables():
    classifiers.tables()


def weighted_texts():
    classifiers.texts()


def tuning():
    heading("Tuned and clustered Naive Bayes, against the same from scikit-learn's pieces")
    X, y = workloads.news_counts()
    search = GridSearchCV(sklearn.naive_bayes.MultinomialNB(), {"alpha": np.logspace(-4, 1, 11)})
    theirs = best_time(partial(search.fit, X.astype(np.float64), y))[0]
    ours = best_time(partial(tallymeans.MultinomialNB(alpha="auto").fit, X, y))[0]
    limit = limits.one_pass(X) + len(ALPHA_GRID) * limits.one_pass(X, 2 * 20)
    report('alpha="auto", 20 Newsgroups', theirs, ours, limit, 5)
    X, y = workloads.mnist()
    theirs = best_time(partial(peers.clustered_bayes, workloads.mnist_floats(), y, 64))[0]
    ours = best_time(partial(tallymeans.ClusteredNB(n_clusters=64, random_state=0).fit, X, y))[0]
    # A class takes about 30 iterations.
    limit = limits.seeding(X, 64) + limits.lloyd(X, 64, 30)
    report("ClusteredNB, MNIST, 64 a class", theirs, ours, limit, 5)


def same_start():
    heading(f"K-means from the same start, {N_ITER} iterations, against the fastest exact peer")
    ratios = []
    for work, (load, k) in workloads.SAME_START.items():
        X = load()
        start = workloads.start_for(X, k)
        model = tallymeans.KMeans(k, init=start, max_iter=N_ITER, tol=0)
        ours = best_time(partial(model.fit, X))[0]
        lines, exact_times = [], []
        for name, (fit, dtype, is_exact) in peers.INSTALLED.items():
            given = X.astype(dtype or X.dtype), start.astype(dtype or X.dtype)
            seconds, centres = fit(*given, N_ITER)
            exact_times += [seconds] * is_exact
            caveat = "" if is_exact else "  (approximate, from its own start)"
            lines.append(
                f"    {name:<38}{seconds * 1e3:>11.0f}  inertia {inertia(X, centres):.7g}{caveat}"
            )
        note = f"inertia {inertia(X, model.cluster_centers_):.7g}, "
        note += memory_note(partial(model.fit, X), workloads.k_means_bound(X, k))
        ratios.append(report(work, min(exact_times), ours, limits.lloyd(X, k, N_ITER), 3, note))
        print(*lines, sep="\n")
    mean = statistics.geometric_mean(ratios)
    print(f"{'Geometric mean':<73}{mean:>8.1f}x{6:>6}x  {verdict(mean >= 6)}")


def compare_seeded(work, name, X, k, floor, seconds=0.0, most_inertia=None):
    """Both libraries' estimator of this name at its defaults, summed over the seeds."""
    times, inertias = [], []
    for library in (sklearn.cluster, tallymeans):
        models = [getattr(library, name)(k, random_state=seed) for seed in SEEDS]
        times.append(np.mean([best_time(partial(m.fit, X), seconds)[0] for m in models]))
        inertias.append(np.mean([inertia(X, model.cluster_centers_) for model in models]))
    excess = inertias[1] / inertias[0] - 1
    n_passes = np.mean([model.n_iter_ for model in models])
    seeded = X if name == "KMeans" else X[: 3 * models[0].batch_size]
    limit = limits.seeding(seeded, k) + limits.lloyd(X, k, n_passes)
    note = f"mean inertia {excess:+.3%} {verdict(excess <= 1e-9)}"
    if most_inertia:
        # The figures of version 0.1.0 are means over 20 seeds, kept to five digits.
        mean = np.mean([tallymeans.KMeans(k, random_state=s).fit(X).inertia_ for s in range(20)])
        is_as_good = float(f"{mean:.5g}") <= most_inertia
        note += f", {mean / most_inertia - 1:+.3%} on 0.1.0 {verdict(is_as_good)}, "
        note += memory_note(partial(models[0].fit, X), workloads.k_means_bound(X, k))
    report(work, *times, limit, floor, note)


def as_called():
    heading(f"K-means at its defaults, against scikit-learn: the mean of {len(SEEDS)} seeds")
    for work, (load, k, floor, most_inertia) in workloads.AS_CALLED.items():
        compare_seeded(
            work, "KMeans", load(), k, floor, most_inertia=workloads.DATA and most_inertia
        )


def embeddings():
    vector_index.compare()
    for name, k in vector_index.FIRST_RELEASE:
        X = vector_index.embeddings.load(name).rows
        fit = partial(tallymeans.KMeans(k, random_state=0).fit, X)
        print(f"KMeans, {name}, k={k:,}: {memory_note(fit, workloads.k_means_bound(X, k))}")


def after_the_fit():
    serving.k_means()
    serving.bayes()
    serving.small_batches()
    serving.tables()


def small():
    heading(f"Small problems at the defaults, against scikit-learn: the mean of {len(SEEDS)} seeds")
    for work, load, k in (
        ("Iris", load_iris, 3),
        ("Iris", load_iris, 8),
        ("Digits", load_digits, 10),
    ):
        compare_seeded(f"{work}, k={k}", "KMeans", load().data, k, 1, seconds=0.1)


def mini_batch():
    heading(f"MiniBatchKMeans, against scikit-learn: the mean of {len(SEEDS)} seeds")
    compare_seeded("MNIST, k=100", "MiniBatchKMeans", workloads.mnist_floats(), 100, 3)


def seeding():
    heading("kmeans_plusplus, against scikit-learn at its best dtype")
    X = workloads.mnist_floats()
    theirs = min(
        best_time(partial(sklearn.cluster.kmeans_plusplus, X.astype(dtype), 256, random_state=0))[0]
        for dtype in (np.float32, np.float64)
    )
    ours = best_time(partial(tallymeans.kmeans_plusplus, X, 256, random_state=0))[0]
    report("MNIST, k=256", theirs, ours, limits.seeding(X, 256), 6)


def count_found(sets, floor):
    print(f"{'':<42}{'peer':>11}{'ours':>10}")
    totals = np.zeros(2, int)
    for name, X, k, best in sets:
        hits = [
            sum(estimator(k, random_state=s).fit(X).inertia_ <= 1.002 * best for s in range(10))
            for estimator in (sklearn.cluster.KMeans, tallymeans.KMeans)
        ]
        totals += hits
        print(f"{name:<42}{hits[0]:>11}{hits[1]:>10}")
    print(f"{'All':<42}{totals[0]:>11}{totals[1]:>10}{floor:>16}  {verdict(totals[1] >= floor)}")


def quality():
    print("\nRuns within 0.2% of Lloyd's descent from the true centres, of 10 seeds")
    count_found(workloads.planted_sets(), 66)
    if workloads.DATA is None:
        return print("Fränti and Sieranoja's sets are skipped: they need TALLYMEANS_DATA.")
    count_found(workloads.sipu_sets(), 108)


SECTIONS = {
    section.__name__: section
    for section in (
        bayes,
        text_and_tables,
        vectorisers,
        tuning,
        weighted_tables,
        weighted_texts,
        same_start,
        as_called,
        embeddings,
        after_the_fit,
        small,
        mini_batch,
        mixed_k_means,
        seeding,
        quality,
    )
}

if __name__ == "__main__":
    if unknown := set(sys.argv[1:]) - set(SECTIONS):
        sys.exit(f"No section {', '.join(unknown)}. Choose from: {', '.join(SECTIONS)}.")
    sys.stdout.reconfigure(line_buffering=True)
    print(f"tallymeans {tallymeans.get_config()}, scikit-learn {sklearn.__version__}")
    print(limits.describe())
    print("BLAS:", *{pool.get("architecture") for pool in threadpool_info()} - {None})
    if workloads.DATA is None:
        print("TALLYMEANS_DATA is not set: using generated data of the same shapes.")
    if peers.MISSING:
        print(f"Not installed, so not compared: {', '.join(peers.MISSING)}.")
    for name in sys.argv[1:] or SECTIONS:
        SECTIONS[name]()
