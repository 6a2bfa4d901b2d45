"""Names for the types of arrays, and tables that suit vector loads."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

type Array = NDArray[Any]
type Floats = NDArray[np.float64]
type Singles = NDArray[np.float32]
type Labels = NDArray[np.int32]
type Positions = NDArray[np.int64]


def aligned_zeros(n_rows: int, width: int, dtype: Any) -> Array:
    """A table that starts on a cache line."""
    n_bytes = n_rows * width * np.dtype(dtype).itemsize
    memory = np.zeros(n_bytes + 64, np.uint8)
    start = -memory.__array_interface__["data"][0] % 64
    return memory[start : start + n_bytes].view(dtype).reshape(n_rows, width)
