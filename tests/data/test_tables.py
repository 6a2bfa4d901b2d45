"""Tables as people load them: odd cells, spellings, headers and records."""

import io
import pickle
import re

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tallymeans import MixedKMeans, MixedNB, WeightedNB, WordCounter, merge

RANDOM = np.random.default_rng(0)
Y = RANDOM.integers(2, size=300)
AMOUNTS = (RANDOM.normal(1500, 300, 300) + 500 * Y).round(2)
DAYS = pd.Timestamp("2024-01-01") + pd.to_timedelta(RANDOM.integers(250, size=300) + 100 * Y, "D")
PLANS = np.array(["Two year", "One year", "Monthly"])[(RANDOM.integers(2, size=300) + Y)]
ANSWERS = np.where(RANDOM.random(300) < 0.2 + 0.6 * Y, "Yes", "No")
CLEAN = pd.DataFrame({"amount": AMOUNTS, "day": DAYS, "plan": PLANS, "paid": ANSWERS})

frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])


@pytest.fixture(params=[MixedNB, WeightedNB, MixedKMeans])
def new(request):
    """Makes an estimator that takes tables."""
    settings = {"n_clusters": 2, "random_state": 0} if request.param is MixedKMeans else {}
    return lambda columns=None: request.param(columns=columns, **settings)


def scores(model, X):
    return model.transform(X) if isinstance(model, MixedKMeans) else model.predict_proba(X)


def assert_reads_alike(new, messy, clean):
    """In a fit, in the clean model's predictions, and one row at a time after a pickle."""
    expected = scores(model := new().fit(clean, Y), clean)
    fitted = pickle.loads(pickle.dumps(new().fit(messy, Y)))
    assert_allclose(scores(fitted, messy), expected, atol=1e-9)
    assert_allclose(scores(fitted, clean), expected, atol=1e-9)
    for row in range(8):
        assert_allclose(scores(fitted, messy[row : row + 1]), expected[[row]], atol=1e-9)
    return model, fitted


@frames
@pytest.mark.parametrize("marker", ["NA", "?", "-", "n/a", "null", "nan", "#DIV/0!", " "])
def test_a_marker_among_numbers_or_dates_is_a_missing_cell(new, frame, marker):
    texts = {name: CLEAN[name].astype(str).tolist() for name in ("amount", "day")}
    clean = CLEAN[list(texts)].copy()
    texts["amount"][3] = texts["day"][5] = marker
    clean.loc[3, "amount"] = clean.loc[5, "day"] = None
    model, _ = assert_reads_alike(new, frame(texts), clean)
    assert_allclose(scores(model, frame(texts)), scores(model, clean), atol=1e-9)


def test_a_stray_word_is_missing_and_is_named(new):
    messy, clean = CLEAN.astype({"amount": object}), CLEAN.copy()
    messy.loc[3, "amount"], clean.loc[3, "amount"] = "pending", None
    expected = scores(model := new().fit(clean, Y), clean)
    with pytest.warns(UserWarning, match="'amount' holds numbers, but row 3 is 'pending'"):
        assert_allclose(scores(model, messy), expected)
    with pytest.warns(UserWarning, match="'amount' holds numbers, but row 3 is 'pending'"):
        fitted = new().fit(messy, Y)
    assert_allclose(scores(fitted, clean), expected)


