"""Small batches of a table that a large tally has not yet taken in.

Each batch is tallied over its own words and categories alone, and kept as a run. As in
`bayes/backlog.py`, runs of like size merge. Sketches have a bounded size, and so never wait.
"""

from collections.abc import Hashable
from dataclasses import replace
from typing import Any, NamedTuple

from tallymeans._data.errors import TABLE_LIMIT
from tallymeans._data.tallies.base import add_up
from tallymeans._data.tallies.categories import CATEGORY_LIMIT
from tallymeans._kernels.arrays import Floats
from tallymeans.bayes.backlog import DETOUR_CELLS, RUN_GROWTH
from tallymeans.bayes.mixed.sketch import Sketch
from tallymeans.bayes.mixed.tally import TableTally

_SLOT_CELLS = 16  # whose estimates cost as much as merging one word or category


class TableBacklog(NamedTuple):
    runs: list[TableTally]  # without sketches; the first is the largest
    sketches: dict[Hashable, Sketch]
    class_weights: Floats
    #: The family that will estimate them, and the attributes that it was made from.
    family: Any = None
    columns: Any = None

    @staticmethod
    def of(tally: TableTally) -> TableBacklog:
        class_weights = tally.class_weights.copy()
        run = TableTally(class_weights, tally.unsketched())
        return TableBacklog([run], tally.sketches, class_weights)

    def adding(self, batch: TableTally) -> TableBacklog:
        """It is left with one run if nothing should wait."""
        runs = [*self.runs, replace(batch, sketches={})]
        sketches = {name: each + batch.sketches[name] for name, each in self.sketches.items()}
        n_cells, k = sum(run.nbytes for run in runs) // 8, len(self.class_weights)
        # An error must come from this call, and not from a later reading of the tables.
        may_wait = (
            n_cells * (1 + _SLOT_CELLS / k) >= DETOUR_CELLS
            and n_cells <= min(TABLE_LIMIT, k * CATEGORY_LIMIT)
            and runs[0].nbytes >= RUN_GROWTH * batch.nbytes
            and batch.is_moderate
            and (len(runs) > 2 or replace(runs[0], sketches=self.sketches).is_moderate)
        )
        while len(runs) > 1 and not (may_wait and runs[-2].nbytes >= RUN_GROWTH * runs[-1].nbytes):
            runs[-2:] = [runs[-2] + runs[-1]]
        return TableBacklog(runs, sketches, self.class_weights + batch.class_weights)

    def tally(self) -> TableTally:
        first, *later = self.runs
        total = first + add_up(later) if later else first
        return TableTally(self.class_weights, total.parts, self.sketches)
