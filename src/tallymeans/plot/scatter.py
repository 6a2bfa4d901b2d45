"""Rows coloured by cluster, with the paths that the centres took."""

import copy
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.animation import FuncAnimation
from matplotlib.axes import Axes
from matplotlib.collections import LineCollection

from tallymeans._base.names import feature_names
from tallymeans._base.parameters import check_whole
from tallymeans._base.printing import cell_text
from tallymeans._engine.rows import Rows
from tallymeans._kernels.arrays import Array, Floats
from tallymeans._kernels.shared.blocks import cells
from tallymeans.cluster.base import BaseKMeans, Clusterer
from tallymeans.cluster.kmeans import KMeans
from tallymeans.cluster.mixed.estimator import MixedKMeans
from tallymeans.pipelines.steps import taken_apart, through
from tallymeans.plot.canvas import AS_TYPED, axes

_MOST_FRAMES = 100
_MOST_NUMBERED = 30
_PALETTE = np.array(colormaps["tab20"](np.r_[0:20:2, 1:20:2]))


def clusters(model: Any, X: Any, *, most_rows: int = 10_000, ax: Axes | None = None) -> Axes:
    """Draw the rows coloured by cluster, the centres, and their paths if `history_` was kept.

    The model may end a pipeline. More than two columns are projected on the plane that separates
    the centres best. Of more than `most_rows` rows, a random sample is drawn.
    """
    scene = _Scene(model, X, most_rows, ax)
    scene.show(len(scene.history) - 1)
    return scene.ax


class Animation(FuncAnimation):
    """It plays when it is a notebook cell's value, and ``save("steps.gif")`` writes it."""

    def _repr_html_(self) -> str:
        return self.to_jshtml()


def animate(
    model: Any, X: Any, *, most_rows: int = 5000, interval: int = 400, ax: Axes | None = None
) -> Animation:
    """Play a fit step by step, recolouring the rows. It needs ``KMeans(keep_history=True)``.

    Frames are `interval` milliseconds apart. Of more than 100 steps, the later are thinned out.
    """
    if isinstance(last := taken_apart(model)[1], Clusterer) and not hasattr(last, "history_"):
        raise ValueError("animate needs a KMeans that was fitted with keep_history=True.")
    scene = _Scene(model, X, most_rows, ax)
    steps = np.arange(len(scene.history))
    if len(steps) > _MOST_FRAMES:
        steps = np.unique(np.geomspace(1, len(steps), _MOST_FRAMES).round().astype(int)) - 1

    def draw(step: int) -> tuple[Any, ...]:
        scene.show(step)
        scene.ax.set_title(f"Step {step} of {steps[-1]}")
        return ()

    figure: Any = scene.ax.get_figure()
    draw(0)
    # Laid out once, so that frames are quick and do not jitter.
    figure.draw_without_rendering()
    if ax is None:
        figure.set_layout_engine("none")
    return Animation(figure, draw, frames=steps.tolist(), interval=interval)


