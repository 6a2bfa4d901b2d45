"""MixedNB: kinds, bins, known figures, and tables as they were loaded."""

import datetime
import io
import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone
from sklearn.datasets import load_wine
from support import KINDS, POSTS, column, people

import tallymeans
from tallymeans import MixedNB, merge
from tallymeans._data.table.bins import Interval
from tallymeans._engine.config import kernels
from tallymeans._kernels import python
from tallymeans.bayes.mixed import kinds, product

X, Y = people()


def test_it_is_the_product_of_the_named_models(backend):
    town = X.town.map({"7": 0, "Lima": 1, "Oslo": 2, "Zürich": 3})
    rate = (X.rate > 0.05) + (X.rate >= 0.2) * 1.0 + X.rate * 0
    parts = {
        "GaussianNB": X[["size"]],
        "CategoricalNB": np.c_[town, rate, X.member],
        "MultinomialNB": X[["a", "b"]],
        "BernoulliNB": X[["seen"]],
    }.items()
    parts = [*parts, ("MultinomialNB", tallymeans.WordCounter().fit_transform(X.note))]
    joint = sum(
        getattr(tallymeans, n)().fit(rows, Y).predict_joint_log_proba(rows) for n, rows in parts
    )
    model = MixedNB(KINDS | {"when": "drop"}).fit(X, Y)
    assert_allclose(model.predict_joint_log_proba(X), joint - 4 * model.class_log_prior_)


def test_default_kinds():
    random, y = np.random.default_rng(0), np.arange(400) % 2
    frame = pd.DataFrame(
        {
            "normal": random.normal(2 * y),
            "spiky": random.choice([0, 2, 4], 400) + y,
            "day": pd.to_datetime(np.where(y, "2020-01-01", "2021-01-01")),
            "grade": pd.Categorical(y),
            "flag": y > 0,
            "id": random.permutation(1000)[:400],
            "name": [f"person {row}" for row in range(400)],
            "blank": None,
        }
    )
    with pytest.warns(UserWarning, match="'id' .a row counter.*'name'.*'blank' .no values"):
        found = MixedNB().fit(frame, y).columns_
    assert [kind.kind for kind in found.values()] == [
        *["gaussian", "binned", "gaussian", "categorical", "categorical"],
        *["drop"] * 3,
    ]
    assert (found["day"].is_dates, len(found["spiky"].bins)) == (True, 6)
    assert "held-out" in found["normal"].why


def test_a_large_table_is_sampled_without_losing_what_is_rare(monkeypatch):
    monkeypatch.setattr(kinds, "SAMPLE_ROWS", 400)
    rows = np.arange(40_000)
    y = rows % 2000 == 0
    frame = pd.DataFrame({"x": y * 1.0, "shop": (rows % 8000).astype(str), "rare": np.nan})
    frame.loc[[1, 3], "rare"] = 1, 2
    found = MixedNB({"x": "binned"}).fit(frame, y).columns_
    assert (len(found["x"].bins), found["shop"].kind) == (2, "categorical")
    assert found["rare"].kind != "drop"


def test_bins_do_not_collapse(backend):
    values = np.repeat([0, 5, 9], [70, 10, 10])
    model = MixedNB({0: "binned"}).fit(column(values), values)
    assert list(model.tables()[0][0]) == ["(-inf, 2.5]", "(2.5, 7]", "(7, inf)"]
    assert_array_equal(model.predict(column([0, 5, 9])), [0, 5, 9])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_interval_ends(dtype):
    values = column([0, 0.05, 0.050001, 0.199999, 0.2, 1e30], dtype)
    model = MixedNB({0: POSTS[::-1]}, alpha=0).fit(values, [0, 0, 1, 1, 2, 2])
    assert_array_equal(model.predict_proba(values), np.eye(3).repeat(2, axis=0))


@given(
    ends=st.lists(st.floats(allow_nan=False), min_size=2, max_size=2).map(sorted),
    brackets=st.tuples(st.sampled_from("[("), st.sampled_from("])")),
    noise=st.text("[](), .-e1inf"),
)
def test_intervals_print_as_they_parse(ends, brackets, noise):
    interval = Interval.parse(f" {brackets[0]}{ends[0]!r} ,{ends[1]!r}{brackets[1]}")
    assert [interval.low, interval.high] == ends
    assert Interval.parse(str(interval)) == interval
    assert (odd := Interval.parse(noise)) is None or Interval.parse(str(odd)) == odd


