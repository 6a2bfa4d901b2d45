"""What marks a class: the evidence that a feature gives, in its average row, against the rest."""

from typing import Any, NamedTuple

import numpy as np

from tallymeans._base.moments import MomentTally
from tallymeans._base.names import strongest
from tallymeans._kernels.arguments import Array, Floats


class Marks(NamedTuple):
    evidence: Floats  # (classes, features)
    names: Array


def count_marks(counts: Floats, sizes: Floats, alpha: Any, added: Any, weights: Floats) -> Floats:
    """Count times log ratio, where a share is ``(count + alpha) / (size + added)``."""
    own = (counts + alpha) / (sizes + added)
    rest = (counts.sum(axis=0) - counts + alpha) / (sizes.sum(axis=0) - sizes + added)
    return counts / weights[:, None] * np.log(own / rest)


def gaussian_marks(tally: MomentTally, variance: Floats) -> Floats:
    """The divergence of the class's Gaussian from one fitted to the other classes."""
    column_mean, column_variance = tally.column_moments()
    total = tally.weight.sum(axis=0)
    gaps, rest = tally.gaps_from(column_mean), total - tally.weight
    rest_scatter = column_variance * total - tally.scatter - tally.weight * total / rest * gaps**2
    rest_variance = np.maximum(rest_scatter, column_variance) / rest
    ratio = variance / rest_variance
    divergence = (ratio - 1 - np.log(ratio) + (gaps * total / rest) ** 2 / rest_variance) / 2
    return np.where(tally.weight > 0, divergence, 0)


def best_names(marks: list[Marks], n_classes: int, n: int) -> list[list[str]]:
    evidence = np.hstack([np.empty((n_classes, 0)), *(part.evidence for part in marks)])
    names = np.concatenate([np.empty(0, object), *(part.names for part in marks)], dtype=object)
    return [names[strongest(row, n)].tolist() for row in evidence]
