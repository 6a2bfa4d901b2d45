"""The estimator for tables as they were loaded."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.parameters import check_number
from tallymeans._data.fields import Fields
from tallymeans._data.labels import encode_labels
from tallymeans._data.table.bins import Interval
from tallymeans._data.table.reading import Table, as_table, is_frame, matching_table
from tallymeans._data.table.schema import ColumnKind, Schema
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array
from tallymeans.bayes.discrete import DiscreteNB
from tallymeans.bayes.explanation import Factor
from tallymeans.bayes.mixed.kinds import decide_kinds, read_overrides, warn_of_dropped
from tallymeans.bayes.mixed.probabilities import (
    GivenLevels,
    Tables,
    given_levels,
    read_probabilities,
    tables_of,
)
from tallymeans.bayes.mixed.product import ProductFamily, ProductLikelihood
from tallymeans.bayes.mixed.tally import TableTally, blank_parts


class MixedNB(DiscreteNB[TableTally]):
    """Naive Bayes on a data frame or an array as it was loaded, with a likelihood for each column.

    Text, category and boolean columns are categorical. A column of numbers or dates is Gaussian
    or cut into bins, whichever predicts held-out labels better. Near-unique strings and row
    counters are left out, with a warning. Missing cells and unseen values are skipped.

    Parameters
    ----------
    columns : dict, optional
        Kinds for some columns, by name, or by position in an array: "gaussian", "binned",
        "categorical", "bernoulli", "multinomial", "poisson", "text", "drop", a list of intervals
        such as ``["[0, 1)", "[1, inf)"]``, or an entry of another model's `columns_`.
    alpha : "auto" or float, default=1.0
        Added to every count. "auto" picks it by leave-one-out.
    var_smoothing : "auto" or float, default="auto"
        As for `GaussianNB`.
    fit_prior, class_prior, calibrate
        As for `MultinomialNB`.

    Attributes
    ----------
    columns_ : dict
        For each column, its `kind`, `why` it has that, and its `bins`. The first batch fixes them.
    classes_, class_count_, class_log_prior_, n_features_in_, feature_names_in_
        As for `MultinomialNB`.
    """

    columns_: Schema
    force_alpha = True
    _private_attributes = ("_is_by_name", "_mixed", "_product")
    _is_by_name: bool
    _mixed: TableTally | None
    _product: ProductLikelihood

    def __init__(
        self,
        columns: Mapping[Any, Any] | None = None,
        *,
        alpha: float | str = 1.0,
        var_smoothing: float | str = "auto",
        fit_prior: bool = True,
        class_prior: Any = None,
        calibrate: bool = False,
    ) -> None:
        self.columns = columns
        self.alpha = alpha
        self.var_smoothing = var_smoothing
        self.fit_prior = fit_prior
        self.class_prior = class_prior
        self.calibrate = calibrate

    @classmethod
    def from_probabilities(cls, priors: Mapping[Any, float], tables: Mapping[Any, Any]) -> Self:
        """Build a model from known figures. It predicts, but has no counts to add rows to.

        Parameters
        ----------
        priors : dict
            ``priors[label]`` is the class's probability.
        tables : dict
            ``tables[column][label][value or interval]`` is that value's probability in the class.
            Tables may be incomplete, and are not renormalised. A value that no class lists is
            skipped; one that only some list, or that lies in no interval, is an error.
        """
        priors = read_probabilities("priors", priors)
        if not any(priors.values()):
            raise ValueError("priors must give some label a probability above 0.")
        classes = encode_labels(list(priors), "priors")[0]
        levels, model = given_levels(tables, classes), cls()
        with np.errstate(divide="ignore"):
            log_prior = np.log([priors[label] for label in classes.tolist()])
        public = {"classes_": classes, "class_log_prior_": log_prior, "columns_": levels.kinds}
        private = {"_product": levels.likelihood(), "_mixed": None}
        model._publish(public | private | _describe_columns(list(tables), is_by_name=True))
        return model

    def tables(self) -> Tables:
        """The categorical, binned and Bernoulli columns, in the form `from_probabilities` takes."""
        check_is_fitted(self, "classes_")
        found: Tables = {}
        for encoder, likelihood in self._product.factors:
            found |= tables_of(encoder, likelihood, self.classes_)
        return {name: found[name] for name in self.columns_ if name in found}

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        check_number("alpha", self.alpha, also=("auto",))
        check_number("var_smoothing", self.var_smoothing, also=("auto",))
        read_overrides(self.columns)
        super()._check_parameters(n_classes, n_columns)

    def _read_first(self, X: Any) -> tuple[Any, dict[str, Any]]:
        table = as_table(X, type(self).__name__)
        return table, _describe_columns(list(table.columns), is_frame(X))

    def _read(self, X: Any) -> Any:
        check_is_fitted(self, "classes_")
        needed = [name for name, kind in self.columns_.items() if kind.kind != "drop"]
        return matching_table(X, type(self).__name__, [*self.columns_], needed, self._is_by_name)

    def _kept_attributes(self) -> dict[str, Any]:
        own = {"columns_": self.columns_, "_is_by_name": self._is_by_name}
        return super()._kept_attributes() | own

    def _learn(
        self,
        labelled: LabelledRows[Table],
        classes: Array,
        columns: dict[str, Any],
        earlier: TableTally | None,
    ) -> None:
        if earlier is None:
            self._check_model(len(classes), labelled.rows.n_columns)
            kinds = decide_kinds(labelled, self.columns)
            warn_of_dropped(kinds, self.columns)
            columns = columns | {"columns_": kinds}
        super()._learn(labelled, classes, columns, earlier)

    def _family(self, fitted: Mapping[str, Any]) -> ProductFamily:
        parameters = {"alpha": self._alpha(fitted), "var_smoothing": self.var_smoothing}
        return ProductFamily(fitted["columns_"], parameters)

    def _tally_so_far(self) -> TableTally:
        if self._mixed is None:
            raise ValueError("A model from from_probabilities has no counts, which this needs.")
        return self._mixed

    def _attributes(self, tally: TableTally, likelihood: ProductLikelihood) -> dict[str, Any]:
        return self._prior_attributes(tally.class_weights) | {
            "_mixed": tally,
            "_product": likelihood,
        }

    def _likelihood(self) -> ProductLikelihood:
        return self._product

    def _names(self, given: Any) -> Array:
        return super()._names(self.columns_ if given is None and self._is_by_name else given)

    def _tally_names(self, tally: TableTally, names: Array) -> Array:
        name_of = dict(zip(self.columns_, names, strict=True))
        by_part = [part.encoder.slot_names(name_of) for part in tally.parts.values()]
        return np.concatenate([np.empty(0, object), *by_part])

    def _factors(self, rows: Any, names: Array) -> list[Factor]:
        name_of = dict(zip(self.columns_, names, strict=True))
        kept = rows.take(np.arange(rows.n_rows))
        return [
            Factor(
                encoder.encode(rows),
                likelihood,
                encoder.feature_names(name_of),
                None if encoder.is_solitary else [kept.columns[name] for name in encoder.kinds],
            )
            for encoder, likelihood in self._product.factors
        ]

    def _traits(self) -> dict[str, Any]:
        used = {name: kind for name, kind in self.columns_.items() if kind.kind != "drop"}
        parameters = {name: value for name, value in self.get_params().items() if name != "columns"}
        kinds = {f"column {name!r}": kind.describe() for name, kind in used.items()}
        return parameters | kinds | self._tuned_traits()

    def _has_counts(self, fields: Fields) -> bool:
        return "class_count_" in fields

    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        fields.table("class_log_prior_", (k,), "logarithms")
        kinds = fields.value(
            "columns_",
            f"the kinds of {d} columns",
            lambda kinds: len(kinds) == d and all(type(v) is ColumnKind for v in kinds.values()),
        )
        called_for = [list(part.encoder.kinds) for part in blank_parts(kinds).values()]
        if [part["columns"] for part in fields.raw("parts")] != called_for:
            fields.refuse("parts", "those that the columns' kinds call for")

    def _store_private(self) -> dict[str, Any]:
        if self._mixed is None:
            parts = [encoder.stored() for encoder, _ in self._product.factors]
        else:
            parts = self._family(vars(self)).store(self._mixed, self._product)
        return {"by_name": self._is_by_name, "parts": parts}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        parts = [fields.within(part, "A part of MixedNB") for part in fields.raw("parts")]
        if hasattr(self, "class_count_") and not any("probabilities" in part for part in parts):
            tally, product = self._family(vars(self)).restore(parts, self.class_count_)
        else:
            (part,), tally = parts, None
            product = GivenLevels(self.columns_, classes=self.classes_).restored(part).likelihood()
        return {"_is_by_name": bool(fields.raw("by_name")), "_mixed": tally, "_product": product}

    def __getstate__(self) -> dict[str, Any]:
        return _with_kinds(super().__getstate__(), _plain_kind)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(_with_kinds(state, _kind_from_plain))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse, tags.input_tags.string = False, True
        tags.classifier_tags.poor_score = False
        return tags


def _describe_columns(names: list[Hashable], is_by_name: bool) -> dict[str, Any]:
    attributes: dict[str, Any] = {"n_features_in_": len(names), "_is_by_name": is_by_name}
    if all(isinstance(name, str) for name in names):
        attributes["feature_names_in_"] = np.array(names, object)
    return attributes


def _with_kinds(state: dict[str, Any], change: Callable[[Any], Any]) -> dict[str, Any]:
    """A pickle's attributes, with a change made to each column's entry."""
    changed = {
        name: {column: change(entry) for column, entry in state[name].items()}
        for name in ("columns", "columns_")
        if type(state.get(name)) is dict
    }
    return state | changed


def _plain_kind(entry: Any) -> Any:
    if isinstance(entry, ColumnKind):
        return entry.plain()
    is_bins = isinstance(entry, list | tuple) and any(isinstance(v, Interval) for v in entry)
    return list(map(str, entry)) if is_bins else entry


def _kind_from_plain(entry: Any) -> Any:
    is_plain = isinstance(entry, dict) and list(entry) == ["column"]
    return ColumnKind.from_plain(entry) if is_plain else entry
