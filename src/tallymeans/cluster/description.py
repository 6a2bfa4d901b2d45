"""Saying what each cluster is."""

from typing import Any, NamedTuple

import numpy as np

from tallymeans._base.moments import MomentTally
from tallymeans._base.names import strongest
from tallymeans._base.printing import cell_text, table_text
from tallymeans._engine.blocks import LabelledRows
from tallymeans._kernels.arguments import Array


class Trait(NamedTuple):
    """A column's mean in a cluster and in all rows, and their gap in standard deviations."""

    name: str
    mean: float
    overall: float
    deviations: float


class Cluster(NamedTuple):
    label: int
    size: float
    share: float
    traits: list[Trait]


class Description(list[Cluster]):
    """The clusters in order. It prints as a table, or as lists of words for sparse rows."""

    is_words = False

    def __repr__(self) -> str:
        return "\n".join(map(self._text_of, self))

    def _text_of(self, cluster: Cluster) -> str:
        title = f"Cluster {cluster.label}: {cluster.size:,.10g} rows ({cluster.share:.0%})"
        if not cluster.traits:
            return title
        if self.is_words:
            return f"{title}: {', '.join(cell_text(trait.name) for trait in cluster.traits)}"
        lines = [(*trait[:3], f"{trait.deviations:+.1f}") for trait in cluster.traits]
        return f"{title}\n{table_text([('column', 'mean', 'overall', 'deviations'), *lines])}"


@np.errstate(all="ignore")
def describe_clusters(labelled: LabelledRows, names: Array, n: int, is_words: bool) -> Description:
    tally: Any = MomentTally.of(labelled)
    overall, variance = tally.column_moments()
    gaps = tally.gaps_from(overall)
    deviations = np.where(variance > 0, gaps / np.sqrt(variance), 0)
    description = Description()
    description.is_words = is_words
    # A word marks a cluster by being there, and a rare one should not outrank a telling one.
    strengths = gaps if description.is_words else np.abs(deviations)
    for label, size in enumerate(tally.class_weights.tolist()):
        chosen = strongest(strengths[label], n)
        means = tally.anchor[label, chosen] + tally.offset[label, chosen]
        figures = np.array([means, overall[chosen], deviations[label, chosen]]).tolist()
        share = size / float(tally.class_weights.sum())
        description.append(Cluster(label, size, share, list(map(Trait, names[chosen], *figures))))
    return description
