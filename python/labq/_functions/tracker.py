"""Brings each future to its end. One thread follows the job set, and another fetches the results."""

from __future__ import annotations

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import replace
from typing import Any, NamedTuple

from .. import _routes as routes
from .._connection import Connection
from .._errors import LabqError
from .._job import Job
from .._progress import say
from .._watch import JobChange, JobSetWatch
from .future import Future
from .results import GATHERED_JOBS_MAX, Outcome, gather, read_gathered, read_outcome

THREAD_NAME = "labq.Executor"
DOWNLOADS_AT_ONCE = 4
#: A large map's result waits for others to share its request, for this part of the time that the map has taken.
LINGER_PER_SECOND_WAITED = 0.25
LINGER_SECONDS_MAX = 5
LINGER_JOBS_MIN = 16
EXPLAIN_AFTER_SECONDS = 5


class Batch:
    """The calls of one `submit` or `map`."""

    def __init__(self, deadline: float = math.inf) -> None:
        self.deadline = deadline
        self.began_at = time.monotonic()
        self.size = 0
        self.unsettled = 0

    def linger_until(self) -> float:
        now = time.monotonic()
        if self.size < LINGER_JOBS_MIN or not self.unsettled:
            return now
        return now + min(
            (now - self.began_at) * LINGER_PER_SECOND_WAITED, LINGER_SECONDS_MAX, (self.deadline - now) / 2
        )


class Settled(NamedTuple):
    future: Future[Any]
    has_succeeded: bool


