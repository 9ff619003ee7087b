"""What a call's job left behind, as a value or an exception."""

from __future__ import annotations

import base64
import io
import json
import linecache
import pickle
import re
import tempfile
from pathlib import Path
from typing import IO, Any, NamedTuple

from .. import _routes as routes
from .._connection import Connection, Json
from .._errors import CallError, LabqError, RequestError
from .._job import Job
from .._jobs.download import download_outputs
from .._progress import printable
from .runner import CALL_VARIABLE, RESULT_FILE, describe, python_version

GATHER_OUTPUTS = routes.Route("POST", "/v1/outputs/gather")
GATHERED_JOBS_MAX = 250
LOG_END_LINES = 20
LOG_END_CHARACTERS = 4000


class Outcome(NamedTuple):
    value: Any = None
    error: BaseException | None = None


class RemoteError(Exception):
    """The cause of an exception that a call raised. Its message is the traceback on the worker."""


class UnusableResultError(Exception):
    def __init__(self, why: str, remote_traceback: str = "") -> None:
        super().__init__(why)
        self.remote_traceback = remote_traceback


def gather(connection: Connection, job_ids: list[int]) -> dict[int, bytes]:
    """The small results, in one request. The server gives none of another person's job."""
    try:
        files = connection.call(GATHER_OUTPUTS, {"jobs": job_ids, "path": RESULT_FILE})["files"]
    except RequestError:
        # An older server lacks the route. Any other refusal will show when each job is read.
        return {}
    return {file["jobId"]: base64.b64decode(file["content"]) for file in files}


def read_gathered(content: bytes, job_id: int, has_succeeded: bool) -> Outcome | None:
    """None if the job must be read to tell what went wrong."""
    try:
        return unpickle(io.BytesIO(content), job_id, has_succeeded)
    except UnusableResultError:
        return None


def require_own_call(job: Job, caller: str) -> None:
    if job.raw["owner"] != caller:
        why = "unpickling its result would run their code on this machine"
        raise LabqError(f"job {job.id} belongs to {job.raw['owner']}, and {why}")
    if CALL_VARIABLE not in job.raw["spec"].get("env", {}):
        raise LabqError(f"job {job.id} is not a call of a labq.Executor")


def read_outcome(connection: Connection, job: Job, caller: str) -> Outcome:
    """For a job that has ended, and whose outputs are no longer pending."""
    require_own_call(job, caller)
    try:
        if job.state == "cancelled":
            raise UnusableResultError("")
        listing = connection.call(routes.LIST_OUTPUTS, id=job.id)
        with tempfile.TemporaryDirectory(prefix="labq-") as folder:
            [path] = download_outputs(connection, job.id, only_result(listing, job), Path(folder))
            with open(path, "rb") as file:
                return unpickle(file, job.id, job.state == "succeeded")
    except UnusableResultError as unusable:
        error = CallError(describe_failure(job, str(unusable)), job.id, job.exit_code)
        if unusable.remote_traceback:
            error.__cause__ = remote_error(job.id, unusable.remote_traceback)
        return Outcome(error=error)


def only_result(listing: Json, job: Job) -> Json:
    """Ranks after the first leave only exceptions, so the last file is the one that tells most."""
    files = [file for file in listing["files"] if file["path"] in (RESULT_FILE, f"rank-{file['rank']}/{RESULT_FILE}")]
    if files:
        return {**listing, "state": "complete", "files": files[-1:], "notes": []}
    lost = {"expired": "its result has expired", "partial": "no result left its worker"}
    exited = "the process exited before the function returned" if job.state == "succeeded" else ""
    raise UnusableResultError(lost.get(listing["state"], exited))


def unpickle(file: IO[bytes], job_id: int, has_succeeded: bool) -> Outcome:
    try:
        head = json.loads(file.readline())
        version, raised, remote_traceback = head["python"], head.get("raised"), head.get("traceback", "")
    except (ValueError, LookupError, TypeError):
        raise UnusableResultError(f"its {RESULT_FILE} is not a result") from None
    if "problem" in head:
        raise UnusableResultError(head["problem"], remote_traceback)
    if not (raised or has_succeeded):
        raise UnusableResultError("the function had returned")
    if version != python_version():
        raise UnusableResultError(f"its result is from Python {version}, and this is Python {python_version()}")
    try:
        value = pickle.load(file)
        if raised:
            value.__cause__ = remote_error(job_id, remote_traceback)
    except Exception as error:
        what = f"the call raised {raised}, which" if raised else "its result"
        raise UnusableResultError(f"{what} cannot be unpickled here: {describe(error)}", remote_traceback) from None
    return Outcome(error=value) if raised else Outcome(value)


def remote_error(job_id: int, remote_traceback: str) -> RemoteError:
    """The worker has no source for a cell's or a script's function, so those lines are filled in here."""

    def with_source(frame: re.Match[str]) -> str:
        source = linecache.getline(frame[1], int(frame[2])).strip()
        return f"{frame[0]}    {source}\n" if source else frame[0]

    text = re.sub(r'(?m)^  File "(.*)", line (\d+), in .*\n(?!    )', with_source, remote_traceback)
    return RemoteError(f"in job {job_id}\n{text.rstrip()}")


def describe_failure(job: Job, why: str) -> str:
    verb = {"cancelled": "was cancelled", "succeeded": "ended"}.get(job.state, job.state)
    code = "" if job.exit_code is None else f" with exit code {job.exit_code}"
    # What is left of such a reason is the name of a signal, if anything.
    reason = re.sub(r"^exited with code \d+(?: \((.*)\))?$", r"\1", job.reason or "")
    message = ": ".join(filter(None, [f"job {job.id} {verb}{code}", reason, why]))
    try:
        lines = job.logs()[-LOG_END_CHARACTERS:].splitlines()[-LOG_END_LINES:] if job.raw["attempt"] else []
    except RequestError as error:
        return f"{message}\nIts log cannot be read: {error}"
    log_end = "".join(f"\n  {printable(line.expandtabs())}" for line in lines)
    return f"{message}\nThe end of its log:{log_end}" if lines else message
