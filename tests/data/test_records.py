"""One row scores as it does among others, whatever its cells, or fails in the same way."""

import datetime
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
import specimens
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import tallymeans as tm
from tallymeans._base import tabular
from tallymeans._data.table.bins import find_bin, parse_bins
from tallymeans._data.table.record import as_record

NAMES = ["MixedNB-every-kind", "MixedNB-spelt", "MixedNB-poisson", "MixedNB-given", "WeightedNB"]
FITTED = {name: specimens.fitted(name) for name in (*NAMES, "MixedKMeans")}
CELLS = [
    *(
        None,
        np.nan,
        pd.NA,
        pd.NaT,
        0,
        1,
        -1,
        2.5,
        10**400,
        np.inf,
        True,
        np.float32(0.1),
        Decimal(2),
    ),
    *("", " 2 ", "1,5", "1,234", "5%", "NA", "oslo", "M", "inf", "word1 note2", b"x", [1], (1, 2)),
    *("1970-01-20", "1/2/70", "1/1/55", datetime.date(1970, 1, 5), datetime.timedelta(minutes=3)),
]


def outcome(model, X):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        try:
            found = specimens.outputs(model, X).tolist()
        except (TypeError, ValueError) as error:
            found = repr(error)
    return found, [str(warning.message) for warning in caught]


@pytest.mark.parametrize("name", FITTED)
@given(data=st.data())
def test_any_cell_is_read_as_in_a_table(name, data):
    model, X = FITTED[name]
    row = X.iloc[[data.draw(st.integers(0, 59))]].to_dict("records")[0]
    row[data.draw(st.sampled_from(list(model.columns_)))] = data.draw(st.sampled_from(CELLS))
    found = outcome(model, row)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(tabular, "as_record", lambda *_: None)
        assert found == outcome(model, row)


@pytest.mark.parametrize("name", FITTED)
def test_a_row_in_any_form(name):
    model, X = FITTED[name]
    expected = specimens.outputs(model, X)
    for row in (0, 3, 11):
        cells = X.iloc[[row]].to_dict("records")
        for one in (X.iloc[[row]], cells, cells[0], pl.DataFrame(cells)):
            assert as_record(one, model.columns_) is not None
            assert_allclose(specimens.outputs(model, one)[0], expected[row], atol=1e-7)
    if hasattr(model, "explain"):
        assert model.explain(cells).evidence.sum() == pytest.approx(
            model.explain(X).evidence[[11]].sum()
        )


def test_a_float32_cell_keeps_its_own_spelling():
    X = pd.DataFrame({"x": np.float32([0.05, 0.3] * 5)})
    model = tm.MixedNB({"x": ["[0, 0.05]", "(0.05, 1]"]}).fit(X, [0, 1] * 5)
    assert model.predict(X[:1]) == model.predict(pl.from_pandas(X[:1])) == [0]


def test_the_ends_of_bins():
    bins = parse_bins(["(0, 1)", "[1, 1]", "(1, 2]", "[3, 4)"], "x")
    found = [find_bin(bins, value) for value in (-1, 0, 0.5, 1, 1.5, 2, 2.5, 3, 4)]
    assert found == [None, None, 0, 1, 2, 2, None, 3, None]
