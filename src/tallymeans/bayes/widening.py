"""The estimators for words, which learn a post or a new word at the cost of that alone."""

import copy
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.parameters import check_whole
from tallymeans._data.tallies.base import Tally
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.backlog import DETOUR_CELLS, Backlog, BacklogLikelihood, touches_few_columns
from tallymeans.bayes.discrete import DiscreteNB
from tallymeans.bayes.families.family import Family
from tallymeans.bayes.families.likelihood import Likelihood


class WideningNB[TallyType: Tally](DiscreteNB[TallyType]):
    """A model in which a column of zeros is as good as no column, so that more can be added."""

    feature_count_: Floats
    feature_log_prob_: Floats

    @abstractmethod
    def _whole_likelihood(self) -> Likelihood: ...

    def _likelihood(self) -> Likelihood:
        backlog = self._current_backlog()
        if backlog is None or not backlog.is_worth_keeping:
            return self._whole_likelihood()
        return BacklogLikelihood(backlog, self._whole_likelihood)

    def _open_backlog(self, columns: dict[str, Any]) -> Backlog:
        family, shape = self._family(columns), (len(self.classes_), self.n_features_in_)
        assert isinstance(family, Family)
        if not all(value is None or np.isscalar(value) for value in vars(family).values()):
            family = copy.deepcopy(family)  # the user may change an array of alphas
        if (backlog := self._current_backlog()) is not None:
            return replace(backlog, family=family, class_weights=self.class_count_.copy())
        if (found := np.shape(self.feature_count_)) != shape:
            raise ValueError(f"feature_count_ has shape {found}, not {shape}.")
        return Backlog.of(family, self._tally_so_far(), shape[1])

    def _learn_more(self, labelled: LabelledRows[Any], columns: dict[str, Any]) -> None:
        is_large = len(self.classes_) * self.n_features_in_ >= DETOUR_CELLS
        if not (is_large and touches_few_columns(labelled.rows)):
            return self._learn_onto(self._tally_so_far(), labelled, columns)
        with self._locating_bad_values(labelled.rows):
            self._publish_backlog(self._open_backlog(columns).adding(labelled), columns)

    @all_or_nothing
    def widen(self, n_features: int) -> Self:
        """Add columns at the end, in place, as if every row so far had been zero in them.

        Parameters
        ----------
        n_features : int
            The new number of columns, such as ``len(counter.vocabulary_)`` after a
            `WordCounter.partial_fit`.
        """
        check_is_fitted(self, "classes_")
        check_whole("n_features", n_features, self.n_features_in_)
        if n_features == self.n_features_in_:
            return self
        if hasattr(self, "feature_names_in_"):
            raise ValueError("A model with named columns cannot be widened: new ones have no name.")
        self._check_model(len(self.classes_), int(n_features))
        columns = self._kept_attributes() | {"n_features_in_": int(n_features)}
        with np.errstate(all="ignore"):
            backlog = replace(self._open_backlog(columns), n_columns=int(n_features))
            self._publish_backlog(backlog, columns)
        return self
