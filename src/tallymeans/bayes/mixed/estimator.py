"""The estimator for tables as they were loaded."""

import contextlib
from collections.abc import Hashable, Iterator, Mapping
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.labels import encode_labels
from tallymeans._base.parameters import check_number
from tallymeans._base.tables import as_table, is_frame, matching_table
from tallymeans._base.values import TOO_LARGE, InvalidValuesError
from tallymeans._engine.blocks import LabelledRows
from tallymeans._kernels.arguments import Array
from tallymeans.bayes.discrete import DiscreteNB
from tallymeans.bayes.explanation import Factor
from tallymeans.bayes.marks import Marks
from tallymeans.bayes.mixed.figures import Tables, given_part, read_figures, tables_of
from tallymeans.bayes.mixed.kinds import ColumnKind, decide_kinds, read_wishes, warn_of_dropped
from tallymeans.bayes.mixed.parts import Batch, TextPart
from tallymeans.bayes.mixed.product import MixedTally, Product


class MixedNB(DiscreteNB[MixedTally]):
    """Naive Bayes on a data frame or an array as it was loaded, with a likelihood for each column.

    Text, category and boolean columns are categorical. A column of numbers or dates is Gaussian
    or cut into bins, whichever predicts held-out labels better. Near-unique strings and row
    counters are left out, with a warning. Missing cells and unseen values are skipped.

    Parameters
    ----------
    columns : dict, optional
        Kinds for some columns, by name, or by position in an array: "gaussian", "binned",
        "categorical", "bernoulli", "multinomial", "text", "drop", a list of intervals such as
        ``["[0, 1)", "[1, inf)"]``, or an entry of another model's `columns_`.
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

    columns_: dict[Hashable, ColumnKind]
    force_alpha = True
    _rules = ()
    _is_by_name: bool
    _mixed: MixedTally | None
    _product: Product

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
        priors = read_figures("priors", priors)
        if not any(priors.values()):
            raise ValueError("priors must give some label a probability above 0.")
        classes = encode_labels(list(priors), "priors")[0]
        part, model = given_part(tables, classes), cls()
        with np.errstate(divide="ignore"):
            attributes = {
                "classes_": classes,
                "class_log_prior_": np.log([priors[label] for label in classes.tolist()]),
                "_product": Product([(part, part.likelihood(0, 0))]),
            }
        columns = _describe_columns(list(tables), is_by_name=True)
        model._publish(attributes | columns | {"columns_": part.kinds, "_mixed": None})
        return model

    def tables(self) -> Tables:
        """The categorical, binned and Bernoulli columns, in the form `from_probabilities` takes."""
        check_is_fitted(self, "classes_")
        found: Tables = {}
        for part, likelihood in self._product.factors:
            found |= tables_of(part, likelihood, self.classes_)
        return {name: found[name] for name in self.columns_ if name in found}

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        check_number("alpha", self.alpha, also=("auto",))
        check_number("var_smoothing", self.var_smoothing, also=("auto",))
        read_wishes(self.columns)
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
        labelled: LabelledRows,
        classes: Array,
        columns: dict[str, Any],
        earlier: MixedTally | None,
    ) -> None:
        table: Any = labelled.rows
        if earlier is None:
            self._check_model(len(classes), table.n_columns)
            kinds = decide_kinds(table, labelled.labels, labelled.weights, self.columns)
            warn_of_dropped(kinds, self.columns)
            columns = columns | {"columns_": kinds}
        batch = Batch(table, labelled.labels, len(classes), labelled.weights, columns["columns_"])
        super()._learn(batch, classes, columns, earlier)

    def _tally(self, labelled: Any) -> MixedTally:
        return MixedTally.of(labelled)

    def _tally_so_far(self) -> MixedTally:
        if self._mixed is None:
            raise ValueError("A model from from_probabilities has no counts, which this needs.")
        return self._mixed

    def _estimate(self, tally: MixedTally) -> dict[str, Any]:
        likelihoods = [
            (part, part.likelihood(self._alphas(1)[0], self.var_smoothing))
            for part in tally.parts.values()
        ]
        prior = self._estimate_prior(tally.class_weights)
        return prior | {"_mixed": tally, "_product": Product(likelihoods)}

    def _likelihood(self) -> Any:
        return self._product

    def _left_out(self, tally: MixedTally, alphas: Any) -> Any:
        return tally.left_out(alphas, self.var_smoothing)

    def _names(self, given: Any) -> Array:
        return super()._names(self.columns_ if given is None and self._is_by_name else given)

    def _factors(self, rows: Any, names: Array) -> list[Factor]:
        name_of = dict(zip(self.columns_, names, strict=True))
        kept = rows.take(np.arange(rows.n_rows))
        return [
            Factor(
                part.encode(rows),
                likelihood,
                part.feature_names(name_of),
                None if isinstance(part, TextPart) else [kept.columns[name] for name in part.kinds],
            )
            for part, likelihood in self._product.factors
        ]

    def _marks(self, names: Array) -> list[Marks]:
        name_of = dict(zip(self.columns_, names, strict=True))
        return [
            part.marks(part.feature_names(name_of), self._alphas(1)[0], self.var_smoothing)
            for part in self._tally_so_far().parts.values()
        ]

    @contextlib.contextmanager
    def _blaming(self, rows: Any) -> Iterator[None]:
        try:
            yield
        except InvalidValuesError:
            sizes = {
                name: np.nanmax(np.abs(column.numbers(False)))
                for name, column in rows.columns.items()
                if column.content() == "numbers"
            }
            name = max(sizes, key=sizes.__getitem__, default=None)
            where = "" if name is None else f" The largest are in column {name!r}."
            raise ValueError(TOO_LARGE + where) from None

    def _traits(self) -> dict[str, Any]:
        used = {name: kind for name, kind in self.columns_.items() if kind.kind != "drop"}
        parameters = {name: value for name, value in self.get_params().items() if name != "columns"}
        kinds = {f"column {name!r}": kind.describe() for name, kind in used.items()}
        return parameters | kinds | self._tuned_traits()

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