def _polars(frame):
    return pl.read_csv(io.StringIO(frame.to_csv(index=False)), try_parse_dates=True)


@pytest.mark.parametrize(
    "form",
    [
        lambda frame: frame.convert_dtypes(),
        lambda frame: frame.astype(object),
        lambda frame: frame.astype({"town": "category", "member": "category", "a": "u1"}),
        lambda frame: frame.iloc[:, ::-1].set_index(frame.index[::-1]),
        lambda frame: frame.assign(town=" " + frame.town.str.normalize("NFD")),
        lambda frame: frame.assign(when=frame.when.dt.tz_localize("UTC").dt.tz_convert("+09:00")),
        lambda frame: frame.assign(
            when=frame.when.dt.date, rate=frame.rate.map(lambda r: Decimal(str(r)))
        ),
        lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False)), dtype=str),
        _polars,
        lambda frame: _polars(frame).cast(
            {"town": pl.Categorical, "when": pl.Datetime("ms", "UTC")}
        ),
    ],
)
def test_every_form_of_a_table_gives_one_model(form):
    expected = MixedNB(KINDS).fit(X, Y)
    for model in (expected, MixedNB(KINDS).fit(form(X), Y)):
        for table in (X, form(X)):
            assert_allclose(model.predict_proba(table), expected.predict_proba(X), rtol=1e-9)


def test_arrays_and_lists_go_by_position():
    model = MixedNB(KINDS).fit(X, Y)
    by_position = MixedNB({X.columns.get_loc(name): kind for name, kind in KINDS.items()})
    for rows in (X.to_numpy(), X.to_numpy().tolist()):
        assert_allclose(by_position.fit(rows, Y).predict_proba(rows), model.predict_proba(X))
        assert_allclose(model.predict_proba(rows), model.predict_proba(X))


def test_spellings_of_a_category():
    model = MixedNB().fit([["113803"], ["A/5"], ["0.1"], ["true"]], [0, 1, 2, 3])
    for label, cells in enumerate(
        [[113803, 113803.0, "113803.0"], ["A/5 "], [np.float32(0.1)], [True]]
    ):
        for cell in cells:
            assert model.predict(np.array([[cell]]))[0] == label
    assert_allclose(model.predict_proba([["unseen"], [""], [None]]), 0.25)


@pytest.mark.parametrize("dtype", ["f8", "O", "str", "Int8", "boolean", "category", "M8[s]"])
def test_a_missing_column_of_any_dtype_gives_no_evidence(dtype):
    model = MixedNB(KINDS).fit(X, Y)
    blank = pd.DataFrame({name: pd.Series([None], dtype=dtype) for name in X})
    assert_allclose(model.predict_proba(blank)[0], np.exp(model.class_log_prior_))
    assert_allclose(
        model.predict_proba(pl.DataFrame(dict.fromkeys(X, (None,)))), model.predict_proba(blank)
    )


def test_batches_do_not_matter(backend, monkeypatch):
    whole = MixedNB(KINDS).fit(X, Y)
    stepwise, parts = MixedNB(whole.columns_), []
    for span in (slice(0, 1), slice(1, 50), slice(50, None)):
        stepwise.partial_fit(X[span], Y[span], classes=[0, 1, 2])
        parts.append(
            MixedNB(whole.columns_).fit(X[span].iloc[:, :: -1 if span.start else 1], Y[span])
        )
    monkeypatch.setattr(product, "_CELLS_AT_A_TIME", 400)
    monkeypatch.setattr("tallymeans.bayes.mixed.tally._TILE_ROWS", 40)
    monkeypatch.setattr("tallymeans.bayes.mixed.tally._TILE_CELLS", 80)
    for model in (
        stepwise,
        merge(parts),
        clone(whole).fit(X, Y),
        pickle.loads(pickle.dumps(whole)),
    ):
        assert_allclose(model.predict_proba(X), whole.predict_proba(X), rtol=1e-9)


def test_weights_are_repeats():
    weights = np.arange(len(Y)) % 4 * (X.town != "Lima") * (X.note != "word0 and more")
    repeated = np.repeat(np.arange(len(Y)), weights)[::-1]
    options = {"note": "text"}
    weighted, plain = (
        MixedNB(options).fit(X, Y, weights),
        MixedNB(options).fit(X.iloc[repeated], Y[repeated]),
    )
    assert weighted.columns_ == plain.columns_
    assert_allclose(weighted.predict_proba(X), plain.predict_proba(X), rtol=1e-9)


