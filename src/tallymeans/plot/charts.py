"""Grids of images, bars of evidence, and the curve behind a choice of k."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator

from tallymeans._base.parameters import check_whole
from tallymeans._base.printing import cell_text
from tallymeans._data.matrices import as_rows
from tallymeans.bayes.explanation import Explanation
from tallymeans.cluster.choosing import CRITERIA, KChoice
from tallymeans.plot.canvas import AGAINST, AS_TYPED, FOR, axes

_MOST_IMAGES = 200
_QUIET = "#888888"


def images(
    rows: Any,
    shape: tuple[int, ...],
    labels: Any = None,
    *,
    cmap: str = "gray_r",
    ax: Axes | None = None,
) -> Axes:
    """Draw rows as a grid of images: samples, centres or each class's likelihoods.

    Parameters
    ----------
    rows : array, sparse matrix or data frame of shape (n_images, n_pixels)
        Of more than 200, an evenly spaced sample is drawn. All share one scale of colour.
    shape : (height, width), or (height, width, 3) for RGB
    labels : sequence of length n_images, optional
    """
    if isinstance(rows, np.ndarray) and rows.ndim > 2:
        rows = rows.reshape(len(rows), -1)
    source = as_rows(rows, "images")
    is_shape = np.ndim(shape) == 1 and len(shape) >= 2 and tuple(shape[2:]) in ((), (3,))
    if not is_shape or math.prod(shape) != source.n_columns:
        raise ValueError(f"Rows of {source.n_columns} pixels do not make images of shape {shape}.")
    if labels is not None and len(labels) != source.n_rows:
        raise ValueError(f"There are {len(labels)} labels for {source.n_rows} images.")
    chosen = np.linspace(0, source.n_rows - 1, min(source.n_rows, _MOST_IMAGES), dtype=np.intp)
    pictures = _coloured(source.take(chosen).to_array().reshape(-1, *shape), cmap)
    across = len(chosen) if len(chosen) <= 10 else max(10, math.ceil(math.sqrt(len(chosen))))
    (height, width), gap = shape[:2], math.ceil(max(shape[:2]) / 12)
    top = gap if labels is None else gap + math.ceil(width / 3)
    sheet = np.zeros((math.ceil(len(chosen) / across) * (top + height), across * (width + gap), 4))
    ax = axes(ax, (0.65 * across + 0.2, 0.65 * across * len(sheet) / len(sheet[0]) + 0.4))
    texts = None if labels is None else np.fromiter(labels, object)[chosen]
    for number, picture in enumerate(pictures):
        y, x = number // across * (top + height) + top, number % across * (width + gap)
        sheet[y : y + height, x : x + width] = picture
        if texts is not None:
            place = x + width / 2 - 0.5, y - 0.5
            ax.text(*place, cell_text(texts[number]), ha="center", va="bottom", size=9, **AS_TYPED)
    ax.imshow(sheet, interpolation="nearest")
    ax.set_axis_off()
    return ax


def _coloured(values: Any, cmap: str) -> Any:
    finite = values[np.isfinite(values)]
    low, high = (finite.min(), finite.max()) if finite.size else (0, 1)
    shades = np.clip((values - low) / (high - low or 1), 0, 1)
    if values.ndim == 3:
        return colormaps[cmap](shades)
    return np.concatenate([np.nan_to_num(shades), np.ones_like(shades[..., :1])], axis=3)


def evidence(
    explanation: Explanation, row: int = 0, n: int = 10, *, ax: Axes | None = None
) -> Axes:
    """Draw a bar for each of a row's `n` strongest features, the rest together, and the prior."""
    check_whole("n", n, 1)
    lines = explanation.lines(row, n)
    names = [
        cell_text(name) + f" = {cell_text(value)}" * (str(value) != "") for name, value, _ in lines
    ]
    sizes = np.array([line[2] for line in lines])
    # Infinite evidence gets the longest bar; its label says what it is.
    reach = 1.2 * np.abs(sizes[np.isfinite(sizes)]).max(initial=1)
    ax = axes(ax, (6, 1.2 + 0.26 * len(lines)))
    colours = [FOR if size > 0 else AGAINST for size in sizes]
    bars = ax.barh(range(len(lines)), np.clip(sizes, -reach, reach), color=colours)
    ax.bar_label(bars, [f"{size:+.2f}" for size in sizes], padding=2, size=8)
    ax.set_yticks(range(len(lines)), names, **AS_TYPED)
    ax.yaxis.set_inverted(True)
    ax.use_sticky_edges = False
    ax.margins(x=0.22)
    ax.axvline(0, color="black", linewidth=0.8)
    ax.spines[["top", "right"]].set_visible(False)
    label, versus = cell_text(explanation.label[row]), cell_text(explanation.versus[row])
    ax.set_xlabel(f"← {versus}     evidence     {label} →", **AS_TYPED)
    ax.set_title(f"{label} against {versus}\nlog odds {explanation.log_odds[row]:+.2f}", **AS_TYPED)
    return ax


def k_curve(result: KChoice, *, ax: Axes | None = None) -> Axes:
    """Draw what `choose_k` measured for each k, and mark the best."""
    ax, is_scored = axes(ax, (6, 3.8)), result.ks > 1
    ax.plot(result.ks[is_scored], getattr(result, result.criterion)[is_scored], ".-", color=FOR)
    ax.axvline(result.best_k, color=AGAINST, linestyle=":")
    ax.set(xlabel="k", title=f"Best k: {result.best_k}")
    ax.set_ylabel(f"{CRITERIA[result.criterion]} score", color=FOR)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True))
    second = ax.twinx()
    second.plot(result.ks, result.inertia, ".-", color=_QUIET)
    second.set_ylabel("inertia", color=_QUIET)
    return ax
