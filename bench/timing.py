"""How every benchmark takes a time."""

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
