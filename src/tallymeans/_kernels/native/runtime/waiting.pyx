"""Waiting without sleeping, for the moments that are shorter than waking a thread."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from read.arrays cimport longs

cnp.import_array()

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from "runtime/turnstile.h" nogil:
    int64_t nanoseconds()
    void set_turnstile(int64_t time)

cdef extern from * nogil:
    int64_t load_atomically "__atomic_load_n"(const int64_t *value, int order)
    int RELAXED "__ATOMIC_RELAXED"


def announce(counter):
    """Updates counter (1,) int64."""
    cdef int64_t *count = longs(counter, 1)
    set_turnstile(nanoseconds())
    count[0] += 1


def spin_wait(counter, int64_t seen, int64_t patience):
    """Reads counter (1,) int64."""
    cdef const int64_t *count = longs(counter, 1)
    cdef int64_t deadline = nanoseconds() + patience
    cdef bint has_moved
    with nogil:
        while True:
            has_moved = load_atomically(count, RELAXED) != seen
            if has_moved or nanoseconds() >= deadline:
                break
            sched_yield()
    if not has_moved:
        # This thread is about to sleep.
        set_turnstile(0)
    return has_moved