class Tracker:
    """Its threads are daemons: a program that exits leaves its jobs running, and their results can be fetched later."""

    def __init__(self, connection: Connection, caller: str, queue: str, job_set: str) -> None:
        self._connection = connection
        # An outage only delays a result.
        self._patient = replace(connection, patience_seconds=math.inf)
        self._caller, self._queue, self._job_set = caller, queue, job_set
        self._changed = threading.Condition()
        self._watch: JobSetWatch | None = None
        self._is_fetching = False
        self._is_closed = False
        self._submitting = 0
        self._unfinished: dict[int, Future[Any]] = {}
        self._unsettled: dict[int, Batch] = {}
        # A job can change, and even end, before its submit has been answered.
        self._early: dict[int, JobChange] = {}
        self._settled: list[Settled] = []
        self._fetch_at = math.inf
        self._explain_at = math.inf
        self._downloads: list[Future[Any]] = []
        self._downloaders = 0

    @contextmanager
    def submitting(self) -> Iterator[None]:
        with self._changed:
            if self._is_closed:
                raise RuntimeError("cannot schedule new futures after shutdown")
            self._submitting += 1
        try:
            yield
        finally:
            with self._changed:
                self._submitting -= 1
                if not self._submitting:
                    self._early.clear()
                self._changed.notify_all()

    def track(self, job_ids: list[int], batch: Batch) -> list[Future[Any]]:
        """Call while `submitting`."""
        futures: list[Future[Any]] = [Future(self._connection, job_id) for job_id in job_ids]
        with self._changed:
            if not self._unfinished:
                self._explain_at = time.monotonic() + EXPLAIN_AFTER_SECONDS
            for future in futures:
                self._unfinished[future.job_id], self._unsettled[future.job_id] = future, batch
                future.add_done_callback(self._forget)
            batch.size += len(futures)
            batch.unsettled += len(futures)
            for change in [self._early.pop(job_id) for job_id in job_ids if job_id in self._early]:
                self._apply(change)
            if futures and not self._watch:
                self._watch = JobSetWatch(self._connection, self._queue, self._job_set)
                start_thread(self._follow, self._watch)
            if futures and not self._is_fetching:
                self._is_fetching = True
                start_thread(self._fetch_all)
        return futures

    def close(self) -> None:
        """Takes no more calls. The threads end once every future is done."""
        with self._changed:
            self._is_closed = True
            self._changed.notify_all()

    def unfinished(self) -> list[Future[Any]]:
        """With those of any submit that is under way."""
        with self._changed:
            self._changed.wait_for(lambda: not self._submitting)
            return list(self._unfinished.values())

    def join(self) -> None:
        """Waits for the futures and their callbacks. Call after `close`."""
        if threading.current_thread().name == THREAD_NAME:
            raise RuntimeError("a future's callback cannot wait for a shutdown; give wait=False")
        with self._changed:
            self._changed.wait_for(lambda: self._is_over() and not self._is_fetching and not self._downloaders)

    def _is_over(self) -> bool:
        return self._is_closed and not self._submitting and not self._unfinished

    def _forget(self, future: Any) -> None:
        with self._changed:
            del self._unfinished[future.job_id]
            self._settle(future.job_id)
            self._changed.notify_all()

    def _settle(self, job_id: int) -> None:
        if batch := self._unsettled.pop(job_id, None):
            batch.unsettled -= 1
            if self._settled:
                self._fetch_at = min(self._fetch_at, batch.linger_until())

    def _follow(self, watch: JobSetWatch) -> None:
        try:
            for change in watch:
                with self._changed:
                    self._apply(change)
        except Exception as error:
            with self._changed:
                self._watch = None
                abandoned = [self._unfinished[job_id] for job_id in self._unsettled]
                for future in abandoned:
                    self._settle(future.job_id)
            for future in abandoned:
                future._mark_running()
                future._finish(Outcome(error=error))

    def _apply(self, change: JobChange) -> None:
        """Runs no callback, so that none can hold up the watch."""
        if change.id not in self._unsettled:
            if self._submitting:
                self._early[change.id] = change
            return
        future = self._unfinished[change.id]
        if change.state not in ("queued", "starting", "cancelled"):
            self._explain_at = math.inf
            future._mark_running()
        if change.is_settled:
            future._has_job_ended = True
            self._settled.append(Settled(future, change.state == "succeeded"))
            self._settle(change.id)
            self._changed.notify_all()

    def _fetch_all(self) -> None:
        try:
            while (settled := self._take_settled()) is not None:
                if settled:
                    self._fetch(settled)
                else:
                    self._explain()
                # The results must not outlive their futures.
                del settled
        finally:
            with self._changed:
                if self._watch:
                    self._watch.close()
                self._is_fetching = False
                self._changed.notify_all()

    def _take_settled(self) -> list[Settled] | None:
        """Waits for results to fetch. An empty list means that nothing has started for a while, and None the end."""
        with self._changed:
            while not self._is_over():
                now = time.monotonic()
                if now >= self._fetch_at or len(self._settled) >= GATHERED_JOBS_MAX:
                    taken, self._settled = self._settled[:GATHERED_JOBS_MAX], self._settled[GATHERED_JOBS_MAX:]
                    if not self._settled:
                        self._fetch_at = math.inf
                    return taken
                if now >= self._explain_at:
                    self._explain_at = math.inf
                    return []
                wake_at = min(self._fetch_at, self._explain_at)
                self._changed.wait(None if wake_at == math.inf else wake_at - now)
        return None

    def _explain(self) -> None:
        with self._changed:
            oldest = next(iter(self._unfinished), None)
        if oldest is not None:
            with suppress(LabqError):
                job = Job(self._connection, self._connection.once.call(routes.GET_JOB, id=oldest))
                if job.state in ("queued", "starting") and job.reason:
                    say(f"job {job.id} is waiting: {job.reason}")

    def _fetch(self, settled: list[Settled]) -> None:
        # One that has not been marked as running was cancelled before it started, here or elsewhere.
        for future, _ in settled:
            future._mark_cancelled()
        wanted = [each for each in settled if each.future.running()]
        contents = gather(self._patient, [future.job_id for future, _ in wanted]) if wanted else {}
        for future, has_succeeded in wanted:
            content = contents.get(future.job_id)
            if outcome := content and read_gathered(content, future.job_id, has_succeeded):
                future._finish(outcome)
                continue
            with self._changed:
                self._downloads.append(future)
                if self._downloaders < DOWNLOADS_AT_ONCE:
                    self._downloaders += 1
                    start_thread(self._download_all)

    def _download_all(self) -> None:
        """In threads of their own, so that a large result holds up no small one."""
        while True:
            with self._changed:
                if not self._downloads:
                    self._downloaders -= 1
                    self._changed.notify_all()
                    return
                future = self._downloads.pop(0)
            try:
                job = Job(self._patient, self._patient.call(routes.GET_JOB, id=future.job_id))
                outcome = read_outcome(self._patient, job, self._caller)
            except Exception as error:
                outcome = Outcome(error=error)
            future._finish(outcome)


def start_thread(work: Callable[..., None], *arguments: object) -> None:
    threading.Thread(target=work, args=arguments, name=THREAD_NAME, daemon=True).start()
