"""What the Naive Bayes estimators of tables share: reading batches, and naming their evidence."""

from abc import abstractmethod
from collections.abc import Sequence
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
from tallymeans.bayes.mixed.backlog import TableBacklog
from tallymeans.bayes.mixed.product import ProductLikelihood
from tallymeans.bayes.mixed.tally import TableTally, decided


class TableNB(TableEstimator, NaiveBayes[TableTally]):
    columns: Any
    _product: ProductLikelihood

    @abstractmethod
    def _decide_kinds(self, labelled: LabelledRows[Table], n_rows: int = 0) -> Schema:
        """If the table is a sample, `n_rows` is how many rows it was drawn from."""

    def _read_more(self, X: Any) -> Table:
        return self._matching(X)

    def _learn(
        self, labelled: LabelledRows[Table], classes: Array, columns: dict[str, Any]
    ) -> None:
        self._check_model(len(classes), labelled.rows.n_columns)
        kinds = self._decide_kinds(labelled)
        warn_of_dropped(type(self).__name__, kinds, self.columns)
        table, kinds = parsed(labelled.rows, kinds, may_settle=True)
        warn_of_margins(table, kinds)
        self._learn_parsed(labelled.with_rows(table), classes, columns | {"columns_": kinds})
        self._warn_of_respellings(self._tally_so_far())

    def _learn_parsed(
        self, labelled: LabelledRows[Table], classes: Array, columns: dict[str, Any]
    ) -> None:
        super()._learn(labelled, classes, columns)

    def _learn_more(self, labelled: LabelledRows[Table], columns: dict[str, Any]) -> None:
        earlier = self._current_backlog() or TableBacklog.of(self._tally_so_far())
        table, kinds = parsed(labelled.rows, columns["columns_"], may_settle=True)
        columns = columns | {"classes_": self.classes_, "columns_": kinds}
        family = self._family(columns)
        with family.locating_bad_values(table):
            batch = family.tally(labelled.with_rows(table))
            backlog = earlier.adding(batch)
            if len(backlog.runs) == 1:
                tally, columns = self._settled(backlog.tally(), columns)
                self._publish_tally(tally, self.classes_, columns)
            else:
                backlog = backlog._replace(family=family, columns=columns)
                kinds = decided(kinds, backlog.sketches)
                self._publish_backlog(backlog, columns | {"columns_": kinds})
        self._warn_of_respellings(batch, earlier.runs)

    def _caught_up(self, backlog: TableBacklog) -> dict[str, Any]:
        tally = self._settled(backlog.tally(), backlog.columns)[0]
        return self._attributes(tally, backlog.family.estimate(tally))

    def _warn_of_respellings(self, tally: TableTally, earlier: Sequence[TableTally] = ()) -> None:
        for key, part in tally.parts.items():
            known = [run.parts[key].encoder for run in earlier if key in run.parts]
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
