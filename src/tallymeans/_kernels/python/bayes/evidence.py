"""Tables of evidence from counts, and each row's evidence when it is left out of them."""

from typing import Any

import numpy as np

from tallymeans._kernels.arrays import Array, Floats, Labels
from tallymeans._kernels.shared.blocks import cells
from tallymeans._kernels.shared.weighted import GONE, Observed, WordCounts, rivals_of, word_groups


def add_table(
    counts: Floats, decays: Floats, other_decays: Floats | None, weight: float, out: Floats
) -> None:
    classes, places = np.arange(len(counts))[:, None], np.arange(counts.shape[1])
    out += weight * _evidence(counts, decays, other_decays, classes, places, 0).T


def leave_out(
    observed: Observed,
    codes: Labels,
    decays: Floats,
    other_codes: Labels | None,
    other_decays: Floats | None,
    out: Array,
) -> None:
    k, size, n = len(out) + 1, len(decays), observed.n_scored
    if other_codes is not None and other_decays is not None:
        codes, size = codes * len(other_decays) + other_codes, size * len(other_decays)
    counts, labels = np.zeros((k, size)), observed.labels[:n]
    np.add.at(counts, (observed.labels, codes), observed.amounts)
    own = _evidence(counts, decays, other_decays, labels, codes[:n], observed.left_out[:n])
    out[:, :n] = _evidence(counts, decays, other_decays, rivals_of(labels, k), codes[:n], 0) - own


def _evidence(
    counts: Floats,
    decays: Floats,
    other_decays: Floats | None,
    classes: Array,
    places: Array,
    gone: Any,
) -> Floats:
    def less(amounts: Floats) -> Floats:
        return np.maximum(amounts - gone, 0)

    totals = counts.sum(axis=1)
    sizes = np.maximum(totals[classes] - gone, np.minimum(1, np.where(totals, totals, 1))[classes])
    if other_decays is None:
        typical = totals.sum() / max(1, int(np.count_nonzero(totals)))
        return np.log1p(less(_smoothed(counts, decays)[classes, places]) * 2 * typical / sizes)
    grid, (i, j) = (
        counts.reshape(len(counts), len(decays), -1),
        np.divmod(places, len(other_decays)),
    )
    observed = _smoothed(_smoothed(grid, other_decays).swapaxes(1, 2), decays)[classes, j, i]
    first = _smoothed(grid.sum(axis=2), decays)[classes, i]
    second = _smoothed(grid.sum(axis=1), other_decays)[classes, j]
    return np.log((less(observed) + 1) / (less(first) * less(second) / sizes + 1))


def _smoothed(counts: Floats, decays: Floats) -> Floats:
    """Along the last axis: a count reaches another cell through all the decays between them."""
    rising, falling = counts.copy(), np.zeros(counts.shape)
    for i in np.flatnonzero(decays[1:]) + 1:
        rising[..., i] += decays[i] * rising[..., i - 1]
    for i in np.flatnonzero(decays[1:])[::-1] + 1:
        falling[..., i - 1] = decays[i] * (counts[..., i] + falling[..., i])
    return rising + falling


def leave_out_words(
    block: Any, observed: Observed, words: WordCounts, span: slice, out: Array
) -> None:
    (n_smoothings, k), n_groups = words.alphas.shape, 2 * (len(words.bands) + 1)
    in_row, columns, values = cells(block)
    for place, row in enumerate(range(span.start, span.stop)):
        label, gone = observed.labels[row], observed.left_out[row]
        sums, sq_length = np.zeros((n_smoothings, n_groups, k)), 0.0
        own = slice(*in_row.searchsorted([place, place + 1]))
        for word, value in zip(columns[own], values[own], strict=True):
            if (frequency := words.frequency[word] - gone) > GONE * gone:
                entries, counts = slice(*words.starts[word : word + 2]), np.zeros(k)
                counts[words.classes[entries]] = words.counts[entries]
                counts[label] = max(counts[label] - gone * value, 0)
                group = word_groups(frequency, words.is_bigram[word], words.bands)
                sums[:, group] += value * np.log1p(counts / words.alphas)
                sq_length += value**2
        scaled = sums.reshape(-1, k) / (np.sqrt(sq_length) or 1)
        out[:, :, row] = np.delete(scaled, label, axis=1) - scaled[:, [label]]