def test_a_marker_among_words_is_a_word():
    X = pd.DataFrame({"cover": ["None"] * 9 + ["NA"] * 9 + ["Full"] * 9})
    assert MixedNB().fit(X, np.arange(27) // 9).predict(X[::9]).tolist() == [0, 1, 2]


@frames
@pytest.mark.parametrize(
    ("spell", "spelling"),
    [
        ("{:,.2f}".format, "decimal point"),
        ("${:.2f}".format, "decimal point"),
        ("{:.2f}%".format, "decimal point"),
        (lambda value: f"{value:.2f}".replace(".", ","), "decimal comma"),
        (lambda value: f"{value:,.2f} €".translate(str.maketrans(",.", ".,")), "decimal comma"),
    ],
)
def test_spelt_numbers(new, frame, spell, spelling):
    messy = frame({"amount": list(map(spell, AMOUNTS))})
    _, fitted = assert_reads_alike(new, messy, CLEAN[["amount"]])
    assert fitted.columns_["amount"].spelling == spelling
    assert spelling in repr(fitted.columns_)


@frames
@pytest.mark.parametrize(
    ("form", "spelling"),
    [("%d/%m/%Y", "day first"), ("%m/%d/%Y", "month first"), ("%Y/%m/%d", ""), ("%d %b %Y", "")],
)
def test_spelt_dates(new, frame, form, spelling):
    _, fitted = assert_reads_alike(new, frame({"day": list(DAYS.strftime(form))}), CLEAN[["day"]])
    assert fitted.columns_["day"][3:5] == (True, spelling)


THOUSANDS = (AMOUNTS + 1000).astype(int)
EARLY_DAYS = pd.DatetimeIndex([day.replace(day=1 + day.day % 12) for day in DAYS])


@pytest.mark.parametrize(
    ("texts", "readings"),
    [
        (
            [f"{value:,}" for value in THOUSANDS],
            {"decimal point": THOUSANDS, "decimal comma": THOUSANDS / 1000},
        ),
        (
            EARLY_DAYS.strftime("%d/%m/%Y"),
            {
                "day first": EARLY_DAYS,
                "month first": pd.to_datetime(EARLY_DAYS.strftime("%Y-%d-%m"), format="%Y-%m-%d"),
            },
        ),
    ],
)
def test_two_readings_are_refused_until_one_is_chosen(new, texts, readings):
    X = pd.DataFrame({"x": texts})
    with pytest.raises(
        ValueError, match=r"'x' can be read in two ways.*{}.*{}.*columns=".format(*readings)
    ):
        new().fit(X, Y)
    for spelling, values in readings.items():
        clean = pd.DataFrame({"x": values})
        expected = scores(new().fit(clean, Y), clean)
        assert_allclose(scores(new({"x": spelling}).fit(X, Y), clean), expected, atol=1e-9)


def test_a_spelling_that_the_fit_never_saw_is_not_guessed(new):
    model = new().fit(CLEAN[["day"]], Y)
    assert_array_equal(scores(model, {"day": "31/01/2024"}), scores(model, {"day": "2024-01-31"}))
    with pytest.raises(ValueError, match="two ways"):
        model.predict({"day": "01/02/2024"})
    model = new().fit(pd.DataFrame({"day": DAYS.strftime("%m/%d/%Y")}), Y)
    with pytest.raises(ValueError, match="is read with month first, but row 0 is '31/01/2024'"):
        model.predict({"day": "31/01/2024"})


@pytest.mark.parametrize(
    ("texts", "message"),
    [(["1.25", "7,25"], "both decimal point"), (["$5.50", "£6.50"], r"amounts in \$ and £")],
)
def test_a_column_in_two_spellings_is_refused(new, texts, message):
    with pytest.raises(ValueError, match=message):
        new().fit(pd.DataFrame({"x": texts * 150}), Y)


@pytest.mark.parametrize(
    ("texts", "message"),
    [
        (["736", "2.043", "1.200"], "'2.043' is read with a decimal point"),
        (["25/03/65", "25/03/70", "26/03/70"], "'25/03/65' is read as in 2065"),
        (["24-01-05", "24-02-17", "24-03-28"], "'24-01-05' is read with its year last"),
    ],
)
def test_a_doubtful_reading_is_pointed_out(new, texts, message):
    with pytest.warns(UserWarning, match=message):
        new().fit(pd.DataFrame({"x": texts * 100}), Y)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("$(5.50)", -5.5),
        ("2024-03-01 10:00:00 UTC", "2024-03-01 10:00:00"),
        ("1 Sept 2024", "2024-09-01"),
    ],
)
def test_rarer_spellings(text, value):
    assert MixedKMeans(1).fit([[text]]).cluster_centers_[0, 0] == value


