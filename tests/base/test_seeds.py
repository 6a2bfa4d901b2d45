"""A `random_state` gives the draws that it gives in scikit-learn."""

import numpy as np
import pytest
from sklearn.utils import check_random_state

from tallymeans._base.seeds import generator_for


@pytest.mark.parametrize("seed", [0, 1, True, np.uint8(7), np.int64(42), 2**32 - 1])
def test_a_seed_gives_the_same_draws(seed):
    ours, theirs = generator_for(seed), check_random_state(seed)
    assert ours.random_sample(1000).tolist() == theirs.random_sample(1000).tolist()
    assert ours.standard_normal() == theirs.standard_normal()


@pytest.mark.parametrize("given", [None, np.random.RandomState(0)], ids=["none", "generator"])
def test_a_generator_is_used_as_it_is(given):
    assert generator_for(given) is check_random_state(given)


@pytest.mark.parametrize("seed", [-1, 2**32, 0.5, "0"])
def test_a_bad_seed_is_refused(seed):
    with pytest.raises(ValueError, match=r"[Ss]eed"):
        generator_for(seed)
