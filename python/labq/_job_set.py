from __future__ import annotations

import math
import os
import time
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any

from . import _routes as routes
from ._connection import Connection, Json
from ._job import Job, list_jobs
from ._jobs.download import describe_download, download_when_stored
from ._jobs.metrics import with_metrics
from ._jobs.summary import row_of
from ._jobs.tracked import ENDED_STATES
from ._notebook.html import draw_counts
from ._progress import REDRAW_SECONDS_MIN, ProgressBar, is_notebook
from ._waiting import Waiter, time_left


class JobSet:
    """Jobs that are followed together, such as a sweep's."""

    def __init__(self, connection: Connection, view: Json, points: Mapping[int, Json] | None = None) -> None:
        self._connection = connection
        self._view = view
        self._points = points or {}

    @property
    def name(self) -> str:
        return str(self._view["name"])

    @property
    def queue(self) -> str:
        return str(self._view["queue"])

    @property
    def counts(self) -> dict[str, int]:
        """How many jobs were in each state when last asked."""
        return dict(self._view["counts"])

    def refresh(self) -> JobSet:
        self._apply(self._connection, routes.GET_JOB_SET)
        return self

    def cancel(self) -> JobSet:
        """Cancels every job that has not ended."""
        self._apply(self._connection, routes.CANCEL_JOB_SET)
        return self

    def wait(self, timeout: float | None = None) -> JobSet:
        """Shows a progress bar until every job has ended. A timeout (seconds) or an interrupt leaves jobs running."""
        drawing = None
        if is_notebook():
            from IPython.display import display

            drawing = display(self, display_id=True)

        drawn, drawn_at = self.counts, -math.inf

        def has_ended() -> bool:
            nonlocal drawn, drawn_at
            ended, total = self._progress()
            if not drawing:
                bar.draw(ended, total, self._summary())
            elif self.counts != drawn and (ended == total or time.monotonic() - drawn_at >= REDRAW_SECONDS_MIN):
                drawing.update(self)
                drawn, drawn_at = self.counts, time.monotonic()
            return ended == total

        def look(connection: Connection) -> Iterator[bool]:
            self._apply(connection, routes.GET_JOB_SET)
            yield has_ended()

        def listen() -> Iterator[bool]:
            with waiter.open(routes.LIST_EVENTS, queue=self.queue, set=self.name, after=self._view["lastSeq"]) as feed:
                while True:
                    if page := feed.receive():
                        self._view.update(counts=page["counts"], lastSeq=page["lastSeq"])
                    yield has_ended()

        waiter = Waiter(self._connection, timeout, lambda: f"job set {self.name} has {self._summary()}")
        with ProgressBar() as bar:
            waiter.until_true(look, listen)
        return self

    def jobs(self) -> list[Job]:
        """The jobs as they are now, oldest first."""
        return list_jobs(self._connection, None, queue=self.queue, jobSet=self.name)[::-1]

    def rows(self) -> list[dict[str, Any]]:
        """A dict for each job, ready for `pandas.DataFrame`, with a column for each label, swept name and metric.

        A swept name that is also a standard column, such as `name`, becomes `label_name`. A metric whose name is
        taken becomes `metric_NAME`.
        """
        jobs = self.jobs()
        rows = []
        for job in jobs:
            row = row_of(job._tracked)
            labels = {**job.raw["spec"].get("labels", {}), **self._points.get(job.id, {})}
            columns = {f"label_{name}" if name in row else name: value for name, value in labels.items()}
            rows.append({"id": job.id, **columns, **row})
        return with_metrics(rows, (job.raw for job in jobs))

    def download(
        self, to: str | os.PathLike[str] = ".", *, timeout: float | None = None, only: str | Iterable[str] | None = None
    ) -> list[Path]:
        """Waits for the jobs, and writes each one's outputs in a folder named by its id."""
        started = time.monotonic()
        ended, total = self.refresh()._progress()
        if ended < total:
            self.wait(timeout)
        folder = Path(to).expanduser()
        globs = only if only is None or isinstance(only, str) else list(only)
        paths = []
        for job in self.jobs():
            paths += download_when_stored(job._tracked, folder / str(job.id), None, time_left(timeout, started), globs)
        describe_download(paths, folder)
        return paths

    def __iter__(self) -> Iterator[Job]:
        return iter(self.jobs())

    def __repr__(self) -> str:
        return f"<labq.JobSet {self.name}: {self._summary()}>"

    def _repr_html_(self) -> str:
        return draw_counts(f"Job set {self.name}", self.counts, self._summary())

    def _apply(self, connection: Connection, route: routes.Route) -> None:
        self._view = connection.call(route, queue=self.queue, set=self.name)

    def _progress(self) -> tuple[int, int]:
        return sum(self.counts.get(state, 0) for state in ENDED_STATES), sum(self.counts.values())

    def _summary(self) -> str:
        return ", ".join(f"{count:,} {state}" for state, count in self.counts.items() if count) or "no jobs"
