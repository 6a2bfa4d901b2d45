"""Jobs at one and ten times the size. Time should grow tenfold at most, and memory stay capped."""

from functools import partial

import numpy as np
from scipy import sparse

import tallymeans

from . import embeddings, workloads


def tuning(kind, scale):
    X = sparse.random_array((20_000, 20_000), density=0.002, format="csr", random_state=0).ceil()
    return partial(kind(alpha="auto").fit, X, np.arange(20_000) % (40 * scale))


def calibration(scale):
    k, random = 2000 * scale, np.random.default_rng(0)
    y = np.arange(60_000) % k
    X = 3 * random.normal(size=(k, 4))[y] + random.normal(size=(60_000, 4))
    return partial(tallymeans.GaussianNB(calibrate=True).fit, X, y)


def searching(scale):
    X = embeddings.generated(100_000 * scale, 128)
    return partial(tallymeans.KMeans(500, random_state=0).fit, X)


#: name: a function from the scale to the call
JOBS = {
    **{
        f'{kind.__name__}(alpha="auto"), 40 classes': partial(tuning, kind)
        for kind in (tallymeans.MultinomialNB, tallymeans.ComplementNB, tallymeans.BernoulliNB)
    },
    "calibrate=True, 2,000 classes": calibration,
    "KMeans(500), 100,000 x 128": searching,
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
