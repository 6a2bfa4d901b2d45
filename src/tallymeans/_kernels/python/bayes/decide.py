"""From joint log-likelihoods to classes and probabilities.

A row that is impossible in every class falls back on the priors. Both kernels return whether
all the scores were numbers.
"""

import numpy as np

from tallymeans._kernels.arrays import Floats, Labels


def _possible(scores: Floats, log_prior: Floats) -> Floats:
    return np.where(np.isneginf(scores).all(axis=1, keepdims=True), log_prior, scores)


def best_classes(scores: Floats, log_prior: Floats, out: Labels) -> bool:
    out[:] = _possible(scores, log_prior).argmax(axis=1)
    return not np.isnan(scores).any()


@np.errstate(all="ignore")
def normalize(scores: Floats, log_prior: Floats, as_logs: bool) -> bool:
    """Turn the scores, in place, into probabilities or their logarithms."""
    possible, valid = _possible(scores, log_prior), not np.isnan(scores).any()
    largest = possible.max(axis=1, keepdims=True)
    diffs = np.where(possible == largest, 0.0, possible - largest)
    totals = np.exp(diffs).sum(axis=1, keepdims=True)
    scores[:] = diffs - np.log(totals) if as_logs else np.exp(diffs) / totals
    return valid
