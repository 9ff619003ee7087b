"""Follows the jobs of a job set, over one socket."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from . import _routes as routes
from ._connection import Connection, Json
from ._errors import RequestError
from ._job import PAGE_JOBS_MAX
from ._jobs.tracked import ENDED_STATES
from ._waiting import Waiter


class JobChange(NamedTuple):
    id: int
    state: str
    #: Why the job ended badly.
    reason: str | None
    #: The job has ended, and its log and outputs are stored or never will be.
    is_settled: bool


class JobSetWatch:
    """One thread iterates, and gets each job as it is, then as it changes. Any thread may `close`."""

    def __init__(self, connection: Connection, queue: str, name: str) -> None:
        self._connection = connection.once
        self._queue, self._name = queue, name
        self._waiter = Waiter(connection)
        self._seq: int | None = None
        # The last event of each job that has ended, and whose files may still be on its worker.
        self._unsettled: dict[int, Json] = {}

    def __iter__(self) -> Iterator[JobChange]:
        return self._waiter.run(self._look, self._listen)

    def close(self) -> None:
        self._waiter.close()

    def _look(self, connection: Connection) -> Iterator[JobChange]:
        if self._seq is None:
            # The socket catches up in one request, where pages may take many.
            self._seq = 0
            return
        is_behind = True
        while is_behind and not self._waiter.is_closed:
            page = connection.call(routes.LIST_EVENTS, queue=self._queue, set=self._name, after=self._seq)
            yield from self._apply(page)
            is_behind = self._is_behind(page)
        yield from self._check_unsettled(connection)

    def _listen(self) -> Iterator[JobChange]:
        address: Json = {"queue": self._queue, "set": self._name, "after": self._seq}
        with self._waiter.open(routes.LIST_EVENTS, files=True, **address) as feed:
            is_behind = True
            while is_behind:
                page = feed.greeting()
                yield from self._apply(page)
                is_behind = self._is_behind(page)
            # Files that were stored before the socket opened are in no event.
            yield from self._check_unsettled(self._connection)
            while True:
                message = feed.receive() or {}
                if "events" in message:
                    yield from self._apply(message)
                for job_id in message.get("settledIds", ()):
                    yield from self._settle(job_id)

    def _is_behind(self, page: Json) -> bool:
        return bool(page["events"] and page["events"][-1]["seq"] < page["lastSeq"])

    def _apply(self, page: Json) -> Iterator[JobChange]:
        events = page["events"]
        if self._seq and (events[0]["seq"] - 1 if events else page["lastSeq"]) != self._seq:
            raise RequestError(f"the scheduler no longer has the events of job set {self._name}", "not_found")
        self._seq = events[-1]["seq"] if events else page["lastSeq"]
        for job_id, event in {event["jobId"]: event for event in events}.items():
            has_ended = event["state"] in ENDED_STATES
            self._unsettled.pop(job_id, None)
            if has_ended and event["attempt"] > 0:
                self._unsettled[job_id] = event
            yield change_of(event, is_settled=has_ended and event["attempt"] == 0)

    def _settle(self, job_id: int) -> Iterator[JobChange]:
        if event := self._unsettled.pop(job_id, None):
            yield change_of(event, is_settled=True)

    def _check_unsettled(self, connection: Connection) -> Iterator[JobChange]:
        """Lists only the part of the set that holds such jobs, newest first."""
        unseen = set(self._unsettled)
        while unseen and not self._waiter.is_closed:
            first, last = min(unseen), max(unseen)
            which: Json = {"queue": self._queue, "jobSet": self._name, "limit": min(PAGE_JOBS_MAX, last - first + 1)}
            # A cursor is the id below which the list goes on.
            page = connection.call(routes.LIST_JOBS, **which, cursor=last + 1)
            pending = {job["id"] for job in page["jobs"] if "pending" in (job["logState"], job["outputsState"])}
            # A job that the page passes over has been archived.
            seen = {job_id for job_id in unseen if job_id >= int(page["cursor"] or 0)}
            unseen -= seen
            for job_id in sorted(seen - pending):
                yield from self._settle(job_id)


def change_of(event: Json, is_settled: bool) -> JobChange:
    return JobChange(event["jobId"], event["state"], (event["reason"] or {}).get("message"), is_settled)
