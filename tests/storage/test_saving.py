"""Saved models come back whole, and unsound files are refused."""

import collections
import contextlib
import datetime
import enum
import io
import json
import os
import pickle
import re
import stat
import tempfile
import warnings
import zipfile
import zoneinfo
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MinMaxScaler
from specimens import COUNTS, FOLDER, SPECIMENS, after_more_learning, fitted, outputs

import tallymeans
from tallymeans import KMeans, MultinomialNB, load, save
from tallymeans._base.estimator import FORMAT_VERSION


@pytest.fixture
def path(tmp_path):
    return tmp_path / "model"


def members_of(path):
    with np.load(path, allow_pickle=False) as arrays:
        return dict(arrays)


def write(path, members):
    with path.open("wb") as stream:
        np.savez(stream, **members)


@pytest.mark.parametrize("name", SPECIMENS)
def test_a_loaded_model_is_the_same_and_goes_on(backend, path, name):
    model, X = fitted(name)
    save(model, path)
    loaded = load(str(path))
    assert os.listdir(path.parent) == ["model"]
    assert (repr(loaded), vars(loaded).keys()) == (repr(model), vars(model).keys())
    assert_array_equal(outputs(loaded, X), outputs(model, X), strict=True)
    assert_array_equal(after_more_learning(loaded, X), after_more_learning(model, X))


@pytest.mark.parametrize(
    "file", sorted(FOLDER.glob("*/*.npz")), ids=lambda f: f"{f.parent.name}-{f.stem}"
)
def test_every_released_format_still_opens(backend, file):
    model, X = load(file), SPECIMENS[file.stem][1]
    before, after = json.loads(file.with_suffix(".json").read_text())
    assert_allclose(outputs(model, X)[:4], before, rtol=1e-9)
    assert_allclose(after_more_learning(model, X)[:4], after, rtol=1e-9)


def test_every_specimen_is_on_record():
    folder = FOLDER / f"version{FORMAT_VERSION}"
    assert {file.stem for file in folder.glob("*.npz")} == set(SPECIMENS)
    pickled = {name for name in SPECIMENS if not name.startswith("Pipeline")}
    assert {file.stem for file in folder.glob("*.pickle")} == pickled


@pytest.mark.parametrize(
    "labels",
    [
        np.array([3, 200], "u1"),
        np.array([False, True]),
        np.array(["1", "b\n"]),
        np.array([b"a", b"\xff"]),
        np.array(["2020-01-01", "2021-01-01"], "M8[s]"),
        np.array([1, 2**70], object),
        np.array(["\0", "\ud800"], object),
        np.array([datetime.date(2020, 1, 1), datetime.date(2021, 1, 1)]),
    ],
)
def test_labels_keep_their_type(path, labels):
    save(MultinomialNB().fit(np.eye(2), labels), path)
    assert_array_equal(found := load(path).predict(np.eye(2)), labels, strict=True)
    assert type(found[0]) is type(labels[0])


def test_what_cannot_be_stored_is_refused_and_the_old_file_stays(path, monkeypatch):
    save(KMeans(2).fit(COUNTS), path)
    path.chmod(0o600)
    before, spoiled = path.read_bytes(), KMeans(2).fit(COUNTS)
    spoiled.cluster_centers_[0] = np.nan
    for model, error, message in [
        (KMeans(2, init=lambda X, k, **_: X[:k]).fit(COUNTS), TypeError, "init: a callable"),
        (make_pipeline(MinMaxScaler(), KMeans(2)).fit(COUNTS), TypeError, "MinMaxScaler"),
        (KMeans(), NotFittedError, "not fitted"),
        (spoiled, ValueError, "cluster_centers_ must be finite"),
    ]:
        with pytest.raises(error, match=message):
            save(model, path)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):  # noqa: PT012
        patch.setattr(os, "fsync", lambda _: 1 / 0)
        save(KMeans(3).fit(COUNTS), path)
    assert (path.read_bytes(), os.listdir(path.parent)) == (before, ["model"])
    (link := path.with_name("link")).symlink_to(path)
    save(KMeans(3).fit(COUNTS), link)
    assert (load(path).n_clusters, path.stat().st_mode & 0o777, link.is_symlink()) == (
        3,
        0o600,
        True,
    )


