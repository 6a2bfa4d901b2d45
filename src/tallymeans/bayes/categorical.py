"""The estimator for columns of category codes."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils import Tags

from tallymeans._base.names import Names
from tallymeans._base.parameters import check_number
from tallymeans._base.views import side_by_side, views_of
from tallymeans._data.errors import ParameterError, refuse
from tallymeans._data.fields import COUNTS, Fields
from tallymeans._data.table.encoders import level_names
from tallymeans._data.tallies.categories import CATEGORY_LIMIT, CategoryTally, level_starts
from tallymeans._engine.steps import as_contiguous
from tallymeans._kernels.arrays import Array, Floats, Positions
from tallymeans.bayes.discrete import DiscreteNB
from tallymeans.bayes.families.categorical import CategoricalFamily, CategoricalLikelihood
from tallymeans.bayes.queueing import QueueingNB


class CategoricalNB(QueueingNB[CategoryTally], DiscreteNB[CategoryTally]):
    """Naive Bayes for columns of category codes 0, 1, 2 and so on.

    NaN is a missing cell, and so at prediction is a code beyond those seen. A cell that a sparse
    matrix does not store is code 0.

    Parameters
    ----------
    alpha : "auto" or float, default=1.0
        Added to every count. "auto" picks it by leave-one-out.
    min_categories : int or array-like of shape (n_features,), optional
        The least number of categories that a column has, whether or not they are seen.
    force_alpha, fit_prior, class_prior, calibrate
        As for `MultinomialNB`.

    Attributes
    ----------
    n_categories_ : ndarray of shape (n_features,)
    category_count_, feature_log_prob_ : list of ndarray of shape (n_classes, n_categories_[j])
        For each column, the weighted counts and log P(code | class).
    classes_, class_count_, class_log_prior_, n_features_in_, feature_names_in_
        As for `MultinomialNB`.
    """

    category_count_: list[Floats]
    feature_log_prob_: list[Floats]
    _tables = ("category_count_", "feature_log_prob_")

    def __init__(
        self,
        *,
        alpha: float | str = 1.0,
        force_alpha: bool = True,
        fit_prior: bool = True,
        class_prior: Any = None,
        min_categories: Any = None,
        calibrate: bool = False,
    ) -> None:
        self.alpha = alpha
        self.force_alpha = force_alpha
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.calibrate = calibrate
        self.min_categories = min_categories

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        check_number("alpha", self.alpha, also=("auto",))
        super()._check_parameters(n_classes, n_columns)
        if self.min_categories is not None:
            least = np.asarray(self.min_categories)
            if least.dtype.kind not in "iu":
                refuse("min_categories", self.min_categories, "of an integral type")
            if least.shape not in ((), (1,), (n_columns,)):
                raise ParameterError(
                    f"'min_categories' should have shape ({n_columns},), one for each feature, "
                    f"or be one number. It has shape {least.shape}."
                )
            if least.min() < (1 if least.ndim == 0 else 0):
                refuse("min_categories", self.min_categories, "at least 1")

    def _family(self, fitted: Mapping[str, Any]) -> CategoricalFamily:
        return CategoricalFamily(self._alpha(fitted), self.min_categories)

    def _tally_so_far(self) -> CategoryTally:
        counts, starts = self._joined("category_count_")
        return CategoryTally(self.class_count_, counts.copy(), starts)

    def _attributes(
        self, tally: CategoryTally, likelihood: CategoricalLikelihood
    ) -> dict[str, Any]:
        return {
            "n_categories_": np.diff(tally.starts),
            "category_count_": views_of(tally.counts, tally.starts),
            "feature_log_prob_": views_of(likelihood.log_prob.T, tally.starts),
        }

    def _tally_names(self, tally: CategoryTally, names: Names) -> Array:
        return level_names(names, map(range, np.diff(tally.starts)))

    def _likelihood(self) -> CategoricalLikelihood:
        log_prob, starts = self._joined("feature_log_prob_")
        return CategoricalLikelihood(as_contiguous(log_prob.T), starts)

    def _seal_loaded(self) -> None:
        if "feature_log_prob_" in self.__dict__:
            log_prob, starts = self._joined("feature_log_prob_")
            self.feature_log_prob_ = views_of(log_prob.T.copy().T, starts)

    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        fields.table("class_log_prior_", (k,), "logarithms")
        fields.positions("n_categories_", d, CATEGORY_LIMIT + 1, "l")
        starts = level_starts(fields.table("n_categories_", (d,), "finite and above 0", "l"), k)
        for name, rule in (("category_count_", COUNTS), ("feature_log_prob_", "logarithms")):
            # Format version 1 holds the tables joined.
            joined = np.hstack(tables) if isinstance(tables := fields.raw(name), list) else tables
            joined = fields.within({name: joined}, "CategoricalNB").table(
                name, (k, starts[-1]), rule
            )
            fields.taken[name] = np.split(joined, starts[1:-1], axis=1)

    def _joined(self, name: str) -> tuple[Floats, Positions]:
        """An attribute's tables side by side, and where each starts."""
        joined, starts = side_by_side(tables := getattr(self, name))
        if (len(joined), len(tables)) != (len(self.classes_), self.n_features_in_):
            raise ValueError(f"{name} must hold a table for each feature, with a row a class.")
        return joined, starts

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.categorical = True
        tags.input_tags.positive_only = True
        return tags
