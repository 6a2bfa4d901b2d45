"""The estimator for tables as they were loaded."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any, Self

import numpy as np
from sklearn.utils import Tags
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.parameters import check_number
from tallymeans._base.tabular import column_attributes
from tallymeans._data.fields import Fields
from tallymeans._data.labels import encode_labels
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import ColumnKind, Schema, read_choices
from tallymeans._engine.lanes import LabelledRows
from tallymeans.bayes.discrete import DiscreteNB
from tallymeans.bayes.mixed.base import TableNB
from tallymeans.bayes.mixed.kinds import decide_kinds
from tallymeans.bayes.mixed.probabilities import (
    GivenLevels,
    Tables,
    given_levels,
    read_probabilities,
    tables_of,
)
from tallymeans.bayes.mixed.product import ProductFamily, ProductLikelihood
from tallymeans.bayes.mixed.registry import KINDS
from tallymeans.bayes.mixed.sketch import Sketch
from tallymeans.bayes.mixed.tally import TableTally, blank_parts


class MixedNB(TableNB, DiscreteNB[TableTally]):
    """Naive Bayes on a data frame or an array as it was loaded, with a likelihood for each column.

    Text, category and boolean columns are categorical. A column of numbers or dates is Gaussian
    or cut into bins, whichever predicts held-out labels better. Sentences are counted by their
    words. Near-unique strings and row counters are left out, with a warning.
    Missing cells and unseen values are skipped.

    Parameters
    ----------
    columns : dict, optional
        Kinds for some columns, by name, or by position in an array: "gaussian", "binned",
        "categorical", "bernoulli", "multinomial", "poisson", "text", "drop", a list of intervals
        such as ``["[0, 1)", "[1, inf)"]``, or an entry of another model's `columns_`. Or how
        its text is spelt: "decimal point", "decimal comma", "day first" or "month first", alone
        or after a kind, as a pair.
    alpha : "auto" or float, default=1.0
        Added to every count. "auto" picks it by leave-one-out.
    var_smoothing : "auto" or float, default="auto"
        As for `GaussianNB`.
    fit_prior, class_prior, calibrate
        As for `MultinomialNB`.

    Attributes
    ----------
    columns_ : dict
        For each column, its `kind`, `why` it has that, its `bins` and its `spelling`. The first
        batch fixes what each holds; bins that the model chose follow all the batches.
    classes_, class_count_, class_log_prior_, n_features_in_, feature_names_in_
        As for `MultinomialNB`.
    """

    force_alpha = True
    _private_attributes = ("_is_by_name", "_mixed", "_product")
    _tables = ("_mixed", "_product")
    _mixed: TableTally | None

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
        model._publish(public | private | column_attributes(list(tables), is_by_name=True))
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
        read_choices(self.columns, list(KINDS))
        super()._check_parameters(n_classes, n_columns)

    def _decide_kinds(self, labelled: LabelledRows[Table], n_rows: int = 0) -> Schema:
        """Bins, and whether to use them, are left to the columns' sketches."""
        choices = read_choices(self.columns, list(KINDS))
        kinds = decide_kinds(labelled, choices, n_rows)
        for name, kind in kinds.items():
            if kind.kind == "numeric":
                kinds[name] = kind._replace(kind="gaussian", learns="kind")
            elif name in choices and choices[name].kind == "binned":
                kinds[name] = kind._replace(learns="bins")
        return kinds

    def _settled(
        self, tally: TableTally, columns: dict[str, Any]
    ) -> tuple[TableTally, dict[str, Any]]:
        tally, kinds = tally.settled(columns["columns_"])
        return tally, columns | {"columns_": kinds}

    def _aligned(self, others: Sequence[Self]) -> list[Self]:
        """A column goes on learning only if it does in all, and takes a spelling that any knows."""
        parts = [copy.copy(part) for part in (self, *others)]
        for part in parts:
            part.columns_ = dict(part.columns_)
        for name in self.columns_:
            kinds = [part.columns_[name] for part in parts if name in part.columns_]
            spelling = max(kind.spelling for kind in kinds)
            shared: dict[str, Any] = {"is_percent": any(kind.is_percent for kind in kinds)}
            shared["learns"] = min(kind.learns for kind in kinds)
            if shared["learns"] == "bins":
                shared["kind"] = "binned"  # such a part has kept no moments
            for part in parts:
                if (kind := part.columns_.get(name)) is not None:
                    part.columns_[name] = kind._replace(
                        spelling=kind.spelling or spelling, **shared
                    )
        for part in parts:
            tally = part._tally_so_far()
            kept = {n: each for n, each in tally.sketches.items() if part.columns_[n].learns}
            part._mixed = replace(tally, sketches=kept)
        return parts

    def _family(self, fitted: Mapping[str, Any]) -> ProductFamily:
        parameters = {"alpha": self._alpha(fitted), "var_smoothing": self.var_smoothing}
        return ProductFamily(fitted["columns_"], parameters)

    def _tally_so_far(self) -> TableTally:
        if self._mixed is None:
            raise ValueError("A model from from_probabilities has no counts, which this needs.")
        return self._mixed

    def _attributes(self, tally: TableTally, likelihood: ProductLikelihood) -> dict[str, Any]:
        return {"_mixed": tally, "_product": likelihood}

    def _traits(self) -> dict[str, Any]:
        used = {name: kind for name, kind in self.columns_.items() if kind.kind != "drop"}
        parameters = {name: value for name, value in self.get_params().items() if name != "columns"}
        kinds = {f"column {name!r}": _fixed_part_of(kind) for name, kind in used.items()}
        return parameters | kinds | self._tuned_traits()

    def _has_counts(self, fields: Fields) -> bool:
        return "class_count_" in fields

    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        fields.table("class_log_prior_", (k,), "logarithms")
        kinds = self._check_kinds(fields, d)
        if any(kind.kind == "numeric" for kind in kinds.values()):
            fields.refuse("columns_", "of MixedNB's kinds")
        called_for = [list(part.encoder.kinds) for part in blank_parts(kinds).values()]
        if [part["columns"] for part in fields.raw("parts")] != called_for:
            fields.refuse("parts", "those that the columns' kinds call for")

    def _store_private(self) -> dict[str, Any]:
        if self._mixed is None:
            parts = [encoder.stored() for encoder, _ in self._product.factors]
        else:
            parts = self._family(vars(self)).store(self._mixed, self._product)
        sketches = self._mixed.sketches if self._mixed else {}
        learning = [sketches[name].stored() for name in self.columns_ if name in sketches]
        return {"by_name": self._is_by_name, "parts": parts, "sketches": learning}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        parts = [fields.within(part, "A part of MixedNB") for part in fields.raw("parts")]
        if hasattr(self, "class_count_") and not any("probabilities" in part for part in parts):
            tally, product = self._family(vars(self)).restore(parts, self.class_count_)
            names = [name for name, kind in self.columns_.items() if kind.learns]
            for name, stored in zip(names, fields.raw("sketches") if names else (), strict=True):
                sketch = fields.within(stored, f"The sketch of {name!r}")
                tally.sketches[name] = Sketch.restored(sketch, self.class_count_)
        else:
            (part,), tally = parts, None
            product = GivenLevels(self.columns_, classes=self.classes_).restored(part).likelihood()
        return {"_is_by_name": bool(fields.raw("by_name")), "_mixed": tally, "_product": product}

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags.poor_score = False
        return tags


def _fixed_part_of(kind: ColumnKind) -> str:
    """What must be the same in parts that are merged."""
    learning = "dates" if kind.is_dates else "numbers"
    return f"{learning if kind.learns else kind.describe()} {kind.spelling}".strip()