def test_foreign_newer_and_oversized_files(path):
    save(fitted("KMeans")[0], path)
    members, whole = members_of(path), path.read_bytes()
    with pytest.raises(ValueError, match="max_bytes is 1,000"):
        load(path, max_bytes=1000)
    for content, message in [
        (b"", "not a model"),
        (pickle.dumps(1), "not a model"),
        (whole[:-30], "cut off"),
    ]:
        path.write_bytes(content)
        with pytest.raises(ValueError, match=message):
            load(path)
    newer = members["tallymeans"].tobytes().replace(b'"version": 2', b'"version": 3')
    for changed, message in [
        ({"x": np.ones(2)}, "not a model"),
        (members | {"tallymeans": np.frombuffer(newer, "u1")}, "version 3.*upgrade"),
        (members | {"array0": np.array([print])}, "never stored"),
    ]:
        write(path, changed)
        with pytest.raises(ValueError, match=message):
            load(path)
    claim = io.BytesIO()
    np.lib.format.write_array_header_1_0(
        claim, {"descr": "u1", "fortran_order": False, "shape": (2**60,)}
    )
    with zipfile.ZipFile(path, "w") as liar:
        liar.writestr("tallymeans.npy", claim.getvalue())
    with pytest.raises(ValueError, match="size that it claims"):
        load(path)


def refused_or_usable(path, X):
    """Whether the file was refused. If not, the model gives numbers or a clear error."""
    try:
        model = load(path)
    except ValueError as error:
        assert str(error).startswith("Cannot load")  # noqa: PT017
        return True
    with contextlib.suppress(ValueError, TypeError), warnings.catch_warnings(action="ignore"):
        assert not np.isnan(after_more_learning(model, X)).any()
    return False


@pytest.mark.parametrize("name", SPECIMENS)
def test_an_array_that_does_not_fit_is_refused(path, name):
    model, X = fitted(name)
    save(model, path)
    members = members_of(path)
    for key, array in members.items():
        write(path, {other: members[other] for other in members if other != key})
        assert refused_or_usable(path, X)
        if array.ndim == 2 and array.dtype.kind == "f":
            for wrong in (array[1:], array.ravel(), array.astype(str)):
                write(path, members | {key: wrong})
                assert refused_or_usable(path, X)
        if array.dtype.kind in "if":
            write(path, members | {key: array * np.nan})
            refused_or_usable(path, X)


@given(name=st.sampled_from(list(SPECIMENS)), choices=st.data())
@settings(max_examples=500)
def test_any_change_to_a_file_is_survived(tmp_path_factory, name, choices):
    path, source = tmp_path_factory.getbasetemp() / "changed", FOLDER / f"version2/{name}.npz"
    if choices.draw(st.booleans()):
        content = bytearray(source.read_bytes())
        content[choices.draw(st.integers(0, len(content) - 1))] ^= choices.draw(st.integers(1, 255))
        path.write_bytes(content)
        if not refused_or_usable(path, X := SPECIMENS[name][1]):
            assert_array_equal(outputs(load(path), X), outputs(load(source), X))
        return
    members = members_of(source)
    header = members["tallymeans"].tobytes().decode()
    start, stop = choices.draw(
        st.sampled_from([m.span() for m in re.finditer(r'"\w+"|[\w.]+', header)])
    )
    other = choices.draw(
        st.sampled_from(["null", "-1", "0", "1e99", "[]", "{}", '"array0"', "true"])
    )
    changed = (header[:start] + other + header[stop:]).encode()
    write(path, members | {"tallymeans": np.frombuffer(changed, "u1")})
    refused_or_usable(path, SPECIMENS[name][1])


def test_bins_given_as_pandas_intervals_are_saved(tmp_path):
    X = pd.DataFrame({"a": [0.5, 1.5, 1.7]})
    model = tallymeans.MixedNB({"a": pd.interval_range(0, 2)}).fit(X, [0, 1, 1])
    tallymeans.save(model, tmp_path / "model")
    loaded = tallymeans.load(tmp_path / "model").fit(X, [0, 1, 1])
    assert (loaded.predict_proba(X) == model.predict_proba(X)).all()


OSLO, DAYS = zoneinfo.ZoneInfo("Europe/Oslo"), pd.date_range("2024-03-30", periods=6)


@pytest.mark.parametrize(
    "values",
    [
        pd.cut(np.arange(6.0), 3).categories,
        pd.interval_range(0, 3, closed="left"),
        pd.cut(DAYS.tz_localize(OSLO), 3).categories,
        pd.cut(DAYS - DAYS[0], 3).categories,
        DAYS[:3].as_unit("ns") + pd.Timedelta(1),
        DAYS[:3].as_unit("s").tz_localize("UTC"),
        DAYS[:3].to_period("D"),
        DAYS[:3].tz_localize(OSLO).to_pydatetime(),
        (DAYS - DAYS[0])[:3].to_pytimedelta(),
        [datetime.time(hour) for hour in range(3)],
        [("a", np.int8(number)) for number in range(3)],
    ],
    ids=lambda values: type(values[0]).__name__,
)
def test_labels_and_column_names_come_back_as_they_were(path, values):
    labels = np.fromiter(values, object)
    X = pd.DataFrame(np.eye(3), columns=pd.Index(labels, object, tupleize_cols=False))
    save(model := tallymeans.MixedNB(dict.fromkeys(labels, "bernoulli")).fit(X, labels), path)
    loaded = load(path)
    assert list(map(repr, loaded.predict(X))) == list(map(repr, labels))
    assert (list(loaded.columns_), loaded.columns) == (list(labels), model.columns)


