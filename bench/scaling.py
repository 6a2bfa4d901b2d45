"""How fits would speed up on 16 cores, simulated on any machine. Fails below a floor.

The library is told that it has 16 threads, but each job's tasks run in turn. They are timed, each
at its best of several runs, and dealt in order to whichever of 16 imaginary threads is free first.
Time between jobs is serial.

The speed-up is over the tasks in turn. Cutting work up has a cost, so the speed-up over the fit on
one thread is given too. Both ignore memory bandwidth and queueing for the GIL, so the share of the
work that holds the GIL is given: its inverse bounds any real speed-up.

`--threads 1 2 4` times real threads instead.
"""

import argparse
import contextlib
import ctypes
import heapq
import itertools
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from unittest import mock

import numpy as np
from benchmarks import workloads

import tallymeans as tm
from tallymeans._engine import threads

CORES = 16
REPEATS = 7
ITERATIONS = 50

#: A signal's handler runs in the interrupted thread, so it can ask whether that holds the GIL.
SAMPLER = """
#include <signal.h>
#include <sys/time.h>
int PyGILState_Check(void);
volatile long samples[2];
static void sample(int signal) { samples[PyGILState_Check()]++; }
void sample_every(long microseconds) {
    struct sigaction action = {.sa_handler = sample, .sa_flags = SA_RESTART};
    struct itimerval timer = {{0, microseconds}, {0, microseconds}};
    sigaction(SIGALRM, &action, 0);
    setitimer(ITIMER_REAL, &timer, 0);
}
"""


def lloyd(load, k):
    X = load()
    model = tm.KMeans(k, init=workloads.start_for(X, k), max_iter=ITERATIONS, tol=0)
    return lambda: model.fit(X)


def gaussian():
    random = np.random.default_rng(0)
    X, y = random.standard_normal((200_000, 768), np.float32), random.integers(100, size=200_000)
    return lambda: tm.GaussianNB().fit(X, y)


def words():
    texts = workloads.news_posts()[0]
    return lambda: tm.WordCounter().fit_transform(texts)


def census():
    X, y = workloads.census()
    return lambda: tm.MixedNB().fit(X, y)


#: name: (what makes the fit, floor)
FITS = {
    "KMeans, GloVe, k=1024": (lambda: lloyd(workloads.glove, 1024), 12),
    "KMeans, MNIST, k=10": (lambda: lloyd(workloads.mnist_floats, 10), 12),
    "KMeans, pixels, k=64": (lambda: lloyd(workloads.pixels, 64), 8),
    "GaussianNB, 200,000 x 768, 100 classes": (gaussian, 12),
    "WordCounter, 20 Newsgroups": (words, 6),
    "MixedNB, Adult, 1,000,000 rows": (census, 6),
}


def seconds(fit, n_threads):
    with tm.config_context(n_threads=n_threads):
        start = time.perf_counter()
        fit()
        return time.perf_counter() - start


@contextlib.contextmanager
def simulated_threads():
    """Yields a list that gets, for each job, the times between which its tasks ran."""
    jobs, depth = [], 0

    class TimedJob(threads._Job):
        def work(self):
            nonlocal depth
            task, times = self.task, [time.perf_counter()]

            def timed(item):
                result = task(item)
                times.append(time.perf_counter())
                return result

            self.task, depth = timed, depth + 1
            super().work()
            # A job within a task counts as part of that task.
            if (depth := depth - 1) == 0:
                jobs.append(times)

    with mock.patch.object(threads, "_Job", TimedJob), mock.patch.object(threads._pool, "call"):
        # A plain function, since a mock would time its own bookkeeping.
        threads._pool.call = lambda *_: None
        yield jobs


def timeline(fit):
    """How long each task and each serial stretch took, in order, and each job's number of tasks."""
    with simulated_threads() as jobs, tm.config_context(n_threads=CORES):
        start = time.perf_counter()
        fit()
        stop = time.perf_counter()
    return np.diff(np.concatenate([[start], *jobs, [stop]])), [len(times) - 1 for times in jobs]


def simulated_seconds(fit):
    """With the tasks in turn, and as they would have been shared out."""
    runs, sizes = zip(*(timeline(fit) for _ in range(REPEATS)), strict=True)
    # Every run has the same tasks. A job lasts as long as its slowest, so noise in one would count.
    durations = np.min(runs, axis=0)
    shared_out, pending = 0.0, iter(durations)
    for n_tasks in sizes[0]:
        shared_out, free_at = shared_out + next(pending), [0.0] * CORES
        for duration in itertools.islice(pending, n_tasks):
            heapq.heapreplace(free_at, free_at[0] + duration)
        shared_out += max(free_at)
    return durations.sum(), shared_out + next(pending)


def build_sampler(folder):
    (source := Path(folder) / "sampler.c").write_text(SAMPLER)
    undefined = ["-undefined", "dynamic_lookup"] if sys.platform == "darwin" else []
    library = source.with_suffix(".so")
    subprocess.run(["cc", "-shared", "-fPIC", *undefined, source, "-o", library], check=True)
    return ctypes.PyDLL(library)


def gil_share(fit, sampler):
    samples = (ctypes.c_long * 2).in_dll(sampler, "samples")
    samples[:] = 0, 0
    with simulated_threads():
        sampler.sample_every(97)
        try:
            while sum(samples) < 5000:
                seconds(fit, CORES)
        finally:
            sampler.sample_every(0)
    return samples[1] / sum(samples)


def simulate(names):
    print(f"| Fit | One thread | Speed-up on {CORES} | Floor | Over one thread | Holding the GIL |")
    print("|---|--:|--:|--:|--:|--:|")
    missed = []
    with tempfile.TemporaryDirectory() as folder:
        sampler = build_sampler(folder)
        for name in names:
            fit, floor = FITS[name][0](), FITS[name][1]
            one = min(seconds(fit, 1) for _ in range(REPEATS))
            in_turn, many = simulated_seconds(fit)
            share = gil_share(fit, sampler)
            print(
                f"| {name} | {one * 1e3:,.0f} ms | {in_turn / many:.1f} | {floor} "
                f"| {one / many:.1f} | {share * in_turn * 1e3:.1f} ms, {share:.1%} |",
                flush=True,
            )
            missed += [name] * int(in_turn / many < floor)
    return f"Below the floor: {'; '.join(missed)}" if missed else None


def time_threads(names, counts):
    print("| Fit | " + " | ".join(f"{count} threads" for count in counts) + " |")
    print("|---|" + "--:|" * len(counts))
    for name in names:
        fit = FITS[name][0]()
        times = np.min([[seconds(fit, count) for count in counts] for _ in range(REPEATS)], axis=0)
        cells = (f"{each * 1e3:,.0f} ms, {times[0] / each:.1f}x" for each in times)
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("words", nargs="*", help="run only the fits whose names have one of these")
    parser.add_argument("--threads", nargs="+", type=int)
    arguments = parser.parse_args()
    names = [name for name in FITS if any(word in name for word in arguments.words or [""])]
    sys.exit(time_threads(names, arguments.threads) if arguments.threads else simulate(names))
