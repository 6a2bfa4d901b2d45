"""How every benchmark takes a time, and shows it."""

import math
import time


def best_time(call, seconds=1.0, once_after=math.inf):
    """The least time of at least two calls, or of one that is that long, and the last result."""
    time.sleep(0.3)  # lets the last library's spinning threads park
    times = []
    while (len(times) < 2 and sum(times) < once_after) or sum(times) < seconds:
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def verdict(holds):
    return "ok" if holds else "MISSED"


def report(work, theirs, ours, limit, floor, note=""):
    ratio = theirs / ours
    print(
        f"{work:<42}{theirs * 1e3:>11.3f}{ours * 1e3:>10.3f}{limit * 1e3:>10.3f}"
        f"{ratio:>8.1f}x{floor:>6}x  {verdict(ratio >= floor):<7}{note}"
    )
    return ratio


def heading(title):
    columns = f"{'peer ms':>11}{'ours ms':>10}{'limit ms':>10}{'ratio':>9}{'floor':>7}"
    print(f"\n{title}\n{'':<42}{columns}")
