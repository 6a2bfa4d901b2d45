"""Values and tables as plain text, as HTML and as frames."""

import html
from collections.abc import Sequence
from numbers import Real
from typing import Any

import narwhals.stable.v2 as nw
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
        "  ".join(["", row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)])
        for row in cells
    )


def table_html(rows: Sequence[Sequence[Any]], caption: str = "") -> str:
    """The first row is the heading. Every cell is shown as it is, and never as markup or maths."""

    def line(cells: Sequence[Any], tag: str) -> str:
        inner = "".join(f"<{tag}>{html.escape(cell_text(cell))}</{tag}>" for cell in cells)
        return f"<tr>{inner}</tr>"

    return (
        f'<table class="tex2jax_ignore mathjax_ignore"><caption>{html.escape(caption)}</caption>'
        f"<thead>{line(rows[0], 'th')}</thead>"
        f"<tbody>{''.join(line(row, 'td') for row in rows[1:])}</tbody></table>"
    )


def table_frame(rows: Sequence[Sequence[Any]], backend: Any) -> Any:
    """The first row is the heading. A column that mixes numbers with anything else is text."""
    columns = {name: [row[j] for row in rows[1:]] for j, name in enumerate(rows[0])}
    for cells in columns.values():
        if not all(isinstance(cell, Real | None) for cell in cells):
            cells[:] = [None if cell is None else str(cell) for cell in cells]
        elif any(isinstance(cell, float) for cell in cells):
            cells[:] = [None if cell is None else float(cell) for cell in cells]
    return nw.from_dict(columns, backend=backend).to_native()
