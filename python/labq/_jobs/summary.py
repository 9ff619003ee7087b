"""A job in brief: as a table's row, and as a notebook shows it."""

from __future__ import annotations

import shlex
from datetime import datetime

from .._connection import Json
from .._notebook.html import draw_fields
from .tracked import TrackedJob


def row_of(job: TrackedJob) -> Json:
    started_at, finished_at = parse_time(job.view["startedAt"]), parse_time(job.view["finishedAt"])
    return {
        "id": job.id,
        "name": job.view["spec"].get("name"),
        "state": job.state,
        "exit_code": job.view["exitCode"],
        "reason": job.reason,
        "attempt": job.view["attempt"],
        "worker": ", ".join(placement["worker"] for placement in job.view["placements"]) or None,
        "peak_vram_mib": job.view["usage"].get("peakVramMiB"),
        "submitted_at": parse_time(job.view["submittedAt"]),
        "started_at": started_at,
        "finished_at": finished_at,
        "duration_seconds": (finished_at - started_at).total_seconds() if started_at and finished_at else None,
    }


def draw_job(job: TrackedJob) -> str:
    spec, row = job.view["spec"], row_of(job)
    command = spec["command"] if isinstance(spec["command"], str) else shlex.join(spec["command"])
    fields = {
        "Name": row["name"],
        "Command": command,
        "Reason": job.reason,
        "Exit code": job.view["exitCode"],
        "Worker": row["worker"],
        "Ran for": None if row["duration_seconds"] is None else f"{row['duration_seconds']:.1f} s",
        "Peak VRAM": None if row["peak_vram_mib"] is None else f"{row['peak_vram_mib']:,.0f} MB",
    }
    return draw_fields(f"Job {job.id}: {job.state}", fields)


def parse_time(text: str | None) -> datetime | None:
    return datetime.fromisoformat(text.replace("Z", "+00:00")) if text else None