def test_whole_numerals_are_what_predicts_better():
    codes = RANDOM.permutation(40)[RANDOM.integers(20, size=300) * 2 + Y]
    X = pd.DataFrame({"amount": AMOUNTS.astype(int) // 10, "code": codes}).astype(str)
    X["postcode"], X["grade"] = X["amount"].str.zfill(5), X["amount"].astype("category")
    is_numeric = [kind.is_numeric for kind in MixedNB().fit(X, Y).columns_.values()]
    assert is_numeric == [True, False, False, False]


@pytest.mark.parametrize(
    "respell",
    [
        str.lower,
        str.upper,
        "{}.".format,
        lambda text: text.replace(" ", "\xa0"),
        lambda text: f" {text} ".replace(" ", "  "),
        lambda text: text.translate({code: code + 0xFEE0 for code in range(65, 123)}),
        lambda text: {"Yes": True, "No": False}.get(text, text),
        lambda text: {"Yes": "True", "No": "FALSE"}.get(text, text),
    ],
)
def test_a_respelt_category_is_found(new, respell):
    model = new().fit(X := CLEAN[["plan", "paid"]], Y)
    assert_array_equal(scores(model, X.map(respell)), scores(model, X))


def test_two_spellings_in_a_fit_stay_two():
    X = pd.DataFrame({"town": ["Paris"] * 9 + ["paris"] * 9})
    with pytest.warns(UserWarning, match="'Paris' and 'paris' in column 'town'") as caught:
        model = MixedNB().fit(X, [0] * 9 + [1] * 9)
    assert len(caught) == 1
    rows = [{"town": town} for town in ("Paris", "paris", "PARIS")]
    assert_allclose(model.predict_proba(rows)[:, 0], [10 / 11, 1 / 11, 1 / 2])


@frames
@pytest.mark.parametrize("codes", [("0420", "420"), ("3.1", "3.10"), ("1E2", "100")])
def test_codes_of_one_value_are_distinct(frame, codes):
    model = MixedNB().fit(frame({"code": np.repeat(codes, 9).tolist()}), [0] * 9 + [1] * 9)
    assert_allclose(model.predict_proba(frame({"code": list(codes)}))[:, 0], [10 / 11, 1 / 11])


def test_a_number_finds_the_one_code_of_its_value():
    model = MixedNB().fit(pd.DataFrame({"code": ["0420"] * 9 + ["0421"] * 9}), [0] * 9 + [1] * 9)
    assert_allclose(model.predict_proba(pd.DataFrame({"code": [420]}))[0, 0], 10 / 11)


def test_a_column_of_new_values_is_skipped_with_a_warning(new):
    model = new().fit(CLEAN, Y)
    with pytest.warns(UserWarning, match="Most values are new.*'plan' .row 0 is 'Weekly'"):
        found = scores(model, CLEAN.assign(plan="Weekly"))
    assert_array_equal(found, scores(model, CLEAN.assign(plan=None)))


def test_a_respelt_header_is_matched_if_only_one_fits(new):
    model, respelt = new().fit(CLEAN, Y), CLEAN.rename(columns={"plan": "Plan "})
    assert_array_equal(scores(model, respelt), scores(model, CLEAN))
    with pytest.raises(ValueError, match=r"lacks the column.*plan"):
        model.predict(respelt.assign(PLAN="Monthly"))


def test_records_are_matched_by_name(new):
    expected, turned = scores(model := new().fit(CLEAN, Y), CLEAN), CLEAN.iloc[:, ::-1]
    records = turned.to_dict("records")
    assert_allclose(scores(model, records[0]), expected[:1])
    for X in (records, [row for _, row in turned.iterrows()], turned.to_dict("list")):
        assert_allclose(scores(model, X), expected)
    assert_allclose(scores(new().fit(CLEAN.to_dict("records"), Y), CLEAN), expected)


@pytest.mark.parametrize(
    "counter",
    [np.r_[0, 0, 2:300], np.r_[np.nan, 1:300], np.arange(300) * 100, np.arange(300).astype(str)],
    ids=["repeat", "gap", "step", "text"],
)
def test_a_hidden_id_is_dropped(new, counter):
    with pytest.warns(UserWarning, match="leaves out 'row' .a row counter"):
        model = new().fit(CLEAN.assign(row=counter), np.sort(Y))
    assert [name for name, kind in model.columns_.items() if kind.kind == "drop"] == ["row"]


@frames
def test_padded_numerals_are_numbers(new, frame):
    clean = pd.DataFrame(
        {"year": 2000 + RANDOM.integers(2, size=300) + 2 * (np.arange(300) % 2) * Y}
    )
    assert_reads_alike(new, frame({"year": [f" {year}" for year in clean.year]}), clean)


@pytest.mark.parametrize("read", [pd.read_csv, pl.read_csv])
def test_rows_of_units_and_of_totals_are_pointed_out(new, read):
    X = pd.DataFrame({"amount": AMOUNTS, "visits": Y + 1})
    header, body = X.to_csv(index=False).split("\n", 1)
    with pytest.warns(UserWarning, match="first row has text"):
        new().fit(read(io.StringIO(f"{header}\n-,-\n{body}")), [0, *Y])
    with pytest.warns(
        UserWarning, match="last row is the sum of the others in .'amount', 'visits'"
    ):
        new().fit(
            read(io.StringIO(f"{header}\n{body}{AMOUNTS.sum():.2f},{X.visits.sum()}")), [*Y, 0]
        )


def test_sentences_are_text_and_names_are_not():
    words = re.findall(r"\w+", "the box came late and was broken but staff were kind and quick")
    notes = [" ".join(RANDOM.choice(words[6 * y : 6 * y + 7], 6)) for y in Y]
    X = pd.DataFrame({"note": notes, "name": [f"Ann Bell-{row} Cole" for row in range(300)]})
    with pytest.warns(UserWarning, match="leaves out 'name'"):
        model = MixedNB().fit(X, Y)
    assert model.columns_["note"].kind == "text"
    assert model.score(X, Y) > 0.95


SKEWED = pd.DataFrame({"debt": np.exp(RANDOM.normal(3 * Y, 2)), "amount": AMOUNTS, "day": DAYS})


@pytest.mark.parametrize("cut", [3, 20, 150])
def test_a_stream_and_a_merge_find_the_bins_of_one_fit(cut):
    X, y = (
        pd.concat([SKEWED.assign(debt=SKEWED.debt * (1 + c / 99)) for c in range(9)]),
        np.tile(Y, 9),
    )
    whole, first = MixedNB().fit(X, y), MixedNB().partial_fit(X[:cut], y[:cut], classes=[0, 1])
    merged = merge([first, MixedNB().fit(X[cut:], y[cut:])])
    streamed = pickle.loads(pickle.dumps(first)).partial_fit(X[cut:], y[cut:])
    assert len(whole.columns_["debt"].bins) > 2
    for model in (merged, streamed):
        assert model.columns_ == whole.columns_
        assert_allclose(model.predict_proba(X), whole.predict_proba(X), atol=1e-9)


def test_a_model_does_not_grow_with_its_rows():
    def size(n_rows):
        X = np.random.default_rng(0).lognormal(size=(n_rows, 1))
        return len(pickle.dumps(MixedNB().fit(X, np.arange(n_rows) % 2)))

    assert size(100_000) < 2 * size(5000) < 100_000


def test_arrow_columns(new):
    days = [None, *DAYS.date[1:]]
    clean = pd.DataFrame({"day": pd.to_datetime(days), "plan": PLANS})
    table = pa.table(
        {"day": pa.array(days, pa.date32()), "plan": pa.array(PLANS.tolist(), pa.string_view())}
    )
    assert_reads_alike(new, table, clean)
    assert_reads_alike(new, clean.assign(day=pd.array(days, "date32[pyarrow]")), clean)
    for lists in (pa.table({"tags": [[1]] * 300}), pl.DataFrame({"tags": [[1]] * 300})):
        with pytest.raises(TypeError, match="'tags' must hold single values"):
            new().fit(lists, Y)


@pytest.mark.parametrize("form", [pa.array, lambda texts: pa.chunked_array([texts[:1], texts[1:]])])
def test_words_are_counted_in_an_arrow_column(form):
    counts = WordCounter().fit_transform(form(["red red fox", "red"]))
    assert counts.toarray().tolist() == [[1, 2], [0, 1]]
