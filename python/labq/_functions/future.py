from __future__ import annotations

import concurrent.futures
import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from .. import _routes as routes
from .._connection import Connection
from .._errors import RequestError
from .._job import Job
from .._progress import say
from .results import Outcome

CANCELS_AT_ONCE = 8

Result = TypeVar("Result")


class Future(concurrent.futures.Future[Result]):
    """A call, and the job that makes it."""

    def __init__(self, connection: Connection, job_id: int) -> None:
        super().__init__()
        self._connection = connection
        self._job_id = job_id
        self._has_job_ended = False
        # Taken once and never released, by whichever comes first: the call's start, or its cancel.
        self._decision = threading.Lock()

    @property
    def job_id(self) -> int:
        """`Client.result` takes this, in any process."""
        return self._job_id

    def job(self) -> Job:
        """The job as it is now. Its `cancel` also stops a call that is running."""
        return Job(self._connection, self._connection.call(routes.GET_JOB, id=self._job_id))

    def cancel(self) -> bool:
        """Cancels the job, unless the function has started."""
        cancel_all([self])
        return self.cancelled()

    def __repr__(self) -> str:
        return f"<labq.Future of job {self._job_id}: {self._state.lower().removesuffix('_and_notified')}>"

    def _mark_cancelled(self) -> bool:
        """Returns whether this is what cancelled it."""
        if not self._decision.acquire(blocking=False):
            return False
        super().cancel()
        # Only this wakes `wait` and `as_completed`.
        self.set_running_or_notify_cancel()
        return True

    def _mark_running(self) -> None:
        if self._decision.acquire(blocking=False):
            self.set_running_or_notify_cancel()

    def _finish(self, outcome: Outcome) -> None:
        """Call `_mark_running` first. It leaves a future that is not running as it is."""
        if not self.running():
            return
        if outcome.error is None:
            self.set_result(outcome.value)
        else:
            self.set_exception(outcome.error)

    def _cancel_job(self) -> None:
        try:
            self._connection.call(routes.CANCEL_JOB, id=self._job_id)
        except RequestError as error:
            if error.code != "conflict":
                say(f"job {self._job_id} could not be cancelled, and may still run: {error}")


def cancel_all(futures: Iterable[Future[Any]]) -> None:
    cancelled = [future for future in futures if future._mark_cancelled()]
    if len(cancelled) > 1:
        try:
            with ThreadPoolExecutor(CANCELS_AT_ONCE) as pool:
                pool.map(Future._cancel_job, cancelled)
            return
        except RuntimeError:
            # No thread can start once the interpreter is exiting.
            pass
    for future in cancelled:
        future._cancel_job()
