"""The records that kernels take, in every backend.

Tables of scores are C-contiguous float64, shaped (n_columns, n_outputs), and labels are int32.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]
Floats: TypeAlias = NDArray[np.float64]
Labels: TypeAlias = NDArray[np.int32]
Positions: TypeAlias = NDArray[np.int64]

#: Rows whose seeding errors are summed together.
CHUNK_ROWS = 64
#: Seeding's trials this close are tied, and the first wins, whatever a backend's rounding.
TRIAL_TIE = 1e-12
#: Rows that a sketch keeps side by side.
SKETCH_ROWS = 32
#: Centres that the dense search scores side by side. Groups are whole panels.
PANEL_SIZE = 16
#: A CSR distance below this share of the centre's squared norm is summed cell by cell.
CANCELLATION_LIMIT = 2.0**-50
#: A CSR sum is worn if a row that leaves takes all but this share of it.
LEAST_REMAINDER = 2.0**-10
#: A CSR cluster's error is a difference of sums; this share of its squared norm may be rounding.
ERROR_ROUNDING = 1e-13
#: A cluster's sums are worn once this many times their size has been added and taken away.
MOST_TRAFFIC = 1e4


@dataclass(frozen=True)
class Columns:
    """Some rows of a frame whose columns are separate arrays, of any real dtypes."""

    arrays: tuple[Array, ...]
    rows: range
    dtype: np.dtype[Any]

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.rows), len(self.arrays)

    def __getitem__(self, chosen: slice | Array) -> Any:
        """As for an array: consecutive rows are a view, and listed ones a copy."""
        if isinstance(chosen, slice):
            return Columns(self.arrays, self.rows[chosen], self.dtype)
        return np.array([array[self.rows.start + chosen] for array in self.arrays], self.dtype).T

    def astype(self, dtype: Any) -> Array:
        return self[np.arange(len(self.rows))].astype(dtype)


class Dense(NamedTuple):
    """Rows of any strides, each to be multiplied by its factor if there are any."""

    values: Array | Columns
    factors: Floats | None = None


class Sparse(NamedTuple):
    """CSR rows. `indptr` may be a slice: it points into the whole matrix's cells."""

    values: Array
    indices: Array
    indptr: Array
    n_columns: int
    longest_row: int
    factors: Floats | None = None


Block: TypeAlias = Dense | Sparse


class Labelled(NamedTuple):
    """A block's labels and weights. A tally takes only the rows whose label it owns."""

    labels: Labels
    weights: Floats | None
    owned: range


class PresenceTables(NamedTuple):
    """A Bernoulli model. `all_absent` is the log-likelihood of an empty row."""

    log_present: Floats
    log_absent: Floats
    log_odds: Floats
    all_absent: Floats
    has_finite_odds: bool


class Screen(NamedTuple):
    """A linear model in float32, which is enough to tell most rows' best class.

    `weights` has a row for each class and then one of ones, which gives a row's total; it is padded
    with zeros to 4 rows and 16 columns. Apart from float32's sums, a score is within
    ``total * error_share + least_error`` of the float64 one, less an amount common to all classes.
    Cells count as 1 above the threshold and as 0 otherwise, if there is one.
    """

    weights: NDArray[np.float32]
    starts: Floats
    largest_weight: float
    error_share: float
    least_error: float
    threshold: float | None


class GaussianTables(NamedTuple):
    """A cell's log-density is ``log_peak - ((x - mean) * sharpness) ** 2``."""

    mean: Floats
    sharpness: Floats
    log_peak: Floats
    all_peaks: Floats


class Zeros(NamedTuple):
    """The log-likelihoods of the cells that a CSR row does not store.

    Mild ones are added for all columns at once and taken back for the stored cells. That would
    cancel away the digits of steep ones, which are zero in `mild` and added one by one.
    """

    mild: Floats
    mild_total: Floats
    steep_columns: Labels
    steep: Floats


class SearchPlan(NamedTuple):
    """How the dense search is laid out. It changes the time taken, never a label.

    `order` lists the centres so that each `group_size` of them share a lower bound. A `narrow`
    search has one group, in order, and may sharpen its bounds by each centre's neighbours. A wide
    one may filter in 16-bit codes from the start, and may keep the rows' codes once the fit has
    proved long. Bounds are kept for `n_bounded_rows`, in runs of `run_rows`.
    """

    order: Labels
    group_size: int
    n_groups: int
    run_rows: int
    n_bounded_rows: int
    narrow: bool = False
    uses_codes: bool = False
    keeps_codes: bool = False
    uses_neighbours: bool = False


class Sketch(NamedTuple):
    """Rows rounded to a byte a cell: a row less the origin is about its step times its codes.

    Rows come in tiles of 32. `codes` is (tiles, pairs of columns, 32, 2). `sizes` is
    (tiles, 3, 32): the step, the rounded row's squared norm, and a bound on the rounding's norm.
    """

    codes: NDArray[np.int8]
    sizes: Floats


class ClusterSums(NamedTuple):
    """Weighted sums of dense clusters, taken about an anchor so that no digits are lost.

    An anchor of NaN is replaced by the first row added. `offsets` sums x - anchor. The ledger's
    columns are the weight, the sum of |x - anchor|^2, and both again with removals counted as
    additions: the traffic, which bounds the rounding error.
    """

    anchors: Floats
    offsets: Floats
    ledger: Floats


class SparseCentres(NamedTuple):
    """Centres for CSR rows: a table, bits for each centre's columns, and squared norms.

    A column has its bit in `support` at least while the centre, or its kept sum, is not zero
    there. ``norms[0]`` is the rounded sum and ``norms[1]`` what the rounding lost. `coarse` is
    the table in bfloat16, for a filter: its rows are padded, and 16 spare ones follow.
    """

    table: Floats
    coarse: NDArray[np.uint16]
    support: NDArray[np.uint64]
    norms: Floats


class SparseSums(NamedTuple):
    """Each cluster's weighted sum of CSR rows, and the label under which each row is in them.

    The ledger's columns are the weight and the weighted squared norm of the rows held, and both
    again for the rows that have left since the cluster was last summed afresh.
    """

    sums: Floats
    labels: Labels
    ledger: Floats


class Members(NamedTuple):
    """Lists of weighted rows, end to end: cluster c's leavers are list 2c, its joiners the next."""

    rows: Positions
    starts: Positions
    weights: Floats | None = None


class CentreStyle(NamedTuple):
    """Whether centres are scaled to unit length, and whether they are rounded to float32."""

    unit: bool = False
    single: bool = False


class Character(IntEnum):
    """What a character is to the tokenizer. An invisible one is passed over, even in a word."""

    SPACE = 0
    LETTER = 1
    MARK = 2
    UNSPACED = 3
    SYMBOL = 4
    INVISIBLE = 5


class TextRules(NamedTuple):
    """`kinds` has a `Character` for every code point. A term has `shortest` to `longest` tokens."""

    kinds: NDArray[np.uint8]
    lowercase: bool
    symbols: bool
    shortest: int
    longest: int


class TermCounts(NamedTuple):
    """CSR rows: text i has the cells from ``starts[i]`` to ``starts[i + 1]``."""

    starts: Positions
    terms: Labels
    counts: NDArray[np.int64]
