"""A job's log across its attempts: read whole, or printed until the job ends."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TextIO

from .. import _routes as routes
from .._connection import Connection
from .._progress import say
from .._waiting import Waiter
from .logs import LogPrinter, LogReader
from .tracked import ENDED_STATES, TrackedJob

FOLLOW_PAUSE_SECONDS_MAX = 10
LOG_WARNINGS = {"partial": "is partial: its worker was lost before it sent the rest", "expired": "has expired"}


def read_log(job: TrackedJob, rank: int, attempt: int | None) -> str:
    if job.view["logState"] == "pending" and attempt in (None, job.view["attempt"]):
        job.view = job.connection.call(routes.GET_JOB, id=job.id)
        # The end of a job is reported before the end of its log is stored.
        if job.has_ended() and job.view["logState"] == "pending":
            job.wait_until(lambda: not job.has_ended() or job.view["logState"] != "pending", None, files=True)
    if attempt in (None, job.view["attempt"]):
        warn_about_log(job)
    reader = LogReader(job.connection, job.id, attempt or job.view["attempt"] or None, rank)
    return "".join(reader.read(is_last=True))


def follow_logs(job: TrackedJob, timeout: float | None, file: TextIO) -> None:
    attempt, nodes = max(1, job.view["attempt"]), job.view["spec"]["nodes"]
    printer = LogPrinter(job.connection.once, job.id, attempt, nodes, file)

    def look(connection: Connection) -> Iterator[bool]:
        job.update(connection)
        yield print_logs(job, printer, is_streaming=False)

    def listen() -> Iterator[bool]:
        with waiter.open(routes.WATCH_JOB, files=True, id=job.id) as feed:
            try:
                while True:
                    if job.hear(feed, printer.sockets()):
                        yield print_logs(job, printer, is_streaming=True)
                    if printer.attempt <= job.view["attempt"]:
                        printer.stream_news(waiter.connect, live_ranks(job))
            finally:
                printer.hang_up()

    waiter = Waiter(job.connection, timeout, job.describe_wait, FOLLOW_PAUSE_SECONDS_MAX)
    waiter.until_true(look, listen)
    warn_about_log(job)


def print_logs(job: TrackedJob, printer: LogPrinter, is_streaming: bool) -> bool:
    """Prints up to the latest attempt, whose growth it leaves to a stream if there is one. True at the very end."""
    while printer.attempt <= job.view["attempt"]:
        # Checked before reading, so that no bytes can arrive between the last read and the check.
        is_last = is_log_closed(job, printer.attempt)
        if is_last or not is_streaming:
            printer.print_news(is_last)
        if not is_last:
            return False
        if printer.attempt < job.view["attempt"] or not job.has_ended():
            say(f"attempt {printer.attempt} of job {job.id} has ended")
        printer.turn_to(printer.attempt + 1)
    return job.has_ended()


def live_ranks(job: TrackedJob) -> set[int]:
    placements = job.view["placements"]
    return {each["rank"] for each in placements if each["state"] not in (*ENDED_STATES, "unreachable")}


def is_log_closed(job: TrackedJob, attempt: int) -> bool:
    if attempt == job.view["attempt"] and job.state != "queued":
        return bool(job.view["logState"] != "pending")
    attempts = job.connection.once.call(routes.LIST_ATTEMPTS, id=job.id)["attempts"]
    return not any(each["attempt"] == attempt and each["logState"] == "pending" for each in attempts)


def warn_about_log(job: TrackedJob) -> None:
    if job.view["logState"] in LOG_WARNINGS:
        say(f"the log of job {job.id} {LOG_WARNINGS[job.view['logState']]}")
