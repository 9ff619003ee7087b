from __future__ import annotations

import concurrent.futures
import importlib.util
import itertools
import math
import time
import uuid
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator
from functools import partial
from typing import TYPE_CHECKING, Any, TypeVar

from .. import _routes as routes
from .._client import BATCH_JOBS_MAX, STATUS_OF_CODE, Client, batches_of, with_key
from .._connection import Json
from .._errors import LabqError, RequestError
from .._fields import JobOptions
from .._notifying import warn_without_webhook
from .._progress import REDRAW_SECONDS_MIN, ProgressBar
from .._spec import build_spec
from .future import Future, cancel_all
from .payload import Payload
from .program import COMMAND, PROGRAM_FILE, build_program
from .runner import CALL_VARIABLE, RESULT_FILE
from .tracker import Batch, Tracker

if TYPE_CHECKING:
    from typing_extensions import Unpack

FUNCTION_PATH = ".labq-function"
ARGUMENTS_PATH = ".labq-arguments"
#: A worker fetches a whole tree to run one call, so a map's arguments are cut into trees of about this size.
ARGUMENTS_BYTES_PER_TREE = 32 * 2**20
NAME_LENGTH_MAX = 256
SNAPSHOT_MISSING = "has no snapshot with this hash"

REFUSED_OPTIONS = {
    "workdir": "each call needs a folder of its own; send yours with code, or use require_paths",
    "key": "each call is a new job; Client.result fetches the result of an earlier one",
}

Result = TypeVar("Result")


class Executor(concurrent.futures.Executor):
    """Runs each call as a job, with the options of `Client.submit`. All its jobs are in one job set.

    `code` is sent once, when the executor is made. The worker's `python3` must have this Python's minor version.
    """

    def __init__(self, client: Client | None = None, **options: Unpack[JobOptions]) -> None:
        if importlib.util.find_spec("cloudpickle") is None:
            raise LabqError("labq.Executor needs the package cloudpickle on this machine; pip install cloudpickle")
        spec = {"jobSet": f"calls-{uuid.uuid4().hex[:8]}", **build_spec(COMMAND, options)}
        for option, why in REFUSED_OPTIONS.items():
            if option in spec:
                raise LabqError(f"an Executor cannot take {option}: {why}")
        if spec.get("type") == "service":
            raise LabqError("an Executor cannot take type='service': a call must end in order to have a result")
        self._client = client or Client()
        self._connection = self._client._connection
        self._include = spec.pop("include", [])
        self._spec: Json = {**spec, "outputs": [*spec.get("outputs", []), RESULT_FILE]}
        warn_without_webhook(self._connection, spec)
        self._snapshot = self._send_code()
        caller = self._connection.call(routes.GET_CALLER)["name"]
        self._tracker = Tracker(self._connection, caller, spec.get("queue") or caller, self.job_set)
        weakref.finalize(self, self._tracker.close)

    @property
    def job_set(self) -> str:
        """The name of the job set that holds the calls."""
        return str(self._spec["jobSet"])

    def submit(self, fn: Callable[..., Result], /, *args: Any, **kwargs: Any) -> Future[Result]:
        """Returns once the job is queued. The arguments are pickled as they are now."""
        with self._tracker.submitting(), Payload(self._connection, FUNCTION_PATH) as payload:
            # One pickle, so that what the arguments share, such as a model's and its optimizer's tensors, stays shared.
            word = payload.add(partial(fn, *args, **kwargs))
            futures: list[Future[Result]] = []
            self._queue([self._spec_of(fn, [word], payload.inputs_for(word))], Batch(), futures)
        return futures[0]

    def map(
        self,
        fn: Callable[..., Result],
        *iterables: Iterable[Any],
        timeout: float | None = None,
        chunksize: int = 1,
        buffersize: int | None = None,
    ) -> Iterator[Result]:
        """Queues the calls in batches, with the function sent once. Each job makes `chunksize` calls."""
        if chunksize < 1 or (buffersize is not None and buffersize < 1):
            raise ValueError("chunksize and buffersize must be 1 or more")
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        calls: Iterator[tuple[Any, ...]] = zip(*iterables)
        function: Callable[..., Any] = fn
        if chunksize > 1:
            calls, function = chunks_of(calls, chunksize), chunked(fn)

        def queue(count: int | None) -> list[Future[Any]]:
            return self._queue_map(fn, function, itertools.islice(calls, count), Batch(deadline))

        results = results_of(deque(queue(buffersize)), partial(queue, 1) if buffersize else list, deadline)
        return (value for chunk in results for value in chunk) if chunksize > 1 else results

    def shutdown(self, wait: bool = True, *, cancel_futures: bool = False) -> None:
        """Calls that are running are never cancelled here. `Client.job_set(name).cancel()` stops them all."""
        self._tracker.close()
        if cancel_futures:
            cancel_all(self._tracker.unfinished())
        if wait:
            self._tracker.join()

    def __repr__(self) -> str:
        return f"<labq.Executor of job set {self.job_set}>"

    def _send_code(self) -> Json:
        program = {PROGRAM_FILE: build_program(self._spec.get("code"))}
        return self._client._send_code(self._spec, self._include, [self._spec], program)

    def _spec_of(self, fn: object, words: list[str], inputs: dict[str, str]) -> Json:
        spec = {"name": name_of(fn), **self._spec, "env": {**self._spec.get("env", {}), CALL_VARIABLE: " ".join(words)}}
        return with_key({**spec, "inputs": {**spec.get("inputs", {}), **inputs}} if inputs else spec)

    def _queue_map(
        self, fn: object, function: object, calls: Iterator[tuple[Any, ...]], batch: Batch
    ) -> list[Future[Any]]:
        """Queues all the calls, or cancels those that it has queued."""
        futures: list[Future[Any]] = []
        try:
            with self._tracker.submitting(), Payload(self._connection, FUNCTION_PATH) as shared:
                head = shared.add(function)
                for first in calls:
                    with Payload(self._connection, ARGUMENTS_PATH) as own:
                        words = fill(own, itertools.chain([first], calls))
                        inputs = shared.inputs_for(head)
                        specs = [self._spec_of(fn, [head, word], inputs | own.inputs_for(word)) for word in words]
                        self._queue(specs, batch, futures)
        except BaseException:
            cancel_all(futures)
            raise
        return futures

    def _queue(self, specs: list[Json], batch: Batch, futures: list[Future[Any]]) -> None:
        """Adds a future for each job that is accepted, even if another is refused."""
        for jobs in batches_of(specs):
            results = self._client._submit_batch([job | self._snapshot for job in jobs])
            if all(SNAPSHOT_MISSING in result.get("error", {}).get("message", "") for result in results):
                # A snapshot expires if no job has used it for long.
                self._snapshot = self._send_code()
                results = self._client._submit_batch([job | self._snapshot for job in jobs])
            futures += self._tracker.track([result["id"] for result in results if "id" in result], batch)
            for problem in (result["error"] for result in results if "error" in result):
                raise RequestError(problem["message"], problem["code"], STATUS_OF_CODE.get(problem["code"], 400))


