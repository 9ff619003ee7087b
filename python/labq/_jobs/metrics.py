"""What a job wrote to $LABQ_METRICS."""

from __future__ import annotations

import json
from collections.abc import Iterable

from .. import _routes as routes
from .._connection import Connection, Json


def last_values(view: Json) -> Json:
    # A scheduler of release 0.1.0 sends none.
    return dict(view.get("metrics", {}))


def read_series(connection: Connection, job_id: int, attempt: int | None) -> list[Json]:
    text = connection.read(routes.READ_METRICS, id=job_id, attempt=attempt)
    return [json.loads(line) for line in text.split(b"\n") if line]


def with_metrics(rows: list[Json], views: Iterable[Json]) -> list[Json]:
    """Adds each job's last values to its row. A metric has the same column in every row, and replaces no other."""
    values = [last_values(view) for view in views]
    names = dict.fromkeys(name for each in values for name in each)
    standing = {name for row in rows for name in row}
    taken = standing | set(names)
    columns = {}
    for name in names:
        column = name
        while name in standing and column in taken:
            column = f"metric_{column}"
        taken.add(column)
        columns[name] = column
    return [{**row, **{columns[name]: value for name, value in each.items()}} for row, each in zip(rows, values)]
