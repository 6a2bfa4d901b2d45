"""What one of `WeightedNB`'s columns or pairs says, across its values."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes

from tallymeans._base.printing import cell_text
from tallymeans._data.errors import refuse
from tallymeans._data.labels import positions_in
from tallymeans.bayes.weighted.estimator import WeightedNB
from tallymeans.pipelines.steps import taken_apart
from tallymeans.plot.canvas import AGAINST, AS_TYPED, FOR, axes

_MOST_TICKS = 16
_MOST_BARS = 300


def term(model: Any, name: str, label: Any = None, *, ax: Axes | None = None) -> Axes:
    """Draw the evidence for a class against the others' mean: bars for a column, a map for a pair.

    `name` is one of the model's `weights_`. The class is by default the last.
    Of more than 300 values, the strongest are drawn.
    """
    model = taken_apart(model)[1]
    if not isinstance(model, WeightedNB):
        raise TypeError(f"term draws a WeightedNB, not a {type(model).__name__}.")
    (values, table), classes = model.term_evidence(name), model.classes_
    place = -1 if label is None else positions_in(classes, np.fromiter([label], object))[0]
    if label is not None and place < 0:
        refuse("label", label, f"one of {classes}")
    evidence = table[..., place] * len(classes) / max(1, len(classes) - 1)
    ax, caption = axes(ax, (7, 4.5)), f"evidence for {cell_text(classes[place])}"
    reach = np.abs(evidence).max() or 1
    if len(values) == 1:
        shown = np.sort(np.argsort(-np.abs(evidence), kind="stable")[:_MOST_BARS])
        ax.bar(
            range(len(shown)), evidence[shown], 1, color=np.where(evidence[shown] > 0, FOR, AGAINST)
        )
        ax.set_ylabel(caption, **AS_TYPED)
        values = [[values[0][j] for j in shown]]
    else:
        image = ax.imshow(evidence, "RdBu", vmin=-reach, vmax=reach, aspect="auto", origin="lower")
        ax.figure.colorbar(image, ax=ax).set_label(caption, **AS_TYPED)
        ax.set_yticks(*_ticks(values[0]), size=8, **AS_TYPED)
    ax.set_xticks(*_ticks(values[-1]), size=8, rotation=45, ha="right", **AS_TYPED)
    ax.set_title(cell_text(name), **AS_TYPED)
    return ax


def _ticks(values: list[str]) -> tuple[range, list[str]]:
    places = range(0, len(values), -(-len(values) // _MOST_TICKS))
    return places, [cell_text(values[place]) for place in places]
