"""Generated from src/protocol/job-spec-table.ts by `npm test -- test/cli/python-fields --update`. Do not edit."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TypedDict, Union

from ._job import Job
from ._job_set import JobSet

StrPath = Union[str, "os.PathLike[str]"]


class JobOptions(TypedDict, total=False):
    name: str | None
    labels: Mapping[str, object] | None
    key: str | None
    queue: str | None
    job_set: str | None
    max_parallel: int | None
    type: str | None
    slot_pool: str | None
    priority: int | None
    tier: str | None
    held: bool | None
    after: Job | JobSet | int | str | Iterable[Job | JobSet | int | str] | None
    after_any: Job | JobSet | int | str | Iterable[Job | JobSet | int | str] | None
    after_failure: Job | JobSet | int | str | Iterable[Job | JobSet | int | str] | None
    after_start: Job | JobSet | int | str | Iterable[Job | JobSet | int | str] | None
    any_dependency: bool | None
    singleton: bool | None
    start_at: datetime | timedelta | str | None
    leader_only: bool | None
    exclusive: bool | None
    nodes: int | None
    gpus: int | None
    vram_gb: float | None
    min_vram_gb: float | None
    gpu_backend: str | None
    gpu_models: str | Iterable[str] | None
    cpus: float | None
    memory_gb: float | None
    worker_labels: Mapping[str, object] | None
    workers: str | Iterable[str] | None
    exclude_workers: str | Iterable[str] | None
    require_paths: StrPath | Iterable[StrPath] | None
    code: StrPath | None
    workdir: StrPath | None
    deps: StrPath | None
    conda: StrPath | None
    image: StrPath | None
    inputs: Mapping[str, object] | None
    resume: int | None
    outputs: StrPath | Iterable[StrPath] | None
    env: Mapping[str, object] | None
    secrets: str | Iterable[str] | None
    time_limit_seconds: float | None
    grace_seconds: float | None
    warn_signal: str | int | None
    warn_before_seconds: float | None
    warn_target: str | None
    retries: int | None
    offline_limit_seconds: float | None
    preemptible: bool | None
    notify: bool | None
    notify_on: str | Iterable[str] | None
    include: StrPath | Iterable[StrPath] | None


LIST_OPTIONS = {
    "after",
    "after_any",
    "after_failure",
    "after_start",
    "gpu_models",
    "workers",
    "exclude_workers",
    "require_paths",
    "outputs",
    "secrets",
    "notify_on",
    "include",
}

# The cell magic's flags that take a value: the option that each sets, and the kind of its value.
FLAGS = {
    "--name": ("name", "text"),
    "--label": ("labels", "pairs"),
    "--key": ("key", "text"),
    "--queue": ("queue", "text"),
    "--job-set": ("job_set", "text"),
    "--max-parallel": ("max_parallel", "count"),
    "--type": ("type", "word"),
    "--slot-pool": ("slot_pool", "text"),
    "--priority": ("priority", "integer"),
    "--tier": ("tier", "word"),
    "--after": ("after", "ids"),
    "--after-any": ("after_any", "ids"),
    "--after-failure": ("after_failure", "ids"),
    "--after-start": ("after_start", "ids"),
    "--start-at": ("start_at", "moment"),
    "--nodes": ("nodes", "count"),
    "--gpus": ("gpus", "count"),
    "--vram": ("vram_gb", "gigabytes"),
    "--min-vram": ("min_vram_gb", "gigabytes"),
    "--gpu-backend": ("gpu_backend", "word"),
    "--gpu-models": ("gpu_models", "names"),
    "--cpus": ("cpus", "number"),
    "--memory": ("memory_gb", "gigabytes"),
    "--worker-label": ("worker_labels", "pairs"),
    "--worker": ("workers", "names"),
    "--exclude-worker": ("exclude_workers", "names"),
    "--require-path": ("require_paths", "paths"),
    "--code": ("code", "path"),
    "--workdir": ("workdir", "path"),
    "--deps": ("deps", "path"),
    "--conda": ("conda", "path"),
    "--image": ("image", "path"),
    "--input": ("inputs", "pairs"),
    "--output": ("outputs", "paths"),
    "--env": ("env", "pairs"),
    "--secret": ("secrets", "names"),
    "--time-limit": ("time_limit_seconds", "seconds"),
    "--grace": ("grace_seconds", "seconds"),
    "--warn-signal": ("warn_signal", "signal"),
    "--warn-before": ("warn_before_seconds", "seconds"),
    "--warn-target": ("warn_target", "word"),
    "--retries": ("retries", "count"),
    "--offline-limit": ("offline_limit_seconds", "seconds"),
    "--notify-on": ("notify_on", "names"),
    "--include": ("include", "paths"),
}

SWITCHES = {
    "--held": "held",
    "--any-dependency": "any_dependency",
    "--singleton": "singleton",
    "--leader-only": "leader_only",
    "--exclusive": "exclusive",
    "--preemptible": "preemptible",
    "--notify": "notify",
    "--no-code": "no_code",
}
