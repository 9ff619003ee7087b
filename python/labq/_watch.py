"""Follows the jobs of a job set."""

from __future__ import annotations

import threading
from collections.abc import Iterator
from typing import NamedTuple

from ._connection import Connection
from ._errors import TransientError
from ._job import list_jobs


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
        self._connection, self._queue, self._name = connection, queue, name
        self._closed = threading.Event()

    def __iter__(self) -> Iterator[JobChange]:
        known: dict[int, JobChange] = {}
        while not self._closed.is_set():
            try:
                jobs = list_jobs(self._connection.once, None, queue=self._queue, jobSet=self._name)
            except TransientError:
                jobs = []
            for job in reversed(jobs):
                is_settled = "pending" not in (job.raw["outputsState"], job.raw["logState"])
                change = JobChange(job.id, job.state, job.reason, is_settled)
                if known.get(job.id) != change:
                    known[job.id] = change
                    yield change
            self._closed.wait(0.25)

    def close(self) -> None:
        self._closed.set()
