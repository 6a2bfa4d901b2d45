"""Waiting without sleeping, for the moments that are shorter than waking a thread."""

cimport numpy as cnp
from libc.stdint cimport int64_t
from posix.time cimport CLOCK_MONOTONIC, clock_gettime, timespec
from read.arrays cimport longs

cnp.import_array()

cdef extern from "<sched.h>" nogil:
    int sched_yield()

cdef extern from * nogil:
    int64_t load_atomically "__atomic_load_n"(const int64_t *value, int order)
    int RELAXED "__ATOMIC_RELAXED"


def spin_wait(counter, int64_t seen, int64_t patience, int64_t grace):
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
        deadline = nanoseconds() + grace * has_moved
        while nanoseconds() < deadline:
            pass
    return has_moved


cdef inline int64_t nanoseconds() noexcept nogil:
    cdef timespec now
    clock_gettime(CLOCK_MONOTONIC, &now)
    return <int64_t>now.tv_sec * 1_000_000_000 + now.tv_nsec
