"""The pool of threads, and its limits."""

import _thread
import threading

import numpy as np
import pytest
from support import run_python
from threadpoolctl import threadpool_limits

import tallymeans
from tallymeans._engine import config, threads
from tallymeans._engine.config import kernels
from tallymeans._engine.threads import run_all


def test_an_interrupt_calls_off_the_helpers():
    is_interrupted, done = threading.Event(), []

    def task(item):
        if threading.current_thread() is threading.main_thread():
            is_interrupted.set()
            raise KeyboardInterrupt
        is_interrupted.wait()
        threading.Event().wait(0.001)
        done.append(item)

    with pytest.raises(KeyboardInterrupt), tallymeans.config_context(n_threads=3):
        run_all(task, range(10_000))
    assert len(done) < 5000


def test_watching_ends_with_a_change_or_with_patience(backend):
    counter = np.array([3])
    assert kernels.waiting.spin_wait(counter, 2, 10**12)
    assert not kernels.waiting.spin_wait(counter, 3, 1000)


def test_a_watching_thread_lets_others_run(compiled):
    counter = np.array([3])
    threading.Timer(0.01, counter.fill, [4]).start()
    assert kernels.waiting.spin_wait(counter, 3, 60 * 10**9)


def test_the_earliest_error_is_the_one_raised():
    def task(item):
        if item >= 5:
            raise ValueError(f"item {item}.")

    with pytest.raises(ValueError, match=r"item 5\."), tallymeans.config_context(n_threads=4):
        run_all(task, range(100))


@pytest.mark.parametrize("user_api", [None, "openmp"])
def test_threadpoolctl_limits_are_obeyed(user_api):
    before = tallymeans.get_config()
    with threadpool_limits(1, user_api):
        assert tallymeans.get_config()["n_threads"] == 1
        assert set(run_all(lambda _: threading.get_ident(), range(999))) == {threading.get_ident()}
    assert tallymeans.get_config() == before


def test_a_containers_quota_is_obeyed():
    code = """if True:
        import joblib, tallymeans
        joblib.cpu_count = lambda: 1
        print(tallymeans.get_config()["n_threads"])
    """
    assert run_python(code).stdout.strip() == "1"


def test_helpers_keep_the_callers_limit(monkeypatch):
    caller, both_began = threading.current_thread(), threading.Barrier(2, timeout=60)

    class OpenMP:
        num_threads = property(lambda _: 3 if threading.current_thread() is caller else 64)

    def limit(_):
        both_began.wait()
        return config.thread_count()

    monkeypatch.setattr(config, "_limits", lambda: (64, [OpenMP()]))
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(64), raising=False)
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    assert run_all(limit, range(2)) == [3, 3]


@pytest.mark.parametrize("fault", ["refused", "launcher refused", "never reports back"])
def test_a_helper_that_cannot_start_stops_nothing(monkeypatch, fault):
    over = threading.Event()

    def start(*_):
        if fault == "never reports back":
            over.wait()
        raise RuntimeError("can't start new thread")

    monkeypatch.setattr(threads, "_MOST_WAITING_CALLS", 1)
    monkeypatch.setattr(threads, "_pool", pool := threads._Pool())
    owner, name = (
        (_thread, "start_new_thread") if "launcher" in fault else (threading.Thread, "start")
    )
    monkeypatch.setattr(owner, name, start)
    with tallymeans.config_context(n_threads=2):
        for _ in range(50):
            assert run_all(abs, range(9)) == list(range(9))
    over.set()
    assert len(pool._calls) <= 3


def test_idle_helpers_end_and_new_ones_come():
    for _ in range(2):
        both_began = threading.Barrier(2, timeout=60)
        with tallymeans.config_context(n_threads=2):
            run_all(lambda _, barrier=both_began: barrier.wait(), range(2))
        for thread in threading.enumerate():
            if thread.name == "tallymeans":
                thread.join(60)
                assert not thread.is_alive()


def test_a_helper_that_is_woken_in_vain_still_ends():
    code = """if True:
        import contextvars, sys, threading, time
        from tallymeans._engine import threads
        began, helper = threading.Event(), []
        def report():
            helper.append(threading.current_thread())
            began.set()
        threads._pool.call(report, 1, contextvars.copy_context())
        began.wait()
        time.sleep(0.05)
        # The helper is woken, but gets the GIL only when its call is gone and its time is up.
        sys.setswitchinterval(5)
        threads._MOST_WAITING_CALLS = 0
        threads.kernels.waiting.announce = lambda _: None
        threads._pool.call(report, 1, contextvars.copy_context())
        deadline = time.monotonic() + threads._IDLE_SECONDS
        while time.monotonic() < deadline:
            pass
        helper[0].join(10)
        print(helper[0].is_alive())
    """
    assert run_python(code).stdout.strip() == "False"


def test_a_helper_that_is_still_starting_joins_the_next_job(monkeypatch):
    monkeypatch.setattr(threads, "_pool", threads._Pool())
    both_began = threading.Barrier(2, timeout=60)
    with tallymeans.config_context(n_threads=2):
        run_all(abs, range(2))
        assert sorted(run_all(lambda _: both_began.wait(), range(2))) == [0, 1]


def test_a_task_cuts_up_its_own_work_only_for_spare_threads():
    with tallymeans.config_context(n_threads=4):
        counts = [run_all(lambda _: config.thread_count(), range(n))[0] for n in (3, 4)]
    assert counts == [4, 1]
