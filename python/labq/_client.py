from __future__ import annotations

import json
import uuid
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Any

from . import _routes as routes
from ._code.snapshot import send_files, send_snapshot
from ._connection import Connection, Json
from ._data.pull import pull
from ._data.push import push
from ._data.tree import Dataset, dataset_of
from ._defaults import warn_about_defaults
from ._errors import LabqError, RequestError
from ._fields import JobOptions, StrPath
from ._functions.results import read_outcome, require_own_call
from ._job import Job, list_jobs
from ._job_set import JobSet
from ._login import find_login
from ._notifying import warn_without_webhook
from ._progress import say
from ._spec import Command, build_spec
from ._sweep.expand import Grid, expand, name_job_set, points_of

if TYPE_CHECKING:
    from typing_extensions import Unpack

BATCH_JOBS_MAX = 1000
BATCH_BYTES_MAX = 4 * 2**20
# A refusal inside a batch has an error code but no HTTP status.
STATUS_OF_CODE = {"forbidden": 403, "not_found": 404, "conflict": 409, "too_large": 413, "limit_reached": 429}
# An older Worker refuses the field, which no job needs in order to run.
GIT_FIELD_UNKNOWN = "git: is not a known field"


class Client:
    """Signs in with its arguments, else with LABQ_URL and LABQ_TOKEN, else with what `labq login` saved."""

    def __init__(self, url: str | None = None, token: str | None = None) -> None:
        self._connection = Connection(*find_login(url, token))

    @property
    def url(self) -> str:
        return self._connection.url

    def submit(self, command: Command, **options: Unpack[JobOptions]) -> Job:
        """Queues a job. A list runs as it is, and a string goes through `sh -c`.

        The options are the job spec's fields in snake case, such as `gpus=1, min_vram_gb=16, outputs=["out/**"]`.
        `code` is a folder to send and run in, without the files that Git ignores. `include` sends some anyway.
        """
        spec = build_spec(command, options)
        warn_without_webhook(self._connection, spec)
        spec |= self._send_code(spec, spec.pop("include", []), [spec])
        try:
            view = self._connection.call(routes.SUBMIT_JOB, with_key(spec))
        except RequestError as error:
            if GIT_FIELD_UNKNOWN not in str(error):
                raise
            view = self._connection.call(routes.SUBMIT_JOB, with_key(without_git(spec)))
        return Job(self._connection, view)

    def sweep(self, command: Command, grid: Grid, **options: Unpack[JobOptions]) -> JobSet:
        """Queues a job for each combination in `{"lr": [0.1, 0.01], "seed": range(3)}`, or each dict of a list.

        A value replaces `{lr}` in the command and the text options, and is also the variable and the label `lr`.
        The options are those of `submit`.
        """
        points = points_of(grid)
        spec = {"jobSet": name_job_set(options.get("key")), **build_spec(command, options)}
        include = spec.pop("include", [])
        jobs = expand(spec, points)
        warn_without_webhook(self._connection, spec)
        snapshot = self._send_code(spec, include, jobs)
        results: list[Json] = []
        try:
            for batch in batches_of(with_key(job | snapshot) for job in jobs):
                results += self._submit_batch(batch)
        except (RequestError, KeyboardInterrupt):
            if results:
                say(f"the sweep stopped partway; the jobs submitted so far are in job set {spec['jobSet']}")
            raise
        require_all_accepted(results, points, spec["jobSet"])
        view = self.job_set(spec["jobSet"], queue=spec.get("queue"))._view
        return JobSet(self._connection, view, {result["id"]: point for result, point in zip(results, points)})

    def job(self, id: int) -> Job:
        return Job(self._connection, self._connection.call(routes.GET_JOB, id=id))

    def result(self, job: Job | int, timeout: float | None = None) -> Any:
        """Waits for a call of an `Executor`, and returns its value or raises its exception. For its owner only."""
        found = self.job(job.id if isinstance(job, Job) else job)
        caller = self._connection.call(routes.GET_CALLER)["name"]
        require_own_call(found, caller)
        if found.raw["outputsState"] == "pending":
            found._tracked.wait_until(lambda: found.raw["outputsState"] != "pending", timeout, files=True)
        value, error = read_outcome(self._connection, found, caller)
        if error is not None:
            raise error
        return value

    def jobs(
        self,
        *,
        state: str | None = None,
        queue: str | None = None,
        owner: str | None = None,
        job_set: str | None = None,
        limit: int | None = 100,
    ) -> list[Job]:
        """Everyone's jobs that match, newest first. `limit=None` gives them all."""
        return list_jobs(self._connection, limit, state=state, queue=queue, owner=owner, jobSet=job_set)

    def job_set(self, name: str, *, queue: str | None = None) -> JobSet:
        """Finds an existing job set, in the caller's own queue unless `queue` is given."""
        queue = queue or self._connection.call(routes.GET_CALLER)["name"]
        return JobSet(self._connection, self._connection.call(routes.GET_JOB_SET, queue=queue, set=name))

    def push_dataset(self, name: str, folder: StrPath, *, shared: bool = False) -> Dataset:
        """Stores a folder as the next version, unless nothing has changed. Every user may read a shared version."""
        if not name[:1].isalnum():
            raise LabqError(f"{name!r} is not a dataset's name, which starts with a letter or digit")
        try:
            return dataset_of(push(self._connection, name, Path(folder).expanduser(), shared))
        except OSError as error:
            raise LabqError(f"cannot read {folder}: {error}") from None

    def datasets(self) -> list[Dataset]:
        """Every version that the caller may read, by name and number."""
        pages = [self._connection.call(routes.LIST_DATASETS, limit=1000)]
        while pages[-1]["cursor"]:
            pages.append(self._connection.call(routes.LIST_DATASETS, limit=1000, cursor=pages[-1]["cursor"]))
        return [dataset_of(view) for page in pages for view in page["datasets"]]

    def pull_dataset(self, name: str, to: StrPath) -> Dataset:
        """Downloads `NAME@VERSION`, or the newest version of `NAME`. The other files in `to` stay."""
        view = self._connection.call(routes.GET_DATASET, None, **split_version(name))
        try:
            pull(self._connection, view, Path(to).expanduser())
        except OSError as error:
            raise LabqError(f"cannot write in {to}: {error}") from None
        return dataset_of(view)

    def remove_dataset(self, name: str) -> None:
        """Removes `NAME@VERSION`, or every version of `NAME`. Unfinished jobs keep their inputs."""
        self._connection.call(routes.REMOVE_DATASET, None, **split_version(name))

    def set_secret(self, name: str, value: str) -> None:
        """Stores a value for the caller's jobs that have `secrets=[name]`. The value cannot be read back."""
        self._connection.call(routes.PUT_SECRET, {"value": value}, name=name)

    def secret_names(self) -> list[str]:
        return [secret["name"] for secret in self._connection.call(routes.LIST_SECRETS)["secrets"]]

    def remove_secret(self, name: str) -> None:
        self._connection.call(routes.REMOVE_SECRET, name=name)

    def set_webhook(self, url: str, *, format: str | None = None) -> None:
        """Stores the URL to which the caller's jobs with `notify=True` post. It cannot be read back.

        `format` is "slack", "discord", "ntfy" or "json", and is told from the URL unless given.
        """
        self._connection.call(routes.PUT_WEBHOOK, {"url": url} if format is None else {"url": url, "format": format})

    def webhook(self) -> Json | None:
        """The webhook's `format`, `lastFailure` and so on, as the REST API gives them. None if there is no webhook."""
        view = self._connection.call(routes.GET_WEBHOOK)
        return view if view["isSet"] else None

    def test_webhook(self) -> None:
        """Posts a message now, and raises `LabqError` if the webhook does not accept it."""
        answer = self._connection.call(routes.TEST_WEBHOOK)
        if not answer["isAccepted"]:
            raise LabqError(f"your webhook did not accept the message: {answer['failure']}")

    def remove_webhook(self) -> None:
        self._connection.call(routes.REMOVE_WEBHOOK)

    def __repr__(self) -> str:
        return f"<labq.Client {self.url}>"

    def _submit_batch(self, jobs: list[Json]) -> list[Json]:
        results: list[Json] = self._connection.call(routes.SUBMIT_JOBS, {"jobs": jobs})["results"]
        if any(GIT_FIELD_UNKNOWN in result["error"]["message"] for result in results if "error" in result):
            results = self._connection.call(routes.SUBMIT_JOBS, {"jobs": list(map(without_git, jobs))})["results"]
        return results

    def _send_code(
        self, spec: Json, include: list[str], jobs: list[Json], added: dict[str, bytes] | None = None
    ) -> Json:
        """Returns the spec's fields that name the snapshot, if there is one. `added` has more files to put in it."""
        warn_about_defaults(spec.get("code"))
        if "code" in spec and "workdir" in spec:
            raise LabqError("give code, a folder to send, or workdir, a folder on the worker, but not both")
        if "code" in spec:
            deps = {str(job["deps"]) for job in jobs if "deps" in job}
            return send_snapshot(self._connection, spec["code"], include, has_key="key" in spec, deps=deps, added=added)
        if include:
            raise LabqError("include has no meaning without code, the folder to send")
        if added and "deps" in spec:
            raise LabqError("deps names a file in the job's folder, so it needs code, the folder to send")
        return send_files(self._connection, added) if added else {}


