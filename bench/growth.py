"""Time and memory at one and ten times the size.

Usage: python bench/growth.py
It fails if ten times the size takes over 15 times as long, which allows for noise and for tables
that leave the cache, or if memory passes the cap.
"""

import sys

import numpy as np
from benchmarks import growth, workloads
from timing import best_time, verdict

MOST_GROWTH = 15
CAP = 256 * 10**6  # beyond a few tables the size of the model
N_TABLES = 4

if __name__ == "__main__":
    print(f"{'':<48}{'1x, s':>8}{'10x, s':>8}{'growth':>8}{'MB':>6}{'cap':>6}")
    n_missed = 0
    for work, make in growth.JOBS.items():
        small, (large, model) = best_time(make(1))[0], best_time(call := make(10))
        used = workloads.memory_growth(call)
        if hasattr(model, "classes_"):
            cap = CAP + N_TABLES * 8 * len(model.classes_) * model.n_features_in_
        elif hasattr(model, "columns_"):
            # It holds the table as points, in float64.
            points = np.empty(call.args[0].shape)
            cap = N_TABLES * points.nbytes + workloads.k_means_bound(points, model.n_clusters)
        else:
            cap = workloads.k_means_bound(*call.args, model.n_clusters)
        n_missed += not (holds := large / small <= MOST_GROWTH and used <= cap)
        figures = (
            f"{small:>8.2f}{large:>8.2f}{large / small:>7.1f}x{used / 1e6:>6.0f}{cap / 1e6:>6.0f}"
        )
        print(f"{work:<48}{figures}  {verdict(holds)}", flush=True)
    sys.exit(n_missed)
