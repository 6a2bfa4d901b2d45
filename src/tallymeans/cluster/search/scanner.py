"""Centres packed for the scan, which gives rows their shortlists."""

import math

import numpy as np

from tallymeans._engine.blocks import even_spans, longest_run
from tallymeans._engine.config import kernels
from tallymeans._engine.threads import run_all
from tallymeans._kernels.arrays import Floats, Labels, aligned_zeros
from tallymeans._kernels.shared.blocks import Dense
from tallymeans._kernels.shared.search import (
    SCAN_LANES,
    Clusters,
    Members,
    Quantized,
    Route,
    ScanPanels,
)

#: Centres in a group, on average. Groups differ in size, and most should fit one panel.
GROUP_SIZE = 24
#: A row is judged again when its two best centres have travelled this many times its lead. Most of
#: a path leads neither toward a given row nor away from it.
_LEEWAY = 2
_SCANNED_BYTES = 2**19  # of rows at a time, which stay in the second-level cache
_VISITORS = 16  # of each panel
_EMPTY_SLOT = 2.0**120  # a squared norm that no row comes near


def judge_cost(n_columns: int) -> float:
    return 40 + n_columns / 5


def scan_cost(k: int, n_columns: int, is_long: bool, n_probes: int | None) -> float:
    """Nanoseconds for a row, through this many panels or through all, and then to be judged."""
    n_scanned = k if n_probes is None else SCAN_LANES * n_probes + 1.5 * k / GROUP_SIZE
    fixed = (80 if n_probes is None else 300) + n_columns / 4 + judge_cost(n_columns)
    return fixed + n_scanned * (n_columns * (1 + is_long) + 30) / 200


class Scanner:
    """With `n_probes`, the centres of each panel must be near one another."""

    def __init__(
        self,
        clusters: Clusters,
        n_columns: int,
        slot_of: Labels,
        is_long: bool,
        n_probes: int | None = None,
    ) -> None:
        self._clusters, self._n_columns = clusters, n_columns
        self.panels = _packed(clusters.centres, clusters.masses, n_columns, slot_of, is_long)
        self.route: Route | None = None
        if n_probes is not None:
            self.route = _route_to(self.panels, clusters.centres, n_columns, n_probes)

    @property
    def cost(self) -> float:
        n_probes = self.route.n_probes if self.route else None
        return scan_cost(len(self.panels.slot_of), self._n_columns, self.panels.is_long, n_probes)

    @property
    def least_rows(self) -> int:
        """With fewer at a time, a panel would be fetched for too few rows to repay it."""
        return _VISITORS * len(self.panels.cells) // self.route.n_probes if self.route else 1

    def pack(self, slots: slice) -> None:
        """Catch up with the centres that have moved."""
        centres, masses = self._clusters.centres, self._clusters.masses
        kernels.shortlist.pack(centres, masses, self._clusters.is_unpacked, self.panels, slots)


def judge(
    rows: Quantized, members: Members, clusters: Clusters, chosen: Labels, scanner: Scanner | None
) -> None:
    """Find the chosen rows' best clusters: on their shortlists, which a scanner first renews."""

    def task(span: slice) -> None:
        if scanner:
            kernels.shortlist.scan(
                rows,
                scanner.panels,
                scanner.route,
                chosen[span],
                members.labels,
                members.shortlists,
            )
        kernels.hartigan.judge(rows, members, clusters, chosen[span], _LEEWAY)

    width = rows.cells.shape[1]
    if scanner:
        most = min(longest_run(scanner.cost), _SCANNED_BYTES // (width + 128))
        spans = even_spans(len(chosen), scanner.cost, 8, max(most, scanner.least_rows))
    else:
        spans = even_spans(len(chosen), judge_cost(width))
    run_all(task, spans)


def _packed(
    centres: Quantized, masses: Floats, n_columns: int, slot_of: Labels, is_long: bool
) -> ScanPanels:
    n_panels = int(slot_of.max()) // SCAN_LANES + 1
    n_slots, n_steps = n_panels * SCAN_LANES, math.ceil(n_columns / (2 if is_long else 4))
    centre_in = np.full(n_slots, -1, np.int32)
    centre_in[slot_of] = np.arange(len(slot_of))
    cells = aligned_zeros(n_panels * n_steps, SCAN_LANES, np.int32).reshape(n_panels, n_steps, -1)
    terms = np.empty((n_panels, 3, SCAN_LANES), np.float32)
    terms[:] = [[0.0], [_EMPTY_SLOT], [1.0]]
    panels = ScanPanels(is_long, centre_in, slot_of, cells, np.zeros(n_slots, np.int32), terms)
    is_due = np.ones(len(slot_of), bool)
    run_all(
        lambda slots: kernels.shortlist.pack(centres, masses, is_due, panels, slots),
        even_spans(n_slots, 20 + n_columns / 2, SCAN_LANES),
    )
    return panels


def slots_by_group(groups: Labels) -> Labels:
    """Give each group panels of its own, filled evenly."""
    sizes = np.bincount(groups)
    n_panels = -(-sizes // SCAN_LANES)
    order = np.argsort(groups, kind="stable")
    group = groups[order]
    rank = np.arange(len(groups)) - (np.cumsum(sizes) - sizes)[group]
    panel = (np.cumsum(n_panels) - n_panels)[group] + rank % n_panels[group]
    # Panels that are not full would otherwise all crowd the first lanes.
    lane = (rank // n_panels[group] + 13 * panel) % SCAN_LANES
    slot_of = np.empty(len(groups), np.int32)
    slot_of[order] = panel * SCAN_LANES + lane
    return slot_of


def _route_to(panels: ScanPanels, centres: Quantized, n_columns: int, n_probes: int) -> Route:
    """Each panel's leader is the mean of its centres."""
    centre_in, width = panels.centre_in.reshape(-1, SCAN_LANES), centres.cells.shape[1]
    n_panels, is_filled = len(centre_in), centre_in >= 0
    shares = (
        centres.sizes[centre_in, 0] * is_filled / is_filled.sum(axis=1, keepdims=True, dtype="f4")
    )
    leaders, numbers = Quantized.blank(n_panels, width), np.arange(n_panels, dtype=np.int32)

    def task(span: slice) -> None:
        means = np.einsum("ps,psj->pj", shares[span], centres.cells[centre_in[span]].astype("f4"))
        kernels.clusters.quantize_rows(Dense(means), np.zeros(width), 1.0, numbers[span], leaders)

    run_all(task, even_spans(n_panels, SCAN_LANES * width / 2, most=2**12 // width + 1))
    # So heavy that no row would move them.
    masses = np.full(n_panels, 1e9)
    packed = _packed(leaders, masses, n_columns, numbers, panels.is_long)
    return Route(packed, min(n_panels, n_probes))
