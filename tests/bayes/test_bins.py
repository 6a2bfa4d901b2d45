"""The kernels of fine histograms and of bins, against their twins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from support import on_python

from tallymeans._engine.config import kernels


@pytest.mark.parametrize("most", [16, 1024])
@pytest.mark.parametrize("seed", range(6))
def test_cells(compiled, seed, most):
    random = np.random.default_rng(seed)
    values = random.standard_cauchy(3000).round(seed) * 10.0 ** random.choice([-320, 0, 300])
    values[:4] = np.nan, 0.0, -0.0, np.finfo(float).max
    labels, weights = random.integers(3, size=3000, dtype="i4"), random.poisson(1, 3000) * 0.3
    given = values, labels, weights if seed % 2 else None, 3, 10 * (seed % 3), most
    shift, cells, table = kernels.bins.count_cells(*given)
    expected = on_python(lambda: kernels.bins.count_cells(*given))
    assert (shift, cells.tolist()) == (expected[0], expected[1].tolist())
    assert_allclose(table, expected[2], rtol=1e-12)


@pytest.mark.parametrize("k", [2, 3, 700])
@pytest.mark.parametrize("unit", [1, 0.37])
def test_cuts(compiled, k, unit):
    random = np.random.default_rng(k)
    rates = random.exponential(size=(k, 12)).repeat(random.integers(1, 30, 12), axis=1) ** 2
    weights = random.poisson(5 * rates) * float(unit)
    weights = np.ascontiguousarray(weights[:, weights.any(axis=0)])
    found, expected = np.zeros((2, weights.shape[1]), bool)
    kernels.bins.mdl_cuts(weights, found)
    on_python(lambda: kernels.bins.mdl_cuts(weights, expected))
    assert_array_equal(found, expected)
    assert 3 < found.sum() < 20
