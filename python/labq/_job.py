from __future__ import annotations

import os
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from subprocess import CompletedProcess
from typing import TYPE_CHECKING, Any, TextIO

from . import _routes as routes
from ._code.fetch import fetch_code
from ._connection import Connection, Json
from ._enter.checkpoints import download_checkpoints
from ._enter.command import run_command
from ._enter.copy import copy_in, copy_out
from ._errors import LabqError
from ._jobs.download import describe_download, download_when_stored
from ._jobs.follow import follow_logs, read_log
from ._jobs.metrics import last_values, read_series
from ._jobs.summary import draw_job
from ._jobs.tracked import TrackedJob
from ._parsing import signal_name

if TYPE_CHECKING:
    from typing_extensions import Unpack

    from ._fields import JobOptions
    from ._spec import Command

PAGE_JOBS_MAX = 1000


class Job:
    """A job's state as of the last request. Reading an attribute makes no request; `refresh` and `wait` do."""

    def __init__(self, connection: Connection, view: Json) -> None:
        self._connection = connection
        self._tracked = TrackedJob(connection, view)

    @property
    def id(self) -> int:
        return self._tracked.id

    @property
    def state(self) -> str:
        """`queued`, `starting`, `running`, `unreachable` or `stopping`, then `succeeded`, `failed` or `cancelled`."""
        return self._tracked.state

    @property
    def exit_code(self) -> int | None:
        code: int | None = self.raw["exitCode"]
        return code

    @property
    def reason(self) -> str | None:
        """Why the job waits, or why it ended badly."""
        return self._tracked.reason

    @property
    def metrics(self) -> dict[str, Any]:
        """The last value of each name that the job has written to `$LABQ_METRICS`."""
        return last_values(self.raw)

    @property
    def raw(self) -> dict[str, Any]:
        """The whole job, as the REST API gives it."""
        return self._tracked.view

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
        body = {"attempt": self.refresh().raw["attempt"], "reason": reason, "held": held}
        return self._apply(routes.REQUEUE_JOB, {field: value for field, value in body.items() if value})

    def signal(self, signal: str | int, *, target: str = "command") -> Job:
        """Sends a signal, such as "USR1" or `signal.SIGUSR1`, to the running job's `command`, its `steps` or `all`."""
        return self._apply(routes.SIGNAL_JOB, {"signal": signal_name(signal), "target": target})

    def change(self, **changes: Unpack[JobOptions]) -> Job:
        """Changes a waiting job's `name`, `priority`, `time_limit_seconds`, `start_at`, `max_parallel` or dependencies.

        None removes a limit or a start time. Any dependency option replaces them all, so `after=[]` clears them.
        """
        # Imported late, since an option may hold a Job.
        from ._jobs.change import build_changes

        return self._apply(routes.CHANGE_JOB, build_changes(changes))

    def rerun(self, command: Command | None = None, **changes: Unpack[JobOptions]) -> Job:
        """Queues a new job with this job's spec, code and inputs, changed by the options of `Client.submit`.

        `code` is a new folder to send. `resume=True` starts from this job's checkpoints. None removes an option.
        """
        # Imported late, since an option may hold a Job.
        from ._jobs.rerun import submit_rerun

        return Job(self._connection, submit_rerun(self._connection, self.raw, command, changes))

    def wait(self, timeout: float | None = None) -> Job:
        """Returns when the job has ended, however it ended. A timeout (seconds) or an interrupt leaves it running."""
        self._tracked.wait_until(self._tracked.has_ended, timeout)
        return self

    def logs(self, *, rank: int = 0, attempt: int | None = None) -> str:
        """Stdout and stderr so far, complete if the job has ended. Reads the latest attempt by default."""
        return read_log(self._tracked, rank, attempt)

    def metric_series(self, *, attempt: int | None = None) -> list[dict[str, Any]]:
        """A dict for each line of metrics so far, ready for `pandas.DataFrame`.

        The lines of the job that it resumes and of its earlier attempts come first, unless `attempt` chooses one.
        """
        return read_series(self._connection, self.id, attempt)

    def follow(self, timeout: float | None = None, *, file: TextIO | None = None) -> Job:
        """As `wait`, but prints the logs of every node, and of any later attempt, as they grow."""
        follow_logs(self._tracked, timeout, file or sys.stdout)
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
        paths = download_when_stored(self._tracked, folder, attempt, timeout, only)
        describe_download(paths, folder)
        return paths

    def download_checkpoints(self, to: str | os.PathLike[str] = ".") -> Path:
        """Copies the newest checkpoints of a running or ended job from its worker into `to`, and returns `to`."""
        folder = Path(to).expanduser()
        download_checkpoints(self._connection, self.id, self.raw["spec"]["nodes"], folder)
        return folder

    def download_code(self, to: str | os.PathLike[str] = ".") -> Path:
        """Unpacks the job's code in `to`, and returns that folder. Refuses to replace a file that differs."""
        if "code" not in self.raw["spec"]:
            raise LabqError(f"job {self.id} was submitted with no code")
        folder = Path(to).expanduser()
        try:
            fetch_code(self._connection, self.id, self.raw["spec"]["code"], folder)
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
        return draw_job(self._tracked)

    def _apply(self, route: routes.Route, body: Json | None = None) -> Job:
        self._tracked.view = self._connection.call(route, body, id=self.id)
        return self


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
