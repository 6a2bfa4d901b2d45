"""Jobs at one and ten times the size. Time should grow tenfold at most, and memory stay capped."""

from functools import partial

import numpy as np
import pandas as pd
from scipy import sparse

import tallymeans

from . import embeddings, workloads


def tuning(kind, scale):
    random = np.random.default_rng(0)
    X = sparse.random_array(
        (20_000, 20_000), density=0.002, format="csr", random_state=random
    ).ceil()
    return partial(kind(alpha="auto").fit, X, np.arange(20_000) % (40 * scale))


def calibration(scale):
    k, random = 2000 * scale, np.random.default_rng(0)
    y = np.arange(60_000) % k
    X = 3 * random.normal(size=(k, 4))[y] + random.normal(size=(60_000, 4))
    return partial(tallymeans.GaussianNB(calibrate=True).fit, X, y)


def searching(scale):
    X = embeddings.generated(100_000 * scale, 128)
    return partial(tallymeans.KMeans(500, random_state=0).fit, X)


def many_columns(model, scale):
    random = np.random.default_rng(0)
    y = random.integers(2, size=10_000)
    X = pd.DataFrame(random.normal(y[:, None], size=(10_000, 300 * scale))).rename(columns=str)
    words = {name: np.where(X[name] > 0, "high", "low") for name in X.columns[::3]}
    return partial(model.fit, pd.DataFrame(dict(X) | words), y)


def many_categories(model, scale):
    n_rows, random = 40_000 * scale, np.random.default_rng(0)
    y = random.integers(2, size=n_rows)
    X = pd.DataFrame(random.normal(y[:, None], size=(n_rows, 40))).rename(columns=str)
    shops = [f"shop {number}" for number in random.integers(n_rows // 4, size=n_rows)]
    return partial(model.fit, X.assign(shop=shops), y)


#: name: a function from the scale to the call
JOBS = {
    **{
        f'{kind.__name__}(alpha="auto"), 40 classes': partial(tuning, kind)
        for kind in (tallymeans.MultinomialNB, tallymeans.ComplementNB, tallymeans.BernoulliNB)
    },
    "calibrate=True, 2,000 classes": calibration,
    "KMeans(500), 100,000 x 128": searching,
    **{
        f"{type(model).__name__}, {work}": partial(job, model)
        for model in (
            tallymeans.MixedNB(),
            tallymeans.WeightedNB(),
            tallymeans.MixedKMeans(2, random_state=0),
        )
        for work, job in {"300 columns": many_columns, "10,000 categories": many_categories}.items()
    },
}


class Growth:
    params = (list(JOBS), [1, 10])
    param_names = ["work", "scale"]
    timeout = 600

    def setup(self, work, scale):
        self.call = JOBS[work](scale)

    def time_call(self, work, scale):
        self.call()

    def track_peak_memory(self, work, scale):
        return workloads.memory_growth(self.call)

    track_peak_memory.unit = "bytes"
