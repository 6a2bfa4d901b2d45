"""What the Naive Bayes estimators of tables share: reading batches, and naming their evidence."""

from abc import abstractmethod
from typing import Any

import numpy as np

from tallymeans._base.names import Names
from tallymeans._base.tabular import TableEstimator
from tallymeans._data.table.encoders import warn_of_respellings
from tallymeans._data.table.margins import warn_of_margins
from tallymeans._data.table.parsing import parsed
from tallymeans._data.table.reading import Table
from tallymeans._data.table.schema import Schema, warn_of_dropped
from tallymeans._engine.lanes import LabelledRows
from tallymeans._kernels.arrays import Array
from tallymeans.bayes.base import NaiveBayes
from tallymeans.bayes.explanation import Factor
from tallymeans.bayes.mixed.product import ProductLikelihood
from tallymeans.bayes.mixed.tally import TableTally


class TableNB(TableEstimator, NaiveBayes[TableTally]):
    columns: Any
    _product: ProductLikelihood

    @abstractmethod
    def _decide_kinds(self, labelled: LabelledRows[Table], n_rows: int = 0) -> Schema:
        """If the table is a sample, `n_rows` is how many rows it was drawn from."""

    def _read_more(self, X: Any) -> Table:
        return self._matching(X)

    def _learn(
        self,
        labelled: LabelledRows[Table],
        classes: Array,
        columns: dict[str, Any],
        earlier: TableTally | None,
    ) -> None:
        if earlier is None:
            self._check_model(len(classes), labelled.rows.n_columns)
            columns = columns | {"columns_": self._decide_kinds(labelled)}
            warn_of_dropped(type(self).__name__, columns["columns_"], self.columns)
        table, kinds = parsed(labelled.rows, columns["columns_"], may_settle=True)
        if earlier is None:
            warn_of_margins(table, kinds)
        columns = columns | {"columns_": kinds}
        self._learn_parsed(labelled.with_rows(table), classes, columns, earlier)
        self._warn_of_respellings(earlier)

    def _learn_parsed(
        self,
        labelled: LabelledRows[Table],
        classes: Array,
        columns: dict[str, Any],
        earlier: TableTally | None,
    ) -> None:
        super()._learn(labelled, classes, columns, earlier)

    def _warn_of_respellings(self, earlier: TableTally | None = None) -> None:
        for key, part in self._tally_so_far().parts.items():
            known = earlier.parts[key].encoder if earlier and key in earlier.parts else None
            warn_of_respellings(part.encoder.respellings(known))

    def _likelihood(self) -> ProductLikelihood:
        return self._product

    def _names(self, given: Any) -> Names:
        return super()._names(self.columns_ if given is None and self._is_by_name else given)

    def _tally_names(self, tally: TableTally, names: Names) -> Array:
        name_of = dict(zip(self.columns_, names, strict=True))
        by_part = [part.encoder.slot_names(name_of) for part in tally.parts.values()]
        return np.concatenate([np.empty(0, object), *by_part])

    def _factors(self, rows: Any, names: Names) -> list[Factor]:
        name_of = dict(zip(self.columns_, names, strict=True))
        kept = rows.take(np.arange(rows.n_rows))
        return [
            Factor(
                encoder.encode(rows),
                likelihood,
                encoder.feature_names(name_of),
                encoder.sources(kept),
            )
            for encoder, likelihood in self._product.factors
        ]
