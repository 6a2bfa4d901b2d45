"""Waiting without sleeping, for the moments that are shorter than waking a thread."""

from tallymeans._kernels.arrays import Positions


def announce(counter: Positions) -> None:
    """Move the counter on. Compiled kernels that see it then wait for this thread's GIL awake."""
    counter[0] += 1


def spin_wait(counter: Positions, seen: int, patience: int) -> bool:
    """Whether another thread has moved the counter on from `seen`.

    A compiled kernel lets go of the GIL and gives it `patience` nanoseconds to do so.
    """
    return bool(counter[0] != seen)