@pytest.mark.parametrize(
    "labels",
    [
        [collections.namedtuple("Size", "width")(width) for width in range(2)],
        list(enum.IntEnum("Side", "left right")),
        [type("Day", (datetime.date,), {})(2020, 1, day) for day in (1, 2)],
    ],
)
def test_labels_that_would_change_their_type_are_refused(path, labels):
    with pytest.raises(TypeError, match=f"classes_: a {type(labels[0]).__name__}"):
        save(MultinomialNB().fit(np.eye(2), np.fromiter(labels, object)), path)


@pytest.mark.parametrize(
    "vocabulary",
    [
        {f"w{column}": column for column in np.arange(20_000)},
        {f"w{j}": (np.int32, np.int64)[j % 2](j) for j in range(500)},
        list(np.array([f"w{column}" for column in range(500)])),
    ],
    ids=["int64", "two types", "str_"],
)
def test_numpy_scalars_take_few_members(path, vocabulary):
    save(tallymeans.WordCounter(vocabulary=vocabulary).fit(["w1"]), path)
    assert len(members_of(path)) < 8
    assert repr(load(path).vocabulary) == repr(vocabulary)


as_root = pytest.mark.skipif(getattr(os, "geteuid", lambda: 1)() != 0, reason="needs two users")


def test_a_read_only_file_is_refused(path):
    path.write_text("kept")
    path.chmod(0o444)
    with pytest.raises(PermissionError, match="read-only"):
        save(fitted("KMeans")[0], path)
    assert (path.read_text(), os.listdir(path.parent)) == ("kept", ["model"])


@as_root
def test_a_file_keeps_its_owner_or_stays_as_it_is():
    model = fitted("KMeans")[0]
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o777)
        (path := Path(folder) / "model").touch()
        os.chown(path, 1234, 5678)
        path.chmod(0o640)
        save(model, path)
        found = path.stat()
        assert (found.st_uid, found.st_gid, stat.S_IMODE(found.st_mode)) == (1234, 5678, 0o640)
        path.chmod(0o666)
        os.seteuid(4321)
        try:
            with pytest.raises(PermissionError, match=r"could not keep its owner \(1234\)"):
                save(model, path)
        finally:
            os.seteuid(0)
        assert (path.stat().st_ino, os.listdir(folder)) == (found.st_ino, ["model"])


def test_the_file_and_then_its_new_name_reach_the_disk(path, monkeypatch):
    synced = []
    monkeypatch.setattr(
        os, "fsync", lambda fd: synced.append((stat.S_ISDIR(os.fstat(fd).st_mode), path.exists()))
    )
    save(fitted("KMeans")[0], path)
    assert synced == [(False, False), (True, True)]


@pytest.mark.parametrize("file", sorted(FOLDER.glob("elsewhere/*.model")), ids=lambda f: f.stem)
def test_a_pipeline_from_another_python(file):
    """Saved under Python 3.15, by the format version in its name."""
    texts, pipeline = ["so \U0001fa77", "so \U00011f04\U00011f05"], load(file)
    assert list(pipeline.predict(texts)) == ["heart", "Kawi"]
    assert list(pipeline.fit(texts, [1, 2]).predict(texts)) == [1, 2]


class Pipe(io.RawIOBase):
    """As a socket is: it cannot seek, and moves a little at a time."""

    def __init__(self):
        self.held = bytearray()

    def readable(self):
        return True

    writable = readable

    def write(self, data):
        self.held += data[:100]
        return len(data[:100])

    def read(self, size):
        piece, self.held = bytes(self.held[:100]), self.held[100:]
        return piece


def test_file_objects(tmp_path):
    model, X = fitted("MixedNB")
    (path := tmp_path / "model").write_bytes(b"before")
    with path.open("ab") as file:
        tallymeans.save(model, file)
    tallymeans.save(model, pipe := Pipe())
    with path.open("rb") as file:
        assert file.read(6) == b"before"
        for loaded in map(tallymeans.load, (file, pipe)):
            assert_array_equal(loaded.predict_proba(X), model.predict_proba(X))
        assert not file.closed


def test_file_objects_that_are_refused():
    model = fitted("KMeans")[0]
    for call in (tallymeans.load, lambda file: tallymeans.save(model, file)):
        for file in (io.StringIO(), b"PK"):
            with pytest.raises(TypeError, match="binary mode"):
                call(file)
    tallymeans.save(model, pipe := Pipe())
    with pytest.raises(ValueError, match="another zip file follows"):
        tallymeans.load(io.BytesIO(pipe.held * 2))
    tallymeans.save(model, file := io.BytesIO())
    with pytest.raises(ValueError, match=r"seek\(0\)"):
        tallymeans.load(file)
    with pytest.raises(ValueError, match="max_bytes"):
        tallymeans.load(pipe, max_bytes=300)
