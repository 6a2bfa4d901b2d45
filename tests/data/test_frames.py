"""Numbers mean the same in every dtype that a frame can hold them in."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tallymeans import GaussianNB, MixedNB, kmeans_plusplus

Y = [0, 0, 0, 1, 1, 1]
BESIDE = {"int": [1, 2, 3, 4, 5, 7], "float": [1.0, 2, 3, 4, 5, 7]}


def frames_of(cells, beside):
    arrow = pa.table({"a": pa.array(cells, pa.int64()), "b": beside})
    yield from (arrow, pl.from_arrow(arrow), arrow.to_pandas(types_mapper=pd.ArrowDtype))
    for dtype in ("Int64", "category", "int64[pyarrow]", object):
        yield pd.DataFrame({"a": pd.Series(cells, dtype=dtype), "b": beside})


@pytest.mark.parametrize("beside", BESIDE.values(), ids=BESIDE)
@pytest.mark.parametrize("gap", [2, None])
@pytest.mark.parametrize("unit", [1, 10**18 + 1])
def test_whole_numbers_with_gaps(beside, gap, unit):
    cells = [cell and cell * unit for cell in (1, gap, 3, 4, 6, 9)]
    expected = GaussianNB().fit(values := np.array([cells, beside], float).T, Y)
    for frame in frames_of(cells, beside):
        for model in GaussianNB(), MixedNB(dict.fromkeys("ab", "gaussian")):
            found = model.fit(frame, Y).predict_joint_log_proba(frame)
            assert_allclose(found, expected.predict_joint_log_proba(values), rtol=1e-12)


@pytest.mark.parametrize("dtype", [pa.date32(), pa.date64(), pa.timestamp("s"), pa.string()])
def test_what_is_no_number_is_named(dtype):
    cells = ["x", None] if dtype == pa.string() else [0, None]
    arrow = pa.table({"a": pa.array(cells, dtype), "b": [0.5, 1]})
    for frame in arrow, arrow.to_pandas(types_mapper=pd.ArrowDtype):
        with pytest.raises((TypeError, ValueError), match="olumn 'a'"):
            GaussianNB().fit(frame, [0, 1])


def test_a_matrix_may_repeat_a_name():
    frame = pd.DataFrame({"a": BESIDE["int"], "b": BESIDE["float"]}).set_axis(["a", "a"], axis=1)
    found, expected = (kmeans_plusplus(X, 2, random_state=0)[0] for X in (frame, frame.to_numpy()))
    assert_array_equal(found, expected)