class _Scene:
    def __init__(self, model: Any, X: Any, most_rows: int, ax: Axes | None) -> None:
        steps, model = taken_apart(model)
        if not isinstance(model, BaseKMeans | MixedKMeans):
            raise TypeError(
                "Expected a K-means model of tallymeans, or a pipeline that ends in one, but found "
                f"{type(model).__name__}."
            )
        check_whole("most_rows", most_rows, 1)
        X, known = through(steps, X), None
        if isinstance(model, MixedKMeans):
            encoded = model._encoded(X)
            rows, known, model = encoded.rows, model._nearest(encoded)[0], _in_features(model)
        else:
            rows = model._read(X)
        self._model = copy.copy(model)
        self._model.__dict__.pop("feature_names_in_", None)
        drawn = np.random.default_rng(0).choice(rows.n_rows, min(rows.n_rows, most_rows), False)
        self._rows, self._known = rows.take(drawn), None if known is None else known[drawn]
        self.history = getattr(model, "history_", model.cluster_centers_[None])
        labels = self._labels(-1)
        plane, names = _plane(model, labels)
        points = _projected(self._rows, plane, model.metric == "cosine")
        self._paths = np.einsum("skd,dp->ksp", self.history, plane)
        if rows.n_columns == 1:
            points[:, 1] = np.random.default_rng(0).uniform(-1, 1, len(points))
        self._colours = _colours(self._paths[:, -1])
        self._set_up(axes(ax), points, names)

    def _set_up(self, ax: Axes, points: Floats, names: list[str]) -> None:
        k, self.ax = len(self._paths), ax
        size = np.clip(9000 / len(points), 3, 28)
        self._points = ax.scatter(points[:, 0], points[:, 1], s=size, linewidths=0, alpha=0.75)
        self._lines = LineCollection([], colors="black", linewidths=1 if k <= 30 else 0.5)
        ax.add_collection(self._lines)
        ax.update_datalim(self._paths.reshape(-1, 2))
        self._centres = ax.scatter(
            self._paths[:, -1, 0],
            self._paths[:, -1, 1],
            s=190 if k <= _MOST_NUMBERED else 22,
            facecolors="white" if k <= _MOST_NUMBERED else self._colours,
            edgecolors="black",
            zorder=3,
        )
        self._numbers = [
            ax.text(0, 0, str(label), ha="center", va="center_baseline", size=8, zorder=4)
            for label in range(k * (k <= _MOST_NUMBERED))
        ]
        ax.set_xlabel(names[0], **AS_TYPED)
        ax.set_ylabel(names[1], **AS_TYPED)
        if not names[1]:
            ax.set_yticks([])

    def _labels(self, step: int) -> Array:
        if self._known is not None:
            return self._known
        self._model.cluster_centers_ = self.history[step]
        return self._model.predict(self._rows)

    def show(self, step: int) -> None:
        self._points.set_facecolor(self._colours[self._labels(step)])  # type: ignore[arg-type]
        self._lines.set_segments(list(self._paths[:, : step + 1]))
        self._centres.set_offsets(self._paths[:, step])
        for number, place in zip(self._numbers, self._paths[:, step], strict=False):
            number.set_position(place)


def _in_features(model: MixedKMeans) -> KMeans:
    """Its centres among the standardised features, in which a missing number is at the mean."""
    features, plain = model._features, KMeans(len(model._centres))
    name_of = {name: str(name) for name in model.columns_}
    names = [*features.numbers.slot_names(name_of), *features.levels.slot_names(name_of)]
    plain.cluster_centers_, plain.n_features_in_ = model._centres, len(names)
    plain.feature_names_in_ = np.array([f"{name}, standardised" for name in names], object)
    return plain


def _plane(model: BaseKMeans, labels: Array) -> tuple[Floats, list[str]]:
    """Two directions, as the columns of a matrix, and their names."""
    centres = model.cluster_centers_.astype(np.float64)
    k, d = centres.shape
    if d <= 2:
        return np.eye(d, 2), [*map(cell_text, feature_names(model, None)), ""]
    sizes = np.bincount(labels, minlength=k) + 1.0
    gaps = (centres - np.average(centres, axis=0, weights=sizes)) * np.sqrt(sizes)[:, None]
    # Fewer than three centres span no plane, so a faint fixed direction or two complete it.
    faint = np.random.default_rng(0).normal(size=(2, d)) * 1e-6 * (np.abs(gaps).max() or 1)
    directions = np.linalg.svd(np.r_[gaps, faint], full_matrices=False)[2][:2]
    signs = np.sign(directions[[0, 1], np.abs(directions).argmax(axis=1)])
    return directions.T * signs, ["first axis of the centres", "second axis"]


def _projected(rows: Rows, plane: Floats, to_unit_length: bool) -> Floats:
    in_row, columns, values = cells(rows.block(slice(None)))
    if to_unit_length:
        norms = np.sqrt(np.bincount(in_row, values**2, rows.n_rows))
        values = values / np.where(norms > 0, norms, 1)[in_row]
    sums = [np.bincount(in_row, values * axis[columns], rows.n_rows) for axis in plane.T]
    return np.array(sums, np.float64).T


def _colours(places: Floats) -> Floats:
    """When colours run out, a cluster takes the one whose nearest use is farthest away."""
    chosen = np.arange(len(places)) % len(_PALETTE)
    for label in range(len(_PALETTE), len(places)):
        nearest = np.full(len(_PALETTE), np.inf)
        np.minimum.at(nearest, chosen[:label], np.hypot(*(places[:label] - places[label]).T))
        chosen[label] = nearest.argmax()
    return _PALETTE[chosen]