def test_given_kinds_stay_as_they_are_and_merge_checks_them():
    before = MixedNB({"size": "binned"}).fit(X[::2], Y[::2]).columns_
    model = MixedNB(before).fit(X[::2], Y[::2])
    assert model.partial_fit(X[1::2], Y[1::2]).columns_ == before
    for change in ("gaussian", ["(-inf, 0]", "(0, inf)"], "drop"):
        with pytest.raises(ValueError, match="differ in column 'size'"):
            merge([model, MixedNB(before | {"size": change}).fit(X, Y)])


def test_units_do_not_matter():
    rows, y = load_wine(return_X_y=True)
    expected = MixedNB().fit(rows, y).predict_proba(rows)
    for moved in (rows * 2.0**-300, rows * 2.0**300):
        assert_allclose(MixedNB().fit(moved, y).predict_proba(moved), expected, atol=1e-9)


def test_tables_go_round(backend):
    discrete = X[["rate", "when", "seen", "town", "member"]]
    model = MixedNB({name: KINDS[name] for name in ("rate", "when", "seen")}).fit(discrete, Y)
    priors = dict(enumerate(np.exp(model.class_log_prior_)))
    rebuilt = MixedNB.from_probabilities(priors, model.tables())
    assert_allclose(rebuilt.predict_joint_log_proba(X), model.predict_joint_log_proba(X))
    assert rebuilt.tables() == model.tables()
    assert list(model.tables()["rate"][0]) == POSTS
    assert next(iter(model.tables()["when"][0])).startswith("(-inf, 2020-01-")


def test_incomplete_figures(backend):
    tables = {"x": {"a": {"[0, 1)": 0.5, "[1, 2)": 0.1}, "b": {"[0,1)": 0.2}}}
    model = MixedNB.from_probabilities({"a": 0.6, "b": 0.3}, tables)
    assert_allclose(np.exp(model.predict_joint_log_proba([[0], [None]])), [[0.3, 0.06], [0.6, 0.3]])
    for value, message in ((1.5, r"figure for \['b'\], but row 1"), (2, "one of its intervals")):
        with pytest.raises(ValueError, match=message):
            model.predict([[0], [value]])
    for call in (lambda: model.partial_fit([[0]], ["a"]), lambda: merge([model, model])):
        with pytest.raises(ValueError, match="no counts"):
            call()


@pytest.mark.parametrize(
    ("table", "message"),
    [
        ({"a": {0: 0.5}}, "differ in the label.*'b'"),
        ({"a": {0: 1.5}, "b": {}}, "must be a probability"),
        ({"a": {0: 0.9, 1: 0.9}, "b": {}}, "sum to 1.8"),
        ({"a": {"[0, 1]": 0.5}, "b": {"[1, 2]": 0.5}}, "overlap"),
        ({"a": {"[0, 1]": 0.5, "2 to 3": 0.1}, "b": {}}, "but also '2 to 3'"),
        ({"a": {7: 0.5, "7": 0.1}, "b": {}}, "two ways"),
    ],
)
def test_bad_figures(table, message):
    with pytest.raises(ValueError, match=message):
        MixedNB.from_probabilities({"a": 0.5, "b": 0.5}, {"x": table})


@pytest.mark.parametrize(
    ("name", "cell", "message"),
    [
        ("size", np.inf, "'size' must not contain infinity, but row 3"),
        ("size", datetime.date(2020, 1, 1), "'size' must hold numbers"),
        ("size", 10**400, "'size' must not contain infinity"),
        ("rate", -1, r"'rate' must lie in one of its intervals \[0, 0.05\].*row 3 is -1"),
        ("when", 5, "'when' must hold dates, but row 3"),
        ("a", -2, "'a' must hold counts.*row 3"),
        ("town", ["x"], "'town' must hold single values"),
        ("town", b"x", "'town'.*bytes"),
    ],
)
def test_bad_cells_are_named_and_change_nothing(name, cell, message):
    model, bad = MixedNB(KINDS).fit(X, Y), X.astype(object)
    before, bad.at[3, name] = model.predict_proba(X), cell
    for call in (model.predict, lambda rows: model.partial_fit(rows, Y)):
        with pytest.raises((ValueError, TypeError), match=message):
            call(bad)
    assert_array_equal(model.predict_proba(X), before)


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"height": "gaussian"}, r"\['height'\], which X lacks"),
        ({"size": "normal"}, r"columns\['size'\]"),
        ({"town": "gaussian"}, "'town' must hold numbers"),
        ({"rate": ["[0, 1]", "[1, inf)"]}, "overlap"),
        ({"rate": ["[2, 1]"]}, "holds no value"),
        ({"rate": ["0 to 1"]}, "'0 to 1' for an interval"),
        ({"rate": []}, "no intervals"),
    ],
)
def test_bad_columns(columns, message):
    with pytest.raises(ValueError, match=message):
        MixedNB(columns).fit(X, Y)


