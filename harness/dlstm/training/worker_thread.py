"""A worker on a thread of its own, so that it goes on training while its driver reads a report and answers."""

import threading
import time
from collections.abc import Callable, Mapping
from queue import SimpleQueue
from typing import TypeAlias

from dlstm.spec.records import Epoch, TrialResult, TrialSpec, WorkerReport
from dlstm.tasks.base import Task
from dlstm.tasks.data import Data
from dlstm.training.worker import Worker

_REPORT_SECONDS = 0.5

_Orders: TypeAlias = tuple[Mapping[str, tuple[Task, Data]], list[TrialSpec], list[int], list[int]]


class WorkerThread:
    def __init__(self, new_worker: Callable[[], Worker]) -> None:
        """Returns once the worker is ready."""
        self._orders: SimpleQueue[_Orders] = SimpleQueue()
        self._lock, self._due = threading.Lock(), threading.Event()
        self._report, self._error = WorkerReport([], []), list[BaseException]()
        self._delivered: list[int] = []  # trials whose epoch was in the last report
        threading.Thread(target=self._work, args=[new_worker], daemon=True).start()
        self._take_report()

    def exchange(
        self, problems: Mapping[str, tuple[Task, Data]], start: list[TrialSpec], stop: list[int]
    ) -> WorkerReport:
        """Pass on the answer to the last report, and wait for the next. If a trial hangs, so does this."""
        self._orders.put((problems, start, stop, self._delivered))
        return self._take_report()

    def _take_report(self) -> WorkerReport:
        self._due.wait()
        with self._lock:
            for error in self._error:
                raise RuntimeError(f"{type(error).__name__}: {error}") from error
            report, self._report = self._report, WorkerReport([], [])
            self._due.clear()
        self._delivered = [trial for trial, news in report.events if isinstance(news, Epoch)]
        return report

    def _work(self, new_worker: Callable[[], Worker]) -> None:
        try:
            worker = new_worker()  # here, because some of torch's settings belong to a thread
            self._due.set()
            asked_at = 0.0
            while True:
                orders: _Orders = {}, [], [], []
                if not (worker.has_work() and self._orders.empty()):
                    orders, asked_at = self._orders.get(), time.monotonic()
                events, notices = worker.advance(*orders, seconds=0)
                urgent = worker.awaits_verdict() or any(isinstance(news, TrialResult) for _, news in events)
                with self._lock:
                    self._report.events.extend(events)
                    self._report.notices.extend(notices)
                    if (events and urgent) or time.monotonic() > asked_at + _REPORT_SECONDS:
                        self._due.set()
        except BaseException as error:  # sys.exit in a user's task, too
            with self._lock:
                self._error.append(error)
                self._due.set()
