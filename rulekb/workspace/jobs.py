"""Background jobs, whose results are delivered in the UI thread."""

from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import CancelledError
from functools import partial
from queue import SimpleQueue
from threading import Lock, Thread
from typing import TypeVar

from rulekb.errors import RulekbError
from rulekb.model.training import ProgressCallback, ignore_progress
from rulekb.workspace.events import Callback, Event, noop

T = TypeVar("T")


def format_error(error: Exception) -> str:
    """Return the message of `error`, prefixed with its type unless bad input caused it."""
    is_expected = isinstance(error, RulekbError | OSError)
    return str(error) if is_expected else f"{type(error).__name__}: {error}"


class Job:
    """The handle through which a background task detects cancellation and reaches the UI thread."""

    def __init__(self, enqueue: Callable[[Callback], None]) -> None:
        self._enqueue, self.is_cancelled = enqueue, False

    def raise_if_cancelled(self) -> None:
        if self.is_cancelled:
            raise CancelledError

    def call_in_ui_thread(self, callback: Callback) -> None:
        """Queue `callback`. It is skipped if the job is cancelled before it is delivered."""
        self._enqueue(lambda: self.is_cancelled or callback())

    def wrap_progress(self, on_progress: ProgressCallback = ignore_progress) -> ProgressCallback:
        """Return a callback that aborts a cancelled task, or else queues `on_progress`."""

        def report_progress(stage: str, fraction: float) -> None:
            self.raise_if_cancelled()
            self.call_in_ui_thread(partial(on_progress, stage, fraction))

        return report_progress


class JobRunner:
    """Runs tasks in threads. A new job cancels the previous job with the same description.

    A description is a verb phrase that completes "Could not ...". Jobs with the same description
    never run concurrently. A program without an event loop calls `wait_until_idle`.

    Attributes:
        wake_ui: Set by the front end. Any thread may call it, and it must schedule
            `deliver_results` in the UI thread.
        call_after_drawing: Optionally set by the front end, to postpone a callback until the
            screen is drawn. An image then appears before loading the engine occupies the CPU.
        failed: Emits the description and the exception of a job that failed.
    """

    def __init__(self) -> None:
        self.wake_ui: Callback = noop
        self.call_after_drawing: Callable[[Callback], object] = lambda callback: callback()
        self.failed = Event[str, Exception]()
        self._callbacks = SimpleQueue[Callback]()
        self._locks: dict[str, Lock] = defaultdict(Lock)
        self._latest_jobs: dict[str, Job] = {}
        self._running_jobs: set[Job] = set()

    @property
    def is_busy(self) -> bool:
        return bool(self._running_jobs)

    def start_job(
        self,
        description: str,
        task: Callable[[Job], T],
        on_success: Callable[[T], object],
        on_failure: Callback = noop,
    ) -> None:
        """Run `task` in a new thread, and then `on_success` or `on_failure` in the UI thread."""
        self.cancel_job(description)
        job, lock = Job(self._enqueue_callback), self._locks[description]
        self._latest_jobs[description] = job
        self._running_jobs.add(job)

        def run_task() -> None:
            try:
                with lock:
                    job.raise_if_cancelled()
                    job.call_in_ui_thread(partial(on_success, task(job)))
            except Exception as error:
                job.call_in_ui_thread(partial(self.failed.emit, description, error))
                job.call_in_ui_thread(on_failure)
            finally:
                self._enqueue_callback(partial(self._running_jobs.remove, job))

        Thread(target=run_task, name=description).start()

    def cancel_job(self, description: str) -> None:
        if job := self._latest_jobs.pop(description, None):
            job.is_cancelled = True

    def close(self) -> None:
        """Cancel all jobs. A save that has started writing still completes."""
        self.wake_ui = noop
        for job in self._running_jobs:
            job.is_cancelled = True

    def deliver_results(self) -> None:
        while not self._callbacks.empty():
            self._callbacks.get()()

    def wait_until_idle(self) -> None:
        """Deliver results until no job is running, including jobs that the callbacks start."""
        while self.is_busy:
            self._callbacks.get()()

    def _enqueue_callback(self, callback: Callback) -> None:
        self._callbacks.put(callback)
        self.wake_ui()
