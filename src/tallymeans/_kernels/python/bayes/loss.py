"""The log loss of weighted terms, and its derivatives."""

import numpy as np
from scipy.special import softmax

from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.weighted import LEAST_PROBABILITY, rivals_of


def log_loss(
    terms: Array,
    weights: Floats,
    offsets: Floats,
    labels: Labels,
    row_weights: Floats,
    span: slice,
    gradient: Floats,
    rivals: Array | None,
) -> float:
    terms, labels, row_weights = terms[:, :, span], labels[span], row_weights[span]
    classes = rivals_of(labels, k := len(offsets))
    scores = np.einsum("t,tji->ji", weights, terms) + (offsets[classes] - offsets[labels])
    probabilities = softmax(np.vstack([np.zeros(len(labels)), scores]), axis=0)
    own, others = probabilities[0], probabilities[1:]
    pulls = row_weights * own / (own + LEAST_PROBABILITY)
    gradient[:-k] += np.einsum("tji,ji->t", terms, others * pulls)
    gradient[-k:] += np.bincount(classes.ravel(), (others * pulls).ravel(), k)
    gradient[-k:] -= np.bincount(labels, pulls * (1 - own), k)
    if rivals is not None:
        rivals[:, span] = others
    return float(-(row_weights * np.log(own + LEAST_PROBABILITY)).sum())


def derivatives(term: Array, rivals: Array, row_weights: Floats) -> tuple[float, float]:
    products = term.astype(np.float64) * rivals
    mean, square = products.sum(axis=0), (products * term).sum(axis=0)
    return (row_weights * mean).sum(), max(0.0, (row_weights * (square - mean**2)).sum())
