"""The K-means estimator for tables as they were loaded."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from functools import partial
from typing import Any, Self

import numpy as np
from sklearn.callback import with_callbacks
from sklearn.utils import check_random_state
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.names import feature_names
from tallymeans._base.parameters import check_flag, check_number, check_whole
from tallymeans._base.progress import Task
from tallymeans._base.tabular import TableEstimator
from tallymeans._data.errors import refuse
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.pairing import warn_of_other_order
from tallymeans._data.table.columns import Column, FactorizedColumn
from tallymeans._data.table.encoders import warn_of_respellings
from tallymeans._data.table.margins import warn_of_margins
from tallymeans._data.table.parsing import parsed
from tallymeans._data.table.reading import Table, map_columns
from tallymeans._data.table.schema import (
    Choice,
    ColumnKind,
    Schema,
    check_names,
    read_choices,
    warn_of_dropped,
)
from tallymeans._data.table.survey import SAMPLE_ROWS, Sampled, survey
from tallymeans._data.values import InvalidValuesError
from tallymeans._data.weights import read_weights
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans.cluster.assign.codebook import weighted_sum
from tallymeans.cluster.base import Clusterer
from tallymeans.cluster.description import Description
from tallymeans.cluster.lloyd import Lloyd
from tallymeans.cluster.method import Method, find_centres
from tallymeans.cluster.metric import Euclidean
from tallymeans.cluster.mixed import gaps
from tallymeans.cluster.mixed.features import Encoded, Features
from tallymeans.cluster.mixed.traits import describe_table
from tallymeans.cluster.samples import AMPLE_ROWS
from tallymeans.cluster.seeding.plusplus import check_size
from tallymeans.cluster.seeding.starts import count_starts
from tallymeans.cluster.trainer import train

KINDS = ("numeric", "categorical")
_FEW_CODES = 20
_ROUGH_TOL = 1e-3


class MixedKMeans(TableEstimator, Clusterer):
    """K-means on a data frame as it was loaded, with numbers, dates, categories and gaps.

    Numbers and dates are standardised, and a categorical column counts as much as one number. A
    missing cell, or a category not seen in the fit, adds nothing to any distance. Ids and free text
    are left out, with a warning.

    Parameters
    ----------
    n_clusters : int, default=8
    columns : dict, optional
        Kinds for some columns, by name, or by position in an array: "numeric", "categorical" or
        "drop". Spellings are given as for `MixedNB`.
    column_weights : dict, optional
        A column of weight 2 counts as two such columns would. The default is 1.
    n_init, max_iter, refine, random_state
        As for `KMeans`.

    Attributes
    ----------
    cluster_centers_ : object ndarray of shape (n_clusters, n_features)
        In the table's own terms: a mean, an ISO date, the commonest category, or None if dropped.
    columns_ : dict
        For each column, its `kind`, `why` it has that, and its `spelling`.
    labels_, inertia_, n_iter_, n_features_in_, feature_names_in_
        As for `KMeans`. The inertia is in standardised units.
    """

    _private_attributes = ("_is_by_name", "_features", "_centres")
    _features: Features
    _centres: Floats

    def __init__(
        self,
        n_clusters: int = 8,
        columns: Mapping[Any, Any] | None = None,
        *,
        column_weights: Mapping[Any, float] | None = None,
        n_init: int | str = "auto",
        max_iter: int = 300,
        refine: bool | str = "auto",
        random_state: Any = None,
    ) -> None:
        self.n_clusters = n_clusters
        self.columns = columns
        self.column_weights = column_weights
        self.n_init = n_init
        self.max_iter = max_iter
        self.refine = refine
        self.random_state = random_state

    def _check_parameters(self) -> None:
        super()._check_parameters()
        check_flag("refine", self.refine, also=("auto",))
        read_choices(self.columns, KINDS)
        if not isinstance(self.column_weights, Mapping | None):
            refuse("column_weights", self.column_weights, "a dict from column to weight, or None")
        for name, weight in (self.column_weights or {}).items():
            check_number(f"column_weights[{name!r}]", weight)

    @all_or_nothing
    @with_callbacks
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None, **params: Any) -> Self:
        """Find the centres. The arguments are those of `KMeans.fit`, but X is a table."""
        self._check_parameters()
        table, attributes = self._read_first(X)
        table = Table(list(map(FactorizedColumn, table.columns.values())), table.n_rows)
        weights = read_weights(sample_weight, table.n_rows)
        warn_of_other_order(X=X, sample_weight=sample_weight)
        check_size(table.n_rows, 1, k := int(self.n_clusters))
        table, kinds = parsed(table, self._decide_kinds(table, weights), may_settle=True)
        warn_of_margins(table, kinds)
        features, encoded = Features.learn(table, kinds, weights, self.column_weights or {})
        warn_of_respellings(features.levels.respellings())
        check_size(table.n_rows, int(features.starts[-1]), k)
        attributes |= {"columns_": kinds, "_features": features}
        task = Task.of_fit(self, X, y, sample_weight, params, None).translated(
            lambda found: attributes | {"_centres": found["cluster_centers_"]}
        )
        lloyd, random = Lloyd(self.max_iter), check_random_state(self.random_state)
        method = Method(k, "auto", count_starts("auto", self.n_init, 1), lloyd, self.refine)
        if (has_gaps := encoded.is_missing.any()) and table.n_rows > 2 * AMPLE_ROWS * k:
            # A descent on all the rows follows anyway.
            method.max_samples, method.lloyd = AMPLE_ROWS * k, Lloyd(self.max_iter, _ROUGH_TOL)
        with _measuring(features, encoded):
            best = find_centres(Euclidean().points(encoded.rows, weights), method, random, task)
            n_iter = best.descent.n_iter
            if has_gaps:
                assigner_at = partial(gaps.GappyAssigner, features, encoded, weights)
                best = train(assigner_at, [best.centres], lloyd, task=task)
        self._warn_of_spare_centres(best.assignment.n_filled)
        attributes |= {"labels_": best.assignment.labels, "inertia_": best.error, "n_iter_": n_iter}
        self._publish(attributes | {"_centres": np.ascontiguousarray(best.centres)})
        task.end(dict)
        return self

    def _decide_kinds(self, table: Table, weights: Floats | None) -> Schema:
        choices, names = read_choices(self.columns, KINDS), list(table.columns)
        check_names("columns", choices, names)
        check_names("column_weights", self.column_weights or {}, names)
        counted: Any = slice(None) if weights is None else np.flatnonzero(weights)
        rows, n_rows = counted, len(positions := np.arange(table.n_rows)[counted])
        if n_rows > SAMPLE_ROWS:
            rows = positions[np.random.default_rng(0).random(n_rows) < SAMPLE_ROWS / n_rows]

        def decide(name: Hashable) -> ColumnKind:
            choice, sampled = choices.get(name, Choice()), Sampled(rows, counted, n_rows)
            kind = survey(table.columns[name], choice, sampled, _are_codes)
            return ColumnKind("drop", "free text") if kind.kind == "text" else kind

        kinds = dict(zip(names, map_columns(decide, names, n_rows), strict=True))
        if all(kind.kind == "drop" for kind in kinds.values()):
            raise ValueError(f"X has no column to cluster by. All are left out: {kinds!r:.300}.")
        warn_of_dropped(type(self).__name__, kinds, self.columns)
        return kinds

    @property
    def cluster_centers_(self) -> Array:
        check_is_fitted(self, "columns_")
        shown = self._features.shown(self._centres)
        centres = np.empty((len(self._centres), self.n_features_in_), object)
        for number, name in enumerate(self.columns_):
            centres[:, number] = shown.get(name)
        return centres

    @property
    def _n_features_out(self) -> int:
        return len(self._centres)

    def _encoded(self, X: Any) -> Encoded:
        table = self._read(X)
        with np.errstate(all="ignore"):
            return self._features.encode(table)

    def _nearest(self, encoded: Encoded) -> tuple[Labels, Floats]:
        with _measuring(self._features, encoded):
            return gaps.nearest(self._features, encoded, self._centres)

    def predict(self, X: Any) -> Labels:
        """The nearest centre of each row, by the cells that it has."""
        return self._nearest(self._encoded(X))[0]

    def transform(self, X: Any) -> Floats:
        """The distance from each row to each centre, in standardised units."""
        encoded = self._encoded(X)
        out = np.empty((len(encoded.is_missing), len(self._centres)))

        def write(sq_distances: Floats, span: slice) -> None:
            np.sqrt(sq_distances, out=out[span])

        with _measuring(self._features, encoded):
            gaps.each_block(self._features, encoded, self._centres, write)
        return out

    def score(self, X: Any, y: Any = None, sample_weight: Any = None) -> float:
        """Minus the inertia of these rows, so that more is better."""
        sq_distances = self._nearest(encoded := self._encoded(X))[1]
        warn_of_other_order(X=X, sample_weight=sample_weight)
        with _measuring(self._features, encoded):
            return -weighted_sum(sq_distances, read_weights(sample_weight, len(sq_distances)))

    def describe(self, X: Any, n: int = 5, *, sample_weight: Any = None) -> Description:
        """Say how many of these rows each cluster has, and which `n` traits set it apart."""
        check_whole("n", n, 1)
        table = self._read(X)
        weights = read_weights(sample_weight, table.n_rows)
        warn_of_other_order(X=X, sample_weight=sample_weight)
        names = feature_names(self, self.columns_ if self._is_by_name else None)
        with np.errstate(all="ignore"):
            labels = self._nearest(self._features.encode(table))[0]
            labelled = LabelledRows(table, labels, len(self._centres), weights)
            name_of = dict(zip(self.columns_, names, strict=True))
            return describe_table(self._features, labelled, name_of, n)

    def _check_public(self, fields: Fields) -> None:
        kinds = self._check_kinds(fields, fields.columns())
        if not {kind.kind for kind in kinds.values()} - {"drop"} <= set(KINDS):
            fields.refuse("columns_", f"of the kinds {KINDS}")
        fields.positions("labels_", -1, len(fields.raw("centres")), "i")
        fields.number("inertia_", COUNTS)
        fields.whole("n_iter_")

    def _store_private(self) -> dict[str, Any]:
        return {"by_name": self._is_by_name, "centres": self._centres, **self._features.stored()}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        features = Features.restored(fields, self.columns_)
        centres = fields.table("centres", (-1, int(features.starts[-1])), "finite")
        return {
            "_is_by_name": bool(fields.raw("by_name")),
            "_features": features,
            "_centres": centres,
        }


def _are_codes(texts: Column, numbers: Column) -> bool:
    """With no labels to judge by: a few numerals, of which two have one value, as 3.1 and 3.10."""
    values, n_texts = numbers.numbers(False), len(set(texts.categories()[0]) - {None})
    return len(np.unique(values[~np.isnan(values)])) < n_texts <= _FEW_CODES


@contextlib.contextmanager
def _measuring(features: Features, encoded: Encoded) -> Iterator[None]:
    try:
        with np.errstate(all="ignore"):
            yield
    except InvalidValuesError:
        row, feature = divmod(int(abs(encoded.matrix).argmax()), encoded.matrix.shape[1])
        names = [*features.numbers.kinds, *features.levels.kinds]
        name = names[features.starts.searchsorted(feature, "right") - 1]
        raise ValueError(
            "A value of X, or a weight, is too large: squared distances overflow float64. The "
            f"farthest is at row {row}, column {name!r}."
        ) from None
