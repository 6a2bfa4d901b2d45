"""The estimator for tables and texts whose terms are weighted."""

import copy
import zlib
from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from tallymeans._base.parameters import check_number, check_whole
from tallymeans._data.errors import as_floats, refuse, warn
from tallymeans._data.fields import Fields
from tallymeans._data.labels import positions_in
from tallymeans._data.table.reading import Table, Texts, as_texts
from tallymeans._data.table.schema import Choice, Schema, read_choices
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array, Floats
from tallymeans.bayes.families.categorical import CategoricalLikelihood
from tallymeans.bayes.learning import class_shares
from tallymeans.bayes.mixed.base import TableNB
from tallymeans.bayes.mixed.kinds import decide_kinds
from tallymeans.bayes.mixed.product import ProductLikelihood
from tallymeans.bayes.mixed.tally import TableTally
from tallymeans.bayes.weighted.cells import Cells
from tallymeans.bayes.weighted.family import WeightedFamily
from tallymeans.bayes.weighted.selection import choose_terms
from tallymeans.bayes.weighted.terms import Terms

KINDS = ("numeric", "categorical", "text")
_TEXTS = "text"  # the name of the one column that a nameless sequence of strings is


class WeightedNB(TableNB):
    """Naive Bayes with a weight on each column, and on the pairs of columns that add most.

    It takes a table as `MixedNB` does, or a sequence of strings. The weights minimise the log loss
    of leave-one-out scores, so correlated columns are not counted twice, and the probabilities
    need no calibration. A missing cell is evidence of its own, and an unseen value is skipped.

    Parameters
    ----------
    columns : dict, optional
        Kinds for some columns, by name, or by position in an array: "numeric", "categorical",
        "text" or "drop". Spellings are given as for `MixedNB`.
    max_pairs : int, default=32
        With 0, the log odds are a sum over single columns.
    class_weight : "balanced" or dict, optional
        Multiplies the weight of each class's rows. "balanced" goes by the first batch.
    terms : dict, optional
        Another model's `terms_`. The fit then only counts, under that model's columns, pairs,
        weights and `class_weight`, so the two can be merged.

    Attributes
    ----------
    weights_ : dict
        The weight of each column and pair by name, largest first. 1 is plain Naive Bayes.
    terms_ : dict
        All that the first batch chose, and that later ones keep.
    columns_ : dict
        For each column, its `kind`, `why` it has that, and its `spelling`.
    intercept_ : ndarray of shape (n_classes,)
        Added to `class_log_prior_`.
    classes_, class_count_, class_log_prior_, n_features_in_, feature_names_in_
        As for `MultinomialNB`.
    """

    calibrate = False
    _private_attributes = ("_is_by_name", "_terms", "_tally", "_product")
    _tables = ("_tally", "_product")
    _terms: Terms
    _tally: TableTally
    class_log_prior_: Floats
    intercept_: Floats

    def __init__(
        self,
        columns: Mapping[Any, Any] | None = None,
        *,
        max_pairs: int = 32,
        class_weight: Mapping[Any, float] | str | None = None,
        terms: Mapping[str, Any] | None = None,
    ) -> None:
        self.columns = columns
        self.max_pairs = max_pairs
        self.class_weight = class_weight
        self.terms = terms

    @property
    def terms_(self) -> dict[str, Any]:
        check_is_fitted(self, "classes_")
        return copy.deepcopy(self._terms.plain())

    @property
    def weights_(self) -> dict[str, float]:
        check_is_fitted(self, "classes_")
        name_of = dict(zip(self.columns_, self._names(None), strict=True))
        weights = {key: sum(own.values(), 0.0) for key, own in self._terms.weights.items()}
        for name, own in self._terms.word_weights.items():
            weights[name,] = float(own.sum(axis=0).mean())
        ranked = sorted(weights, key=weights.__getitem__, reverse=True)
        return {" & ".join(name_of[name] for name in key): weights[key] for key in ranked}

    def term_evidence(self, name: str) -> tuple[list[list[str]], Floats]:
        """The values of a column or pair that `weights_` names, and their evidence by class.

        There is a list of values for each column. The table has an axis for each, and one for the
        classes, along which its mean is 0.
        """
        check_is_fitted(self, "classes_")
        name_of = dict(zip(self.columns_, self._names(None), strict=True))
        for cells, likelihood in self._product.factors:
            if isinstance(cells, Cells) and name in (names := list(cells.feature_names(name_of))):
                assert isinstance(likelihood, CategoricalLikelihood)
                values = cells.cell_names(list(cells.axes)[j := names.index(name)])
                table = likelihood.log_prob[slice(*likelihood.starts[j : j + 2])]
                return values, table.reshape(*map(len, values), -1).copy()
        refuse("name", name, f"a column or pair of {list(self.weights_)[:40]}, other than a text")

    def _check_parameters(self, n_classes: int, n_columns: int) -> None:
        read_choices(self.columns, KINDS)
        check_whole("max_pairs", self.max_pairs, 0)
        if isinstance(self.class_weight, Mapping):
            for label, weight in self.class_weight.items():
                check_number(f"class_weight[{label!r}]", weight)
        elif not (self.class_weight is None or str(self.class_weight) == "balanced"):
            refuse(
                "class_weight",
                self.class_weight,
                "'balanced', a dict from label to weight, or None",
            )

    def _read_first(self, X: Any) -> tuple[Any, dict[str, Any]]:
        name = own if isinstance(own := getattr(X, "name", None), str) and own else _TEXTS
        if (table := as_texts(X, name)) is None:
            return super()._read_first(X)
        return table, {"n_features_in_": 1, "_is_by_name": True}

    def _matching(self, X: Any) -> Table:
        check_is_fitted(self, "columns_")
        (name, kind), *others = self.columns_.items()
        table = None if others or kind.kind != "text" else as_texts(X, name, is_sure=True)
        return super()._matching(X) if table is None else table

    def _decide_kinds(self, labelled: LabelledRows[Table], n_rows: int = 0) -> Schema:
        if self.terms is not None:
            kinds, names = Terms.from_plain(self.terms).kinds, list(labelled.rows.columns)
            if set(kinds) != set(names):
                raise ValueError(
                    f"terms are for the columns {list(kinds)[:30]}, but X has {names[:30]}."
                )
            return {name: kinds[name] for name in names}
        choices = read_choices(self.columns, KINDS)
        if isinstance(labelled.rows, Texts):
            choices.setdefault(next(iter(labelled.rows.columns)), Choice("text"))
        return decide_kinds(labelled, choices, n_rows)

    def _learn_parsed(
        self, labelled: LabelledRows[Table], classes: Array, columns: dict[str, Any]
    ) -> None:
        terms, tally = self._choose_terms(labelled, classes, columns["columns_"])
        columns = columns | {"_terms": terms}
        if tally is None:
            return super()._learn_parsed(labelled, classes, columns)
        with self._family(columns).locating_bad_values(labelled.rows), np.errstate(all="ignore"):
            self._publish_tally(tally, classes, columns)

    @np.errstate(all="ignore")
    def _choose_terms(
        self,
        labelled: LabelledRows[Table],
        classes: Array,
        kinds: Schema,
        stands_for: Any = 1.0,
    ) -> tuple[Terms, TableTally | None]:
        """If the rows are a sample, each of a class `stands_for` so many."""
        if self.terms is not None:
            return Terms.from_plain(copy.deepcopy(self.terms)), None
        sizes = np.bincount(labelled.labels, labelled.weights, len(classes)) * stands_for
        if not sizes.any():
            raise ValueError(
                "The first batch fixes the terms and their weights, so it needs some weight."
            )
        if not sizes.all():
            warn(
                f"The terms and their weights are fixed by these rows, which have none of the "
                f"classes {classes[sizes == 0][:10].tolist()}. Start with a shuffled batch."
            )
        factors = np.ones(len(classes))
        if isinstance(self.class_weight, Mapping):
            given = np.fromiter(self.class_weight, object)
            places = positions_in(classes, given)
            # A fold may lack a class; but if another has no weight too, a label is likely misspelt.
            if (places < 0).any() and np.count_nonzero(places >= 0) < len(classes):
                unknown = given[places < 0].tolist()
                raise ValueError(f"class_weight names {unknown}, but the classes are {classes}.")
            factors[places[places >= 0]] = np.array([*self.class_weight.values()])[places >= 0]
        elif self.class_weight is not None:
            np.divide(sizes.sum() / np.count_nonzero(sizes), sizes, factors, where=sizes > 0)
        terms, tally = choose_terms(
            labelled, kinds, classes, factors * stands_for, int(self.max_pairs)
        )
        return terms._replace(intercepts=terms.intercepts + np.log(factors)), tally

    def _family(self, fitted: Mapping[str, Any]) -> WeightedFamily:
        terms = fitted["_terms"]
        kinds = {name: fitted["columns_"][name] for name in terms.kinds}
        classes = fitted.get("classes_")
        return WeightedFamily(
            kinds, {"terms": terms if classes is None else terms.for_classes(classes)}
        )

    def _publish_tally(self, tally: TableTally, classes: Array, columns: dict[str, Any]) -> None:
        intercepts = columns["_terms"].for_classes(classes).intercepts
        super()._publish_tally(
            tally, classes, columns | {"classes_": classes, "intercept_": intercepts}
        )

    def _tally_so_far(self) -> TableTally:
        return self._tally

    def _attributes(self, tally: TableTally, likelihood: ProductLikelihood) -> dict[str, Any]:
        return {"_tally": tally, "_product": likelihood}

    def _prior_attributes(self, class_weights: Floats) -> dict[str, Any]:
        return {"class_log_prior_": np.log(class_shares(class_weights))}

    def _fixed_prior(self, n_classes: int) -> None:
        return None

    def _log_prior(self) -> Floats:
        return as_floats("class_log_prior_", self.class_log_prior_) + as_floats(
            "intercept_", self.intercept_
        )

    def _kept_attributes(self) -> dict[str, Any]:
        return super()._kept_attributes() | {"_terms": self._terms}

    def _traits(self) -> dict[str, Any]:
        terms = self._terms
        axes = [*terms.bins.values(), *terms.pair_axes.values()]
        chosen = terms.weights, [np.asarray(part).tolist() for axis in axes for part in axis]
        chosen += tuple(each.tolist() for each in (*terms.word_weights.values(), *terms[-3:]))
        digest = f"{zlib.crc32(ascii(chosen).encode()):08x}"
        kinds = {
            f"column {name!r}": (kind.describe(), kind.spelling)
            for name, kind in self.columns_.items()
        }
        return {"their terms: fit the others with WeightedNB(terms=first.terms_)": digest} | kinds

    def _check_tables(self, fields: Fields, k: int, d: int) -> None:
        fields.table("class_log_prior_", (k,), "logarithms")
        fields.table("intercept_", (k,), "logarithms")
        kinds, chosen = self._check_kinds(fields, d), Terms.from_plain(fields.raw("terms")).kinds
        if {n: kind.kind for n, kind in kinds.items()} != {
            n: kind.kind for n, kind in chosen.items()
        }:
            fields.refuse("columns_", "those of its terms")

    def _store_private(self) -> dict[str, Any]:
        parts = self._family(vars(self)).store(self._tally, self._product)
        return {"by_name": self._is_by_name, "terms": self._terms.plain(), "parts": parts}

    def _restore_private(self, fields: Fields) -> dict[str, Any]:
        terms = Terms.from_plain(fields.raw("terms"), fields.is_checked)
        family = self._family(vars(self) | {"_terms": terms})
        parts = [fields.within(part, "A part of WeightedNB") for part in fields.raw("parts")]
        if [p.raw("columns") for p in parts] != [
            list(p.encoder.kinds) for p in family.blank_parts().values()
        ]:
            fields.refuse("parts", "those that the terms call for")
        tally, product = family.restore(parts, self.class_count_)
        return {
            "_is_by_name": bool(fields.raw("by_name")),
            "_terms": terms,
            "_tally": tally,
            "_product": product,
        }