def split_version(text: str) -> Json:
    name, at, version = text.partition("@")
    # The server would take an empty version to mean all of them.
    if not name[:1].isalnum() or (at and not version.isdigit()):
        raise LabqError(f"{text!r} is not a dataset's name, or NAME@VERSION")
    return {"name": name, "version": version or None}


def with_key(spec: Json) -> Json:
    """With a key, a submit whose answer was lost can be sent again."""
    return {"key": str(uuid.uuid4()), **spec}


def without_git(spec: Json) -> Json:
    return {field: value for field, value in spec.items() if field != "git"}


def batches_of(specs: Iterable[Json]) -> Iterator[list[Json]]:
    batch: list[Json] = []
    batch_bytes = 0
    for spec in specs:
        size_bytes = len(json.dumps(spec))
        if len(batch) == BATCH_JOBS_MAX or (batch and batch_bytes + size_bytes > BATCH_BYTES_MAX):
            yield batch
            batch, batch_bytes = [], 0
        batch.append(spec)
        batch_bytes += size_bytes
    yield batch


def require_all_accepted(results: list[Json], points: list[Json], job_set: str) -> None:
    refused = [(point, result["error"]) for point, result in zip(points, results) if "error" in result]
    if not refused:
        return
    point, problem = refused[0]
    message = problem["message"]
    if len(refused) < len(results):
        message = (
            f"{len(refused):,} of {len(results):,} jobs were refused, and the others are in job set {job_set}; "
            f"for {point!s:.200}: {message}"
        )
    raise RequestError(message, problem["code"], STATUS_OF_CODE.get(problem["code"], 400))
