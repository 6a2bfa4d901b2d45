"""Long columns of labels are numbered in spans, as short ones are at once."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal

from tallymeans._data.labels import encode_labels

N_ROWS = 150_000
WORDS = np.array(["b", "é", "", "a", "late"], object)[np.r_[np.arange(N_ROWS - 1) % 4, 4]]
FORMS = {
    "pandas": lambda words: pd.Series(words, dtype="string"),
    "objects": lambda words: pd.Series(words, dtype=object),
    "category": lambda words: pd.Series(words, dtype="category"),
    "arrow views": lambda words: pa.chunked_array([list(words)], pa.string_view()),
    "polars": lambda words: pl.Series(list(words)),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_strings(form):
    classes, labels = encode_labels(form(WORDS))
    assert_array_equal(classes, np.unique(WORDS), strict=True)
    assert_array_equal(classes[labels], WORDS)
    with pytest.raises(ValueError, match="missing label: row 140000"):
        encode_labels(form(np.where(np.arange(N_ROWS) == 140_000, None, WORDS)))


@pytest.mark.parametrize(
    "values", [[5, -3, 7], [0, 2**40, -(2**62)], [2.0, -1, 1e20], ["x", "", "y"]]
)
def test_arrays(values):
    y = np.array(values)[np.r_[np.arange(N_ROWS) % 2, 2]]
    classes, labels = encode_labels(y)
    assert_array_equal(classes, np.unique(y), strict=True)
    assert_array_equal(classes[labels], y)
