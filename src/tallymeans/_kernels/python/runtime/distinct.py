"""Numbering the Python objects in a column."""

from typing import Any

import numpy as np

from tallymeans._kernels.arrays import Array, Labels


def number_objects(values: Array) -> tuple[list[Any], Labels]:
    """The distinct values in the order of their arrival, and each one's position among them."""
    numbers: dict[Any, int] = {}
    codes = [numbers.setdefault(value, len(numbers)) for value in values]
    return list(numbers), np.array(codes, np.int32)
