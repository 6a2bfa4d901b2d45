"""From a `random_state` parameter to a generator."""

from numbers import Integral
from typing import Any

import numpy as np
from numpy.random import MT19937, RandomState
from numpy.random.bit_generator import ISeedSequence
from sklearn.utils import check_random_state

from tallymeans._kernels.arrays import Array


class _NoEntropy(ISeedSequence):
    def generate_state(self, n_words: int, dtype: Any = np.uint32) -> Array:
        return np.zeros(n_words, dtype)


def generator_for(random_state: Any) -> RandomState:
    """scikit-learn's `check_random_state`, for a generator that is not kept after the call.

    `RandomState(seed)` first gathers entropy that the seed then replaces: a tenth of a tiny fit.
    """
    if not isinstance(random_state, Integral):
        return check_random_state(random_state)
    no_entropy: Any = _NoEntropy()  # NumPy's stubs leave out the interface that it documents
    (random := RandomState(MT19937(no_entropy))).seed(int(random_state))
    return random
