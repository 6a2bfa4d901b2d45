"""Saying what each cluster is."""

from typing import Any, NamedTuple

import numpy as np

from tallymeans._base.names import strongest
from tallymeans._base.printing import cell_text, table_frame, table_html, table_text
from tallymeans._data.tallies.moments import MomentTally
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array

_HEADING = "column", "mean", "overall", "deviations"
#: By dtype, the share of a value that a few roundings can make.
_ROUNDINGS = {char: 4 * float(np.finfo(char).eps) for char in "fd"}


class Trait(NamedTuple):
    """A column's mean in a cluster and in all rows, and their gap in standard deviations."""

    name: str
    mean: Any  # a number; or for a column of dates, ISO text
    overall: Any
    deviations: float


class Cluster(NamedTuple):
    label: int
    size: float
    share: float
    traits: list[Trait]


class Description(list[Cluster]):
    """The clusters in order. It prints as a table, or as lists of words for sparse rows."""

    is_words = False
    #: The weight of the all-zero rows, which under the cosine are in no cluster.
    n_empty = 0.0

    def __repr__(self) -> str:
        return "\n".join([*map(self._text_of, self), *empty_rows_note(self.n_empty)])

    def to_frame(self, *, backend: Any = "pandas") -> Any:
        """A row for each trait of each cluster, or one for none. `backend` can be "polars"."""
        none: Any = (None,) * len(_HEADING)
        lines = [(*cluster[:3], *trait) for cluster in self for trait in cluster.traits or [none]]
        return table_frame([("cluster", "size", "share", *_HEADING), *lines], backend)

    def _repr_html_(self) -> str:
        lines: list[tuple[Any, ...]] = [("cluster", "rows", "share", *_HEADING)]
        for cluster in self:
            title: tuple[Any, ...] = cluster.label, f"{cluster.size:,.10g}", f"{cluster.share:.0%}"
            for line in _lines_of(cluster) or [("",) * 4]:
                lines.append((*title, *line))
                title = ("",) * 3
        return table_html(lines, *empty_rows_note(self.n_empty))

    def _text_of(self, cluster: Cluster) -> str:
        title = f"Cluster {cluster.label}: {cluster.size:,.10g} rows ({cluster.share:.0%})"
        if not cluster.traits:
            return title
        if self.is_words:
            return f"{title}: {', '.join(cell_text(trait.name) for trait in cluster.traits)}"
        return f"{title}\n{table_text([_HEADING, *_lines_of(cluster)])}"


def _lines_of(cluster: Cluster) -> list[tuple[Any, ...]]:
    return [(*trait[:3], f"{trait.deviations:+.1f}") for trait in cluster.traits]


def empty_rows_note(n_empty: float) -> list[str]:
    return [f"Left out: {n_empty:,.10g} empty rows, which have no direction."] * (n_empty > 0)


@np.errstate(all="ignore")
def describe_clusters(labelled: LabelledRows, names: Array, n: int, is_words: bool) -> Description:
    tally: Any = MomentTally.of(labelled)
    overall, variance = tally.column_moments()
    # 0.1 + 0.2 is not 0.3, but the difference sets no cluster apart.
    rounding = _ROUNDINGS.get(labelled.rows.dtype.char, 0) * np.abs(overall)
    spread = np.where(variance > 0, np.sqrt(variance), np.inf)
    description, total = Description(), float(tally.class_weights.sum())
    description.is_words = is_words
    for label, size in enumerate(tally.class_weights.tolist()):
        diffs = (tally.anchor[label] - overall) + tally.offset[label]
        diffs[(tally.weight[label] == 0) | (np.abs(diffs) <= rounding)] = 0
        deviations = diffs / spread
        # A word marks a cluster by being there, and a rare one should not outrank a telling one.
        chosen = strongest(diffs if is_words else np.abs(deviations), n)
        means = tally.anchor[label, chosen] + tally.offset[label, chosen]
        figures = np.array([means, overall[chosen], deviations[chosen]]).tolist()
        share = size / total if total else 0.0
        description.append(
            Cluster(label, size, share, list(map(Trait, names[chosen], *figures, strict=True)))
        )
    return description
