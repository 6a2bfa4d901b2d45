"""What sets each cluster of a table apart: numbers in their own units, and categories by name."""

from collections.abc import Hashable

import numpy as np

from tallymeans._base.names import strongest
from tallymeans._data.table.encoders import Levels
from tallymeans._data.table.reading import Table
from tallymeans._engine.lanes import LabelledRows
from tallymeans._engine.rows import DenseRows
from tallymeans.cluster.description import Description, Trait, describe_clusters
from tallymeans.cluster.mixed.features import Features, shown_number


def describe_table(
    features: Features, labelled: LabelledRows[Table], name_of: dict[Hashable, str], n: int
) -> Description:
    numbers, table = features.numbers, labelled.rows
    # A column of zeros has no traits, but gives the clusters' sizes.
    rows = numbers.encode(table) if numbers.kinds else DenseRows(np.zeros((table.n_rows, 1)))
    names = numbers.feature_names(name_of)
    description = describe_clusters(labelled.with_rows(rows), names, n, False)
    dates = {name_of[name] for name, kind in numbers.kinds.items() if kind.is_dates}
    marks = _marks(features.levels, labelled, name_of, n)
    for cluster, own in zip(description, marks, strict=True):
        traits = sorted([*cluster.traits, *own], key=lambda trait: -abs(trait.deviations))[:n]
        cluster.traits[:] = [
            Trait(
                name, shown_number(mean, name in dates), shown_number(overall, name in dates), gap
            )
            for name, mean, overall, gap in traits
        ]
    return description


@np.errstate(all="ignore")
def _marks(
    levels: Levels, labelled: LabelledRows[Table], name_of: dict[Hashable, str], n: int
) -> list[list[Trait]]:
    """A category marks a cluster by being commoner there. Its mean is its share of the rows."""
    k, marks = labelled.n_labels, [list[Trait]() for _ in range(labelled.n_labels)]
    columns = zip(levels.kinds, levels.levels, levels.encode(labelled.rows).values.T, strict=True)
    for name, known, codes in columns:
        is_there = codes >= 0
        places = labelled.labels[is_there].astype(np.intp) * len(known) + codes[is_there].astype(
            int
        )
        weights = None if labelled.weights is None else labelled.weights[is_there]
        counts = np.bincount(places, weights, k * len(known)).reshape(k, len(known))
        shares, overall = (
            counts / counts.sum(axis=1, keepdims=True),
            counts.sum(axis=0) / counts.sum(),
        )
        deviations = (shares - overall) / np.sqrt(overall * (1 - overall))
        for own, share, deviation in zip(marks, shares, deviations, strict=True):
            own += [
                Trait(
                    f"{name_of[name]} = {known[j]}",
                    *map(float, (share[j], overall[j], deviation[j])),
                )
                for j in strongest(deviation.round(12), n)
            ]
    return marks
