"""The estimators for words, which learn a post or a new word at the cost of that alone."""

import copy
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.estimator import all_or_nothing
from tallymeans._base.parameters import check_whole
from tallymeans._base.prepared import sealed
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.backlog import DETOUR_CELLS, Backlog, BacklogLikelihood, touches_few_columns
from tallymeans.bayes.discrete import DiscreteNB
from tallymeans.bayes.families.family import Family, TallyType
from tallymeans.bayes.families.likelihood import Likelihood


class Deferred:
    """An attribute that a model with a backlog makes only when it is read."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type) -> Any:
        state = {} if model is None else model._whole_state()
        if self._name not in state:
            raise AttributeError(f"{owner.__name__!r} object has no attribute {self._name!r}")
        return state[self._name]


class WideningNB(DiscreteNB[TallyType]):
    """A model in which a column of zeros is as good as no column, so that more can be added."""

    feature_count_: Floats
    feature_log_prob_: Floats
    #: Those that are `Deferred`. It has either them or a backlog.
    _tables: tuple[str, ...]

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        cls._optional_attributes = (*DiscreteNB._optional_attributes, "_backlog", *cls._tables)
        for name in cls._tables:
            if not any(name in vars(base) for base in cls.__mro__):
                setattr(cls, name, Deferred(name))

    def __sklearn_is_fitted__(self) -> bool:
        """By default it goes through the attributes, which another thread may be making."""
        return "classes_" in self.__dict__

    @abstractmethod
    def _whole_likelihood(self) -> Likelihood: ...

    def _likelihood(self) -> Likelihood:
        backlog = self._current_backlog()
        if backlog is None or not backlog.is_worth_keeping:
            return self._whole_likelihood()
        return BacklogLikelihood(backlog, self._whole_likelihood)

    def _current_backlog(self) -> Backlog | None:
        """None too if the user has replaced a table since."""
        state = self.__dict__
        backlog = state.get("_backlog")
        return None if backlog is None or any(name in state for name in self._tables) else backlog

    @np.errstate(all="ignore")
    def _whole_state(self) -> dict[str, Any]:
        # Meanwhile another thread may learn, and publish a state of its own.
        state = self.__dict__
        if (backlog := state.get("_backlog")) is not None:
            attributes = self._attributes(*backlog.whole())
            for name in self._tables:
                is_sealed = name in self._sealed_attributes
                state.setdefault(name, sealed(attributes[name]) if is_sealed else attributes[name])
            state.pop("_backlog", None)
        return state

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

    def _publish_backlog(self, backlog: Backlog, columns: dict[str, Any]) -> None:
        counts = {"class_count_": backlog.class_weights.copy(), "_backlog": backlog}
        self._publish(columns | counts | self._prior_attributes(backlog.class_weights))

    def _learn_more(self, labelled: LabelledRows[Any], columns: dict[str, Any]) -> None:
        k, d = len(self.classes_), self.n_features_in_
        if k * d >= DETOUR_CELLS and touches_few_columns(labelled.rows):
            self._check_model(k, d)
            with self._locating_bad_values(labelled.rows), np.errstate(all="ignore"):
                return self._publish_backlog(self._open_backlog(columns).adding(labelled), columns)
        super()._learn_more(labelled, columns)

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
