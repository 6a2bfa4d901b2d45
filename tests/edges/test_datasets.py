import gzip
import struct
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from tallymeans.datasets import read_idx


def idx(code, shape, data=b""):
    return bytes([0, 0, code, len(shape)]) + struct.pack(f">{len(shape)}I", *shape) + data


GOOD = idx(0x08, (2, 3), bytes(range(6)))


@pytest.mark.parametrize("name", ["plain", "packed.gz"])
@pytest.mark.parametrize(
    ("code", "dtype"), [(8, "u1"), (9, "i1"), (11, "i2"), (12, "i4"), (13, "f4"), (14, "f8")]
)
def test_every_type(tmp_path, name, code, dtype):
    values = np.arange(-12, 12).reshape(2, 3, 4).astype(dtype)
    content = idx(code, values.shape, values.astype(">" + dtype).tobytes())
    (tmp_path / name).write_bytes(gzip.compress(content) if name.endswith(".gz") else content)
    found = read_idx(str(tmp_path / name))
    assert_array_equal(found, values, strict=True)
    assert found.flags.writeable


@pytest.mark.parametrize("name", ["plain", "packed.gz"])
def test_cut_off_anywhere(tmp_path, name):
    content = gzip.compress(GOOD) if name.endswith(".gz") else GOOD
    for length in range(2, len(content)):
        (tmp_path / name).write_bytes(content[:length])
        with pytest.raises(ValueError, match=f"{name}.*cut off"):
            read_idx(tmp_path / name)


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("page", b"<!DOCTYPE html>", "not an IDX magic number"),
        ("type", idx(0x07, (1,), b"x"), "not an IDX magic number"),
        ("long", GOOD + b"x", "goes on past"),
        ("packed", gzip.compress(GOOD), "gzip data"),
        ("plain.gz", GOOD, "Not a gzipped file"),
        ("damaged.gz", gzip.compress(GOOD)[:-8] + bytes(8), "CRC"),
        ("huge", idx(0x0E, (2**32 - 1,) * 3), "max_bytes"),
        ("claims", idx(0x08, (2**31,), b"abc"), "cut off after 3 of 2,147,483,648"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_foreign_files_are_refused_cheaply(tmp_path, name, content, message):
    (tmp_path / name).write_bytes(content)
    tracemalloc.start()
    with pytest.raises(ValueError, match=message):
        read_idx(tmp_path / name)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 10**6