def test_frames_match_by_name():
    model = MixedNB({"note": "drop"}).fit(X, Y)
    assert_array_equal(
        model.predict(X.drop(columns="note").assign(extra=[[]] * len(X))), model.predict(X)
    )
    with pytest.raises(ValueError, match=r"lacks the column.*\['town'\]"):
        model.predict(X.drop(columns="town"))
    with pytest.raises(ValueError, match="more than one column named 'a'"):
        model.predict(X[[*X, "a"]])


def test_numbering_objects_matches_the_twin(compiled):
    values = np.array([str(number % 3000) for number in range(9000)] + [None, 1, 1.0, "1"], object)[
        ::-1
    ]
    found, expected = (k.distinct.number_objects(values) for k in (kernels, python))
    assert found[0] == expected[0]
    assert_array_equal(found[1], expected[1])


DAYS = pd.to_timedelta([1, 1, 2, 2], "D")
MOMENTS = pd.Timestamp("2020-01-01T10:00") + DAYS
LARGE = [2**60 + 1] * 2 + [2**60 + 3] * 2


@pytest.mark.parametrize(
    "spellings",
    [
        [
            DAYS,
            DAYS.as_unit("ns"),
            DAYS.astype(object),
            pl.Series(DAYS.to_numpy()).cast(pl.Duration("ms")),
        ],
        [MOMENTS, MOMENTS.strftime("%Y-%m-%dT%H:%MZ"), pl.Series(MOMENTS.as_unit("ns").to_numpy())],
        [LARGE, list(map(Decimal, LARGE)), pl.Series(LARGE).cast(pl.Decimal(25, 2))],
    ],
)
def test_equal_values_are_one_category(spellings):
    frames = [
        (pl if isinstance(cells, pl.Series) else pd).DataFrame({"c": cells}) for cells in spellings
    ]
    for known in frames:
        model = MixedNB({"c": "categorical"}).fit(known, [0, 0, 1, 1])
        for asked in frames:
            assert_allclose(model.predict_proba(asked)[:, 1], [0.25, 0.25, 0.75, 0.75])


def test_dates_and_measurements_left_as_text():
    typed = X[["when", "size"]]
    as_text = pd.read_csv(io.StringIO(typed.to_csv(index=False)), dtype=str)
    assert MixedNB().fit(as_text, Y).columns_ == MixedNB().fit(typed, Y).columns_


def test_many_categories_sort_as_few_do(monkeypatch):
    X, y = [[cell] for cell in ["b", 3, "a", 0.5, "c", 1, "d"]], [0, 1, 0, 1, 0, 1, 0]
    monkeypatch.setattr("tallymeans._data.table.cells._SORTED_AT_A_TIME", 2)
    table = MixedNB({0: "categorical"}).fit(X, y).tables()[0][0]
    assert list(table) == [0.5, 1, 3, "a", "b", "c", "d"]


def test_a_part_that_only_bins_a_column_makes_the_merged_one_binned():
    y = np.arange(400) % 2
    X = pd.DataFrame({"x": np.random.default_rng(0).normal(50 + y)})
    free, binned = MixedNB().fit(X[:200], y[:200]), MixedNB({"x": "binned"}).fit(X[200:], y[200:])
    assert free.columns_["x"].kind == "gaussian"
    expected = MixedNB({"x": "binned"}).fit(X, y).predict_proba(X)
    for parts in ([free, binned], [binned, free]):
        assert_allclose(tallymeans.merge(parts).predict_proba(X), expected)


@pytest.mark.parametrize("inner", [MixedNB(), tallymeans.WeightedNB()])
def test_the_models_of_tables_cannot_be_clustered(inner):
    with pytest.raises(ValueError, match="for matrices"):
        tallymeans.ClusteredNB(inner).fit([[0], [1]], [0, 1])
