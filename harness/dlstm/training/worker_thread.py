"""A worker on a thread of its own, so that it goes on training while the driver reads a report and answers."""

import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

from dlstm.spec.records import Instructions, TrialResult, WorkerReport
from dlstm.training.worker import Worker

_REPORT_SECONDS = 0.5  # the longest wait for a report, as long as no slice hangs


class WorkerThread:
    """Runs a `Worker` in the background, and collects its events until they are due to be reported.

    The constructor returns once the worker is ready. It calls `new_worker` on the new thread, because some of torch's
    settings belong to a thread.
    """

    def __init__(self, new_worker: Callable[[], Worker]) -> None:
        self._inbox: SimpleQueue[Instructions] = SimpleQueue()
        self._report_is_due = threading.Event()
        self._lock = threading.Lock()  # guards the report and the error
        self._report = WorkerReport([], [])
        self._error: BaseException | None = None
        threading.Thread(target=self._run, args=[new_worker], daemon=True).start()
        self._take_report()

    def exchange(self, instructions: Instructions) -> WorkerReport:
        """Pass on the driver's answer to the last report, and return the next. If a trial hangs, so does this."""
        self._inbox.put(instructions)
        return self._take_report()

    def _take_report(self) -> WorkerReport:
        self._report_is_due.wait()
        with self._lock:
            if self._error is not None:
                raise RuntimeError(f"{type(self._error).__name__}: {self._error}") from self._error
            report = self._report
            self._report = WorkerReport([], [])
            self._report_is_due.clear()
        return report

    def _run(self, new_worker: Callable[[], Worker]) -> None:
        try:
            worker = new_worker()
            self._report_is_due.set()
            self._train(worker)
        except BaseException as error:  # a user's task may call sys.exit, too
            with self._lock:
                self._error = error
                self._report_is_due.set()

    def _train(self, worker: Worker) -> None:
        instructed_at = 0.0
        while True:
            if worker.has_work() and self._inbox.empty():
                instructions = Instructions()
            else:
                instructions = self._inbox.get()
                instructed_at = time.monotonic()
            events, notices = worker.advance(instructions, seconds=0)

            # The driver must hear at once of a free place, and of an epoch that needs its decision.
            has_result = any(isinstance(event.update, TrialResult) for event in events)
            is_urgent = has_result or (bool(events) and worker.awaits_decision())
            with self._lock:
                self._report.events.extend(events)
                self._report.notices.extend(notices)
                if is_urgent or time.monotonic() > instructed_at + _REPORT_SECONDS:
                    self._report_is_due.set()
