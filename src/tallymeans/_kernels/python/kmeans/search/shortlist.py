"""Each row's best few centres, by a scan in 8 or 16 bits."""

import numpy as np
from numpy.typing import NDArray

from tallymeans._kernels.arrays import Array, Floats, Labels, Singles
from tallymeans._kernels.shared.search import (
    LONG_LENGTH,
    SCAN_LANES,
    SHORT_LENGTH,
    SHORTLIST,
    Quantized,
    Route,
    ScanPanels,
)

_ONE = 2**16
_UNSCORED = 0x7F000000


def _for_scan(
    vectors: Quantized, places: Array, is_long: bool, most_cell: int
) -> tuple[Array, Singles]:
    """Their cells and sizes: as they are, or cut to SHORT_LENGTH and to cells of this size."""
    cells, sizes = vectors.cells[places], vectors.sizes[places]
    if is_long:
        return cells, sizes
    wide = cells.astype(np.int64)
    largest = np.maximum(1, abs(wide).max(axis=1))
    ratios = np.minimum(SHORT_LENGTH * _ONE // LONG_LENGTH, most_cell * _ONE // largest)
    while True:
        short = (wide * ratios[:, None] + _ONE // 2) // _ONE
        if ((sq_norms := (short**2).sum(axis=1)) < 2**15).all():
            break
        ratios -= (sq_norms >= 2**15) * (ratios // 8 + 1)
    units = sizes[:, 0].astype(np.float64) * _ONE / ratios
    return short.astype(np.int8), np.c_[units, units * units * sq_norms].astype(np.float32)


def pack(
    quantized: Quantized,
    masses: Floats,
    is_unpacked: NDArray[np.bool_],
    out: ScanPanels,
    slots: slice,
) -> None:
    """Write the flagged centres among these slots into the panels, and clear their flags."""
    due = out.centre_in[slots]
    due = due[(due >= 0) & is_unpacked[due]]
    cells, sizes = _for_scan(quantized, due, out.is_long, 63)
    panel, lane = np.divmod(out.slot_of[due], SCAN_LANES)
    out.cells[panel, :, lane] = cells.view(np.int32)[:, : out.cells.shape[1]]
    out.cell_sums[out.slot_of[due]] = 0 if out.is_long else cells.sum(axis=1)
    out.terms[panel, :, lane] = np.c_[2 * sizes[:, 0], sizes[:, 1], masses[due] / (masses[due] + 1)]
    is_unpacked[due] = False


def _scores(cells: Array, sizes: Singles, panels: ScanPanels) -> Labels:
    """(rows, panels, lanes), as bits whose last ones are the panel's number."""
    n_panels = len(panels.cells)
    centres = (
        panels.cells.transpose(0, 2, 1).copy().view(cells.dtype).reshape(n_panels * SCAN_LANES, -1)
    )
    # Exact, since float64 holds every such sum.
    dots = cells[:, : centres.shape[1]].astype(np.float64) @ centres.T.astype(np.float64)
    units, sq_norms, factors = panels.terms.transpose(1, 0, 2).reshape(3, -1)
    scores = factors * ((sizes[:, 1:] + sq_norms) - dots.astype(np.float32) * sizes[:, :1] * units)
    bits = abs(scores).view(np.int32).reshape(len(cells), n_panels, SCAN_LANES)
    return bits & -(2 ** (n_panels - 1).bit_length()) | np.arange(n_panels, dtype=np.int32)[:, None]


def scan(
    quantized: Quantized,
    packed: ScanPanels,
    route: Route | None,
    chosen: Labels,
    labels: Labels,
    shortlists: Labels,
) -> None:
    """List each chosen row's own centre, and then the best of the lanes' winners."""
    cells, sizes = _for_scan(quantized, chosen, packed.is_long, 127)
    scores = _scores(cells, sizes, packed)
    if route is not None:
        keys = _scores(cells, sizes, route.leaders).reshape(len(chosen), -1)
        is_near = keys <= np.sort(keys)[:, route.n_probes - 1, None]
        is_probed = is_near & (is_near.cumsum(axis=1) <= route.n_probes)
        scores[~is_probed[:, : len(packed.cells)]] = _UNSCORED
    winners = scores.min(axis=1)
    lanes = np.argsort(winners & -SCAN_LANES, kind="stable")[:, :SHORTLIST]
    panels = np.take_along_axis(scores.argmin(axis=1), lanes, axis=1)
    found = packed.centre_in[panels * SCAN_LANES + lanes]
    found[found == labels[chosen, None]] = -1
    found = np.take_along_axis(found, np.argsort(found < 0, kind="stable"), axis=1)
    shortlists[chosen] = np.c_[labels[chosen], found[:, :-1]]
