/* A turnstile in front of the GIL, through which every `with nogil` block ends.

   A thread that asks for the GIL while another has it is put to sleep, and waking it takes some 30
   microseconds: ten times as long as a thread holds the GIL between two kernels. So threads queue
   here instead, awake, and ask only when the last to pass has let go.

   The word holds the time at which the last thread passed, or 0 once it has let go. That thread may
   be busy for long, or may let go outside our kernels, so a time that is too old counts as 0. The
   turnstile guards nothing: at worst, a thread sleeps as it would have without it. */

#include <Python.h>
#include <stdint.h>
#include <time.h>

#define TURNSTILE_CAPSULE "tallymeans._kernels.native.cpu.turnstile"
#define TURNSTILE_NANOSECONDS 40000

static int64_t own_turnstile, *turnstile;

static inline int64_t nanoseconds(void) {
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (int64_t)now.tv_sec * 1000000000 + now.tv_nsec;
}

/* With the GIL. All modules share one word. */
static inline void set_turnstile(int64_t time) {
    if (!turnstile && !(turnstile = PyCapsule_Import(TURNSTILE_CAPSULE, 0))) {
        PyErr_Clear();
        turnstile = &own_turnstile;
    }
    __atomic_store_n(turnstile, time, __ATOMIC_RELAXED);
}

static inline PyThreadState *release_gil(void) {
    if (!turnstile) set_turnstile(0);
    PyThreadState *state = PyEval_SaveThread();
    __atomic_store_n(turnstile, 0, __ATOMIC_RELAXED);
    return state;
}

static inline void acquire_gil(PyThreadState *state) {
    int64_t last, now;
    do {
        last = __atomic_load_n(turnstile, __ATOMIC_RELAXED);
        now = nanoseconds();
    } while (
        (uint64_t)(now - last) < TURNSTILE_NANOSECONDS
        || !__sync_bool_compare_and_swap(turnstile, last, now)
    );
    PyEval_RestoreThread(state);
}

#define PyEval_SaveThread release_gil
#define PyEval_RestoreThread acquire_gil
