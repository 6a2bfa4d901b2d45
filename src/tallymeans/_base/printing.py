"""Values and tables as plain text."""

from collections.abc import Sequence
from typing import Any

import numpy as np

_WIDEST_CELL = 48


def cell_text(value: Any) -> str:
    """A value on one line of modest length, with no character that could steer a terminal."""
    if isinstance(value, float | np.floating):
        return f"{value:,.0f}" if 1e4 <= abs(float(value)) < 1e12 else f"{value:.4g}"
    text = "".join(c if c.isprintable() else ascii(c)[1:-1] for c in str(value)[: _WIDEST_CELL + 1])
    return text if len(text) <= _WIDEST_CELL else text[: _WIDEST_CELL - 1] + "…"


def table_text(rows: Sequence[Sequence[Any]]) -> str:
    """The first column to the left, the others to the right."""
    cells = [list(map(cell_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return "\n".join(
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
        for row in cells
    )
