"""The records of `WeightedNB`'s terms. A term is a table of evidence by class, made from counts."""

from typing import NamedTuple

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Labels, Positions

#: Added to a row's probability, so that one hopeless row cannot flatten every other's.
LEAST_PROBABILITY = 1e-9
#: A word is unknown to a left-out row if less than this share of the row's weight is left of it.
GONE = 1e-6
#: The rows of terms come in multiples of this.
ROW_UNIT = 16


class Observed(NamedTuple):
    """Rows that are counted, of which the first `n_scored` are also left out in turn."""

    labels: Labels
    amounts: Floats  # that each adds to the counts
    left_out: Floats  # the part of that which goes
    n_scored: int


class WordCounts(NamedTuple):
    """Word v has the entries from `starts[v]` to `starts[v + 1]`: one for each class that has it.

    An entry's evidence under smoothing s is log(1 + count / alphas[s, class]). A word's group is
    the number of `bands` up to its frequency, and for a bigram len(bands) + 1 more.
    """

    starts: Positions
    classes: Labels
    counts: Floats
    evidence: Floats  # (entries, smoothings)
    alphas: Floats
    frequency: Floats
    is_bigram: Array
    bands: Floats


def rivals_of(labels: Labels, k: int) -> Array:
    """(k - 1, rows): each row's other classes, in order."""
    places = np.arange(k - 1, dtype=np.int32)[:, None]
    return places + (places >= labels)


def word_groups(frequency: Floats, is_bigram: Array, bands: Floats) -> Array:
    return bands.searchsorted(frequency, "right") + is_bigram * (len(bands) + 1)
