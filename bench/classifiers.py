"""WeightedNB's accuracy, speed and memory, beside gradient boosting and a linear SVM."""

import statistics
import warnings
from functools import partial

import numpy as np
import peers
from benchmarks import labelled, workloads
from timing import best_time, verdict

import tallymeans

_LEAST_TIMED_ROWS = 5000
_MEMORY = 256e6  # beyond a few tables the size of the model


def _measured(model, X, y, X_test, y_test):
    """Seconds to fit and to predict, the accuracy, and the log loss."""
    fit = best_time(partial(model.fit, X, y), 0.5, once_after=3)[0]
    predict, predicted = best_time(partial(model.predict, X_test), 0.2, once_after=3)
    has_loss = hasattr(model, "predict_proba")
    loss = labelled.log_loss(model, X_test, y_test) if has_loss else np.nan
    return fit, predict, np.mean(predicted == y_test), loss


def _table(title, names, load, peer_for):
    """Prints a line for each set. Returns (sets, peer and ours, figures), and the sets' sizes."""
    columns = "".join(f"{name:>18}" for name in ("fit ms", "predict ms", "right, %", "log loss"))
    print(f"\nWeightedNB {title}: the peer's figure, then ours")
    print(f"{'':<10}{columns}{'fit':>7}{'predict':>8}")
    warnings.filterwarnings("ignore", "Most values are new")  # as Titanic's tickets are
    found, sizes = [], []
    for name in names:
        data = load(name)
        theirs, ours = _measured(*peer_for(*data)), _measured(tallymeans.WeightedNB(), *data)
        found.append((theirs, ours))
        sizes.append(len(data[1]) + len(data[3]))
        scaled = np.array(found[-1]) * [1e3, 1e3, 100, 1]
        figures = "".join(
            f"{a:>10.{n}f}{b:>8.{n}f}" for a, b, n in zip(*scaled, (0, 1, 1, 3), strict=True)
        )
        print(f"{name:<10}{figures}{theirs[0] / ours[0]:>6.1f}x{theirs[1] / ours[1]:>7.1f}x")
    return np.array(found), np.array(sizes)


def _floor(what, value, floor, is_most=False):
    holds = value <= floor if is_most else value >= floor
    print(f"  {what}: {value:.4g}, floor {floor} {verdict(holds)}")


def tables():
    found, sizes = _table("against boosting", labelled.TABLES, labelled.table, peers.boosting)
    print(f"  The peer's means: {found[:, 0, 2].mean():.2%}, {found[:, 0, 3].mean():.3f}")
    if workloads.DATA:
        _floor("Mean accuracy", 100 * found[:, 1, 2].mean(), 90.3)
        _floor("Mean log loss", found[:, 1, 3].mean(), 0.215, is_most=True)
        _floor("Adult", 100 * found[labelled.TABLES.index("adult"), 1, 2], 87.0)
    ratios = (found[:, 0, :2] / found[:, 1, :2])[sizes >= _LEAST_TIMED_ROWS]
    for call, own, floor in zip(("fit", "predict"), ratios.T, (2, 3), strict=True):
        _floor(f"From 5,000 rows, the least ratio of {call}", own.min(), floor)
        _floor("  and the geometric mean", statistics.geometric_mean(own), 5)
    used = workloads.memory_growth(partial(tallymeans.WeightedNB().fit, *workloads.census()))
    _floor("MB on a million rows of Adult", used / 1e6, _MEMORY / 1e6, is_most=True)


def texts():
    found, _ = _table("against LinearSVC", labelled.TEXTS, labelled.texts, peers.linear_svm)
    print(f"  The peer's mean: {found[:, 0, 2].mean():.2%}")
    if workloads.DATA:
        _floor("Mean accuracy", 100 * found[:, 1, 2].mean(), 88.5)
    for call, ratios in zip(("fit", "predict"), (found[:, 0, :2] / found[:, 1, :2]).T, strict=True):
        _floor(f"The least ratio of {call}", ratios.min(), 3)
