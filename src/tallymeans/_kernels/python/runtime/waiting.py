"""Waiting without sleeping, for the moments that are shorter than waking a thread."""

from tallymeans._kernels.arrays import Positions


def spin_wait(counter: Positions, seen: int, patience: int, grace: int) -> bool:
    """Whether another thread has moved the counter on from `seen`.

    A compiled kernel lets go of the GIL and gives it `patience` nanoseconds to do so. It then
    waits `grace` more, for that thread to let go in turn: to ask too soon is to be put to sleep.
    """
    return bool(counter[0] != seen)