def name_of(fn: object) -> str:
    return (
        name_of(fn.func)
        if isinstance(fn, partial)
        else str(getattr(fn, "__name__", type(fn).__name__))[:NAME_LENGTH_MAX]
    )


def fill(payload: Payload, calls: Iterator[tuple[Any, ...]]) -> list[str]:
    """Adds calls until there are enough for one request or one tree."""
    words = []
    for arguments in calls:
        words.append(payload.add(arguments))
        if len(words) == BATCH_JOBS_MAX or payload.size_bytes >= ARGUMENTS_BYTES_PER_TREE:
            break
    return words


def chunks_of(calls: Iterator[tuple[Any, ...]], size: int) -> Iterator[tuple[Any, ...]]:
    while chunk := tuple(itertools.islice(calls, size)):
        yield chunk


def chunked(fn: Callable[..., Any]) -> Callable[..., list[Any]]:
    """A lambda is pickled by value, and so needs no labq on the worker."""
    return lambda *chunk: [fn(*arguments) for arguments in chunk]


def results_of(
    futures: deque[Future[Any]], queue_more: Callable[[], list[Future[Any]]], deadline: float
) -> Generator[Any, None, None]:
    """As with any executor, the calls that have not started are cancelled if the iteration stops early."""
    taken, draw_at = 0, 0.0
    try:
        with ProgressBar() as bar:
            while futures:
                while not futures[0].done():
                    left_seconds = deadline - time.monotonic()
                    if left_seconds <= 0:
                        raise concurrent.futures.TimeoutError(f"job {futures[0].job_id} has no result yet")
                    if time.monotonic() >= draw_at:
                        draw_at = time.monotonic() + REDRAW_SECONDS_MIN
                        done, total = taken + sum(each._has_job_ended for each in futures), taken + len(futures)
                        bar.draw(done, total, f"{done:,} of {total:,} jobs")
                    concurrent.futures.wait([futures[0]], min(left_seconds, REDRAW_SECONDS_MIN))
                taken += 1
                futures += queue_more()
                yield futures.popleft().result()
    finally:
        cancel_all(futures)
