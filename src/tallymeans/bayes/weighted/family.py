"""The family of a whole table under given terms: its cells, and each of its texts."""

from collections.abc import Hashable
from dataclasses import dataclass

from tallymeans._data.table.reading import Table
from tallymeans._engine.lanes import LabelledRows
from tallymeans.bayes.mixed.product import ProductFamily
from tallymeans.bayes.mixed.tally import Part, TableTally, row_spans, tally_tiles
from tallymeans.bayes.weighted.cells import CellFamily, Cells
from tallymeans.bayes.weighted.words import UnitWords, WordFamily

_CELLS_AT_A_TIME = 2**21


@dataclass(frozen=True)
class WeightedFamily(ProductFamily):
    """Its one parameter is "terms"."""

    def blank_parts(self) -> dict[Hashable, Part]:
        terms = self.parameters["terms"]
        cells = [Part(CellFamily, Cells.blank(terms, self.kinds))] * bool(terms.weights)
        texts = [Part(WordFamily, UnitWords({n: self.kinds[n]})) for n in terms.word_weights]
        return dict(enumerate(cells + texts))

    def tally(self, labelled: LabelledRows[Table]) -> TableTally:
        blanks, width = self.blank_parts(), 16 + len(self.parameters["terms"].weights)
        spans = row_spans(labelled.rows.n_rows, max(256, _CELLS_AT_A_TIME // width))
        parts = tally_tiles(labelled, spans, list(blanks.values()))
        return TableTally.of_parts(labelled, dict(zip(blanks, parts, strict=True)))
