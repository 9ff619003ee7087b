from __future__ import annotations

import os
import shlex
import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from datetime import datetime
from pathlib import Path
from subprocess import CompletedProcess
from typing import TYPE_CHECKING, Any, TextIO

from . import _routes as routes
from ._code.fetch import fetch_code
from ._connection import Connection, Json
from ._download import describe_download, download_outputs
from ._enter.checkpoints import download_checkpoints
from ._enter.command import run_command
from ._enter.copy import copy_in, copy_out
from ._errors import LabqError
from ._globs import keep_only
from ._logs import LogPrinter, LogReader
from ._metrics import last_values, read_series
from ._notebook.html import draw_fields
from ._progress import say
from ._typed import signal_name
from ._waiting import Feed, Waiter

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._fields import JobOptions
    from ._spec import Command
    from ._websocket import WebSocket

ENDED_STATES = ("succeeded", "failed", "cancelled")
FOLLOW_PAUSE_SECONDS_MAX = 10
PAGE_JOBS_MAX = 1000
LOG_WARNINGS = {"partial": "is partial: its worker was lost before it sent the rest", "expired": "has expired"}


class Job:
    """A job's state as of the last request. Reading an attribute makes no request; `refresh` and `wait` do."""

    def __init__(self, connection: Connection, view: Json) -> None:
        self._connection = connection
        self._view = view
        self._told_reason: str | None = None

    @property
    def id(self) -> int:
        return int(self._view["id"])

    @property
    def state(self) -> str:
        """`queued`, `starting`, `running`, `unreachable` or `stopping`, then `succeeded`, `failed` or `cancelled`."""
        return str(self._view["state"])

    @property
    def exit_code(self) -> int | None:
        code: int | None = self._view["exitCode"]
        return code

    @property
    def reason(self) -> str | None:
        """Why the job waits, or why it ended badly."""
        return str(self._view["reason"]["message"]) if self._view["reason"] else None

    @property
    def metrics(self) -> dict[str, Any]:
        """The last value of each name that the job has written to `$LABQ_METRICS`."""
        return last_values(self._view)

    @property
    def raw(self) -> dict[str, Any]:
        """The whole job, as the REST API gives it."""
        return self._view

    def refresh(self) -> Job:
        return self._apply(routes.GET_JOB)

    def cancel(self) -> Job:
        """Returns at once. A running job is `stopping` until its processes have gone."""
        return self._apply(routes.CANCEL_JOB)

    def hold(self) -> Job:
        """Keeps a waiting job from starting, until `release`."""
        return self._apply(routes.HOLD_JOB)

    def release(self) -> Job:
        return self._apply(routes.RELEASE_JOB)

    def retry(self) -> Job:
        """Queues a failed or cancelled job again."""
        return self._apply(routes.RETRY_JOB)

    def requeue(self, reason: str | None = None, *, held: bool = False) -> Job:
        """Stops a running job and queues it again, with no retry used. With `held` it then waits for `release`."""
        body = {"attempt": self.refresh()._view["attempt"], "reason": reason, "held": held}
        return self._apply(routes.REQUEUE_JOB, {field: value for field, value in body.items() if value})

    def signal(self, signal: str | int, *, target: str = "command") -> Job:
        """Sends a signal, such as "USR1" or `signal.SIGUSR1`, to the running job's `command`, its `steps` or `all`."""
        return self._apply(routes.SIGNAL_JOB, {"signal": signal_name(signal), "target": target})

    def change(self, **changes: Unpack[JobOptions]) -> Job:
        """Changes a waiting job's `name`, `priority`, `time_limit_seconds`, `start_at`, `max_parallel` or dependencies.

        None removes a limit or a start time. Any dependency option replaces them all, so `after=[]` clears them.
        """
        # Imported late, since an option may hold a Job.
        from ._change import build_changes

        return self._apply(routes.CHANGE_JOB, build_changes(changes))

    def rerun(self, command: Command | None = None, **changes: Unpack[JobOptions]) -> Job:
        """Queues a new job with this job's spec, code and inputs, changed by the options of `Client.submit`.

        `code` is a new folder to send. `resume=True` starts from this job's checkpoints. None removes an option.
        """
        # Imported late, since an option may hold a Job.
        from ._rerun import submit_rerun

        return Job(self._connection, submit_rerun(self._connection, self._view, command, changes))

    def wait(self, timeout: float | None = None) -> Job:
        """Returns when the job has ended, however it ended. A timeout (seconds) or an interrupt leaves it running."""
        self._wait_until(self._has_ended, timeout)
        return self

    def logs(self, *, rank: int = 0, attempt: int | None = None) -> str:
        """Stdout and stderr so far, complete if the job has ended. Reads the latest attempt by default."""
        if self._view["logState"] == "pending" and attempt in (None, self._view["attempt"]):
            self.refresh()
            # The end of a job is reported before the end of its log is stored.
            if self._has_ended() and self._view["logState"] == "pending":
                self._wait_until(lambda: not self._has_ended() or self._view["logState"] != "pending", None, files=True)
        if attempt in (None, self._view["attempt"]):
            self._warn_about_log()
        reader = LogReader(self._connection, self.id, attempt or self._view["attempt"] or None, rank)
        return "".join(reader.read(is_last=True))

    def metric_series(self, *, attempt: int | None = None) -> list[dict[str, Any]]:
        """A dict for each line of metrics so far, ready for `pandas.DataFrame`.

        The lines of the job that it resumes and of its earlier attempts come first, unless `attempt` chooses one.
        """
        return read_series(self._connection, self.id, attempt)

    def follow(self, timeout: float | None = None, *, file: TextIO | None = None) -> Job:
        """As `wait`, but prints the logs of every node, and of any later attempt, as they grow."""
        attempt, nodes = max(1, self._view["attempt"]), self._view["spec"]["nodes"]
        printer = LogPrinter(self._connection.once, self.id, attempt, nodes, file or sys.stdout)

        def look(connection: Connection) -> Iterator[bool]:
            self._update(connection)
            yield self._print_logs(printer, is_streaming=False)

        def listen() -> Iterator[bool]:
            with waiter.open(routes.WATCH_JOB, files=True, id=self.id) as feed:
                try:
                    while True:
                        if self._hear(feed, printer.sockets()):
                            yield self._print_logs(printer, is_streaming=True)
                        if printer.attempt <= self._view["attempt"]:
                            printer.stream_news(waiter.connect, self._live_ranks())
                finally:
                    printer.hang_up()

        waiter = Waiter(self._connection, timeout, self._describe_wait, FOLLOW_PAUSE_SECONDS_MAX)
        waiter.until_true(look, listen)
        self._warn_about_log()
        return self

    def download(
        self,
        to: str | os.PathLike[str] = ".",
        *,
        attempt: int | None = None,
        timeout: float | None = None,
        only: str | Iterable[str] | None = None,
    ) -> list[Path]:
        """Waits for the job and its outputs, writes each at its relative path under `to`, and returns the paths.

        `only` chooses some of them, with globs like those of `outputs`.
        """
        folder = Path(to).expanduser()
        paths = self._download(folder, attempt, timeout, only)
        describe_download(paths, folder)
        return paths

    def download_checkpoints(self, to: str | os.PathLike[str] = ".") -> Path:
        """Copies the newest checkpoints of a running or ended job from its worker into `to`, and returns `to`."""
        folder = Path(to).expanduser()
        download_checkpoints(self._connection, self.id, self._view["spec"]["nodes"], folder)
        return folder

    def download_code(self, to: str | os.PathLike[str] = ".") -> Path:
        """Unpacks the job's code in `to`, and returns that folder. Refuses to replace a file that differs."""
        if "code" not in self._view["spec"]:
            raise LabqError(f"job {self.id} was submitted with no code")
        folder = Path(to).expanduser()
        try:
            fetch_code(self._connection, self.id, self._view["spec"]["code"], folder)
        except OSError as error:
            raise LabqError(f"cannot write in {folder}: {error}") from None
        return folder

    def exec(
        self,
        command: str | Sequence[str | os.PathLike[str] | float],
        *,
        input: str | bytes | None = None,
        text: bool = True,
        check: bool = False,
        timeout: float | None = None,
        rank: int = 0,
    ) -> CompletedProcess[Any]:
        """As `subprocess.run` with its output captured, inside the running job. A string goes through `sh -c`.

        A timeout (seconds) or an interrupt sends SIGHUP to the command, and leaves the job running.
        """
        result = run_command(self._connection, self.id, rank, command, input, text, timeout)
        if check:
            result.check_returncode()
        return result

    def copy_out(self, source: str | os.PathLike[str], to: str | os.PathLike[str] = ".", *, rank: int = 0) -> Path:
        """Copies a file or a folder from the running job to this machine, as `cp -r` would, and returns its path."""
        return copy_out(self._connection, self.id, rank, os.fspath(source), os.path.expanduser(to))

    def copy_in(self, source: str | os.PathLike[str], to: str | os.PathLike[str] = ".", *, rank: int = 0) -> None:
        """Copies a file or a folder from this machine into the running job, as `cp -r` would."""
        copy_in(self._connection, self.id, rank, os.path.expanduser(source), os.fspath(to))

    def __repr__(self) -> str:
        return f"<labq.Job {self.id} {self.state}>"

    def _repr_html_(self) -> str:
        spec, row = self._view["spec"], self._row()
        command = spec["command"] if isinstance(spec["command"], str) else shlex.join(spec["command"])
        fields = {
            "Name": row["name"],
            "Command": command,
            "Reason": self.reason,
            "Exit code": self.exit_code,
            "Worker": row["worker"],
            "Ran for": None if row["duration_seconds"] is None else f"{row['duration_seconds']:.1f} s",
            "Peak VRAM": None if row["peak_vram_mib"] is None else f"{row['peak_vram_mib']:,.0f} MB",
        }
        return draw_fields(f"Job {self.id}: {self.state}", fields)

    def _row(self) -> Json:
        started_at, finished_at = parse_time(self._view["startedAt"]), parse_time(self._view["finishedAt"])
        return {
            "id": self.id,
            "name": self._view["spec"].get("name"),
            "state": self.state,
            "exit_code": self.exit_code,
            "reason": self.reason,
            "attempt": self._view["attempt"],
            "worker": ", ".join(placement["worker"] for placement in self._view["placements"]) or None,
            "peak_vram_mib": self._view["usage"].get("peakVramMiB"),
            "submitted_at": parse_time(self._view["submittedAt"]),
            "started_at": started_at,
            "finished_at": finished_at,
            "duration_seconds": (finished_at - started_at).total_seconds() if started_at and finished_at else None,
        }

    def _download(
        self, folder: Path, attempt: int | None, timeout: float | None, only: str | Iterable[str] | None = None
    ) -> list[Path]:
        listing: Json = {}

        def has_listing() -> bool:
            is_earlier = attempt is not None and attempt < self._view["attempt"]
            if not is_earlier and self._view["outputsState"] == "pending":
                return False
            listing.update(self._connection.once.call(routes.LIST_OUTPUTS, id=self.id, attempt=attempt))
            return bool(listing["state"] != "pending")

        self._wait_until(has_listing, timeout, files=True)
        if self.state in ("failed", "cancelled"):
            say(self._describe())
        if not self._view["spec"].get("outputs"):
            say(f"job {self.id} was submitted with no outputs to keep")
        if only is not None and listing["state"] != "expired":
            listing["files"] = keep_only(listing["files"], only, self.id)
        return download_outputs(self._connection, self.id, listing, folder)

    def _apply(self, route: routes.Route, body: Json | None = None) -> Job:
        self._view = self._connection.call(route, body, id=self.id)
        return self

    def _has_ended(self) -> bool:
        return self.state in ENDED_STATES

    def _update(self, connection: Connection) -> None:
        self._view = connection.call(routes.GET_JOB, id=self.id)
        self._tell_reason()

    def _hear(self, feed: Feed, others: Iterable[WebSocket] = ()) -> bool:
        """Whether the job has come anew."""
        if (view := feed.receive(others)) is None:
            return False
        # A watcher is not shown the values of `env`, which never change.
        if "env" in self._view["spec"]:
            view["spec"]["env"] = self._view["spec"]["env"]
        self._view = view
        self._tell_reason()
        return True

    def _tell_reason(self) -> None:
        code = (self._view["reason"] or {}).get("code")
        if self.state == "queued" and code not in (None, "offered", self._told_reason):
            say(f"job {self.id} is waiting: {self.reason}")
            self._told_reason = code

    def _wait_until(self, condition: Callable[[], bool], timeout: float | None, *, files: bool = False) -> None:
        """Checks at each change of state, and with `files` whenever a log or outputs have been stored."""

        def look(connection: Connection) -> Iterator[bool]:
            self._update(connection)
            yield condition()

        def listen() -> Iterator[bool]:
            with waiter.open(routes.WATCH_JOB, files=files, id=self.id) as feed:
                while True:
                    yield self._hear(feed) and condition()

        waiter = Waiter(self._connection, timeout, self._describe_wait)
        waiter.until_true(look, listen)

    def _print_logs(self, printer: LogPrinter, is_streaming: bool) -> bool:
        """Prints up to the latest attempt, whose growth it leaves to a stream if there is one. True at the very end."""
        while printer.attempt <= self._view["attempt"]:
            # Checked before reading, so that no bytes can arrive between the last read and the check.
            is_last = self._is_log_closed(printer.attempt)
            if is_last or not is_streaming:
                printer.print_news(is_last)
            if not is_last:
                return False
            if printer.attempt < self._view["attempt"] or not self._has_ended():
                say(f"attempt {printer.attempt} of job {self.id} has ended")
            printer.turn_to(printer.attempt + 1)
        return self._has_ended()

    def _live_ranks(self) -> set[int]:
        placements = self._view["placements"]
        return {each["rank"] for each in placements if each["state"] not in (*ENDED_STATES, "unreachable")}

    def _is_log_closed(self, attempt: int) -> bool:
        if attempt == self._view["attempt"] and self.state != "queued":
            return bool(self._view["logState"] != "pending")
        attempts = self._connection.once.call(routes.LIST_ATTEMPTS, id=self.id)["attempts"]
        return not any(each["attempt"] == attempt and each["logState"] == "pending" for each in attempts)

    def _warn_about_log(self) -> None:
        if self._view["logState"] in LOG_WARNINGS:
            say(f"the log of job {self.id} {LOG_WARNINGS[self._view['logState']]}")

    def _describe(self) -> str:
        outcome = "was cancelled" if self.state == "cancelled" else self.state
        return f"job {self.id} {outcome}" + (f": {self.reason}" if self.reason else "")

    def _describe_wait(self) -> str:
        if self._has_ended():
            return f"job {self.id} has ended, but its worker is still uploading"
        return f"job {self.id} is still {self.state}" + (f" ({self.reason})" if self.reason else "")


def list_jobs(connection: Connection, limit: int | None, **filters: str | None) -> list[Job]:
    """Newest first. A page may be short without being the last."""
    views: list[Json] = []
    cursor = None
    while limit is None or len(views) < limit:
        wanted = PAGE_JOBS_MAX if limit is None else min(PAGE_JOBS_MAX, limit - len(views))
        page = connection.call(routes.LIST_JOBS, None, **filters, limit=wanted, cursor=cursor)
        views += page["jobs"]
        if (cursor := page["cursor"]) is None:
            break
    return [Job(connection, view) for view in views]


def parse_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None
