"""Data larger than memory, and a Dask cluster.

Usage: python bench/scale.py [memory_map | cluster]
The memory map needs Linux, and 4 GB free in the temporary folder.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import limits
import numpy as np
from benchmarks import workloads
from timing import best_time, heading, report

import tallymeans

N_ROWS, N_COLUMNS, CAP = 8_000_000, 128, 10**9


def _write_rows(path):
    random = np.random.default_rng(0)
    centres = random.uniform(1, 4, (50, N_COLUMNS)).astype(np.float32)
    with path.open("wb") as stream:
        for first in range(0, N_ROWS, 100_000):
            noise = random.standard_normal((100_000, N_COLUMNS), np.float32)
            np.abs(centres[np.arange(first, first + 100_000) % 50] + noise).tofile(stream)


def _fit_under_the_cap(path):
    # This limit counts the process's own memory, and not the pages of a mapped file.
    resource.setrlimit(resource.RLIMIT_DATA, (CAP, CAP))
    X = np.memmap(path, np.float32, "r").reshape(N_ROWS, N_COLUMNS)
    y = np.arange(N_ROWS, dtype=np.int32) % 50
    print(f"{'Fit and predict':<42}{'0.4 GB, s':>11}{'4 GB, s':>10}{'ratio':>9}{'own MB':>9}")
    for model in (
        tallymeans.MultinomialNB(),
        tallymeans.BernoulliNB(binarize=2.5),
        tallymeans.GaussianNB(),
        tallymeans.KMeans(50, random_state=0),
        tallymeans.KMeans(256, init="random", n_init=1, max_iter=10, tol=0, random_state=0),
        tallymeans.MiniBatchKMeans(50, random_state=0),
    ):

        def run(n_rows, model=model):
            return model.fit(X[:n_rows], y[:n_rows]).predict(X[:n_rows])

        small, large = (best_time(partial(run, n))[0] for n in (N_ROWS // 10, N_ROWS))
        used = workloads.memory_growth(partial(run, N_ROWS)) / 1e6
        name = f"{type(model).__name__}({getattr(model, 'n_clusters', '')})"
        print(
            f"{name:<42}{small:>11.2f}{large:>10.2f}{large / small:>8.1f}x{used:>9.0f}", flush=True
        )


def memory_map():
    print(f"\n{N_ROWS:,} rows of {N_COLUMNS} float32 columns, with allocations capped at 1 GB")
    with tempfile.TemporaryDirectory() as folder:
        _write_rows(path := Path(folder) / "rows")
        child = multiprocessing.get_context("spawn").Process(target=_fit_under_the_cap, args=[path])
        child.start()
        child.join()
    if child.exitcode:
        sys.exit("The fits failed under the cap.")


def cluster():
    # Imported here, or the peers would count against the cap on memory.
    import dask.array as da
    import dask_ml.cluster
    from compare import inertia
    from distributed import Client, LocalCluster, wait

    import tallymeans.dask

    heading("KMeans, k=50, on 1,000,000 x 50 float32 in 8 blocks: two workers, against dask-ml")
    X, y = workloads.blobs(1_000_000, 50, 50, 8.0)
    X, options = X.astype(np.float32), {"host": "127.0.0.1", "dashboard_address": None}
    start = workloads.start_for(X, 50)
    with (
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as local,
        Client(local) as client,
    ):
        blocks = [
            da.from_delayed(client.scatter(part), part.shape, part.dtype) for part in np.split(X, 8)
        ]
        wait(lazy := da.concatenate(blocks).persist())
        for work, settings in (
            ("From the same start, 20 rounds", {"init": start, "max_iter": 20, "tol": 0}),
            ("At the defaults", {"random_state": 0}),
        ):
            started = time.perf_counter()
            theirs = dask_ml.cluster.KMeans(50, **settings).fit(lazy)
            peer_time, model = time.perf_counter() - started, tallymeans.KMeans(50, **settings)
            alone = best_time(partial(model.fit, X))[0]
            inertia_alone = model.inertia_
            ours = best_time(partial(tallymeans.dask.fit, model, lazy))[0]
            note = f"{ours / alone:.1f}x the time of one process; inertia {model.inertia_:.6g}, "
            note += (
                f"one process {inertia_alone:.6g}, peer {inertia(X, theirs.cluster_centers_):.6g}"
            )
            report(work, peer_time, ours, limits.lloyd(X, 50, model.n_iter_), 3, note)
        model, labels = (
            tallymeans.GaussianNB(),
            da.from_array(y.astype("u1"), lazy.chunks[:1]).persist(),
        )
        ours, alone = (
            best_time(call)[0]
            for call in (
                partial(tallymeans.dask.fit, model, lazy, labels),
                partial(model.fit, X, y),
            )
        )
        print(f"GaussianNB: {ours * 1e3:.0f} ms, and {alone * 1e3:.0f} ms in one process")


if __name__ == "__main__":
    for name in sys.argv[1:] or ("memory_map", "cluster"):
        {"memory_map": memory_map, "cluster": cluster}[name]()
