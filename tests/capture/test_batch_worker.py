"""The thread behind capture's queues and the span processor."""

import threading

import pytest

from otel_toolcheck.capture.batch_worker import BatchWorker


def refuse(thread):
    raise RuntimeError("can't start new thread")


@pytest.mark.parametrize("threads_start", [True, False])
def test_a_flush_gets_the_result_of_the_work_and_never_waits_for_itself(monkeypatch, threads_start):
    if not threads_start:
        monkeypatch.setattr(threading.Thread, "start", refuse)
    caller, seen, results = threading.current_thread(), [], [False, True]

    def work(flushing):
        if flushing:
            seen.append((threading.current_thread() is not caller, worker.flush(30)))
        return flushing and results.pop()

    worker = BatchWorker("test", work, lambda: not results)
    assert [worker.flush(30), worker.flush(30)] == [True, False]
    assert seen == [(threads_start, False)] * 2


def test_a_flush_that_comes_as_the_thread_ends_is_answered():
    ending, resume = threading.Event(), threading.Event()

    def is_finished():
        ending.set()
        return resume.wait(30)

    worker = BatchWorker("test", lambda _: True, is_finished)
    assert worker.flush(30)
    assert ending.wait(30)
    worker.wake = resume.set  # a flush wakes the thread once it is queued
    assert worker.flush(30)
