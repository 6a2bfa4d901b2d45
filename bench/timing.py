"""How every benchmark takes a time."""

import time


def best_time(call, seconds=1.0):
    """The least time of at least two calls, and the last result."""
    time.sleep(0.3)  # lets the last library's spinning threads park
    times = []
    while len(times) < 2 or sum(times) < seconds:
        started = time.perf_counter()
        result = call()
        times.append(time.perf_counter() - started)
    return min(times), result


def verdict(holds):
    return "ok" if holds else "MISSED"
