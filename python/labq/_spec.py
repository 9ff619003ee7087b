"""Keyword arguments become a job spec. The server checks the values."""

from __future__ import annotations

import difflib
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, Union

from ._connection import Json
from ._fields import LIST_OPTIONS, JobOptions, StrPath
from ._job import Job
from ._job_set import JobSet
from ._parsing import iso_moment, signal_name

Command = Union[str, Sequence[Union[StrPath, float]]]


def build_spec(command: Command, options: Mapping[str, object]) -> Json:
    """`code` and `include` are still local paths in the result. Options and entries that are None are left out."""
    if isinstance(command, str):
        spec: Json = {"command": command}
    else:
        spec = {"command": [str(to_json(word)) for word in to_list(command)]}
    for option, value in options.items():
        if option not in JobOptions.__annotations__:
            # The standard executors take max_workers, which is not what `workers` means here.
            meant = "max_parallel" if option == "max_workers" else option
            nearest = difflib.get_close_matches(meant, JobOptions.__annotations__, n=1)
            raise TypeError(f"unknown option {option}" + (f"; did you mean {nearest[0]}?" if nearest else ""))
        if isinstance(value, Mapping):
            value = {name: entry for name, entry in value.items() if entry is not None}
            if option == "inputs":
                value = {path: f"job:{each.id}" if isinstance(each, Job) else each for path, each in value.items()}
        if value is not None:
            spec[camel_case(option)] = to_json(to_list(value) if option in LIST_OPTIONS else value)
    for field, read in {"startAt": iso_moment, "warnSignal": signal_name}.items():
        if field in spec:
            spec[field] = read(spec[field])
    move_sets_apart(spec)
    # The server fills in `cpus: 1`, so that value alone does not show a request.
    if spec.get("cpus") == 1:
        spec["cpusRequested"] = True
    return spec


def move_sets_apart(spec: Json) -> None:
    """Moves each `set:NAME` from a list of ids to the field for sets, as from `after` to `afterSets`."""
    for field in ("after", "afterAny", "afterFailure", "afterStart"):
        sets = [each for each in spec.get(field, []) if isinstance(each, str) and each.startswith("set:")]
        if sets:
            spec[field] = [each for each in spec[field] if each not in sets]
            spec[f"{field}Sets"] = [each.removeprefix("set:") for each in sets]


def camel_case(option: str) -> str:
    return re.sub("_(.)", lambda match: match[1].upper(), option)


def to_list(value: object) -> list[object]:
    if isinstance(value, (set, frozenset)):
        # A set's order differs between runs, and submitting a key again needs an identical spec.
        return sorted(value, key=repr)
    return list(value) if isinstance(value, Iterable) and not isinstance(value, (str, bytes, JobSet)) else [value]


def to_json(value: Any) -> Any:
    if isinstance(value, Job):
        return value.id
    if isinstance(value, JobSet):
        return f"set:{value.queue}/{value.name}"
    if isinstance(value, (os.PathLike, bytes)):
        return os.fsdecode(value)
    if isinstance(value, Mapping):
        return {name: to_json(each) for name, each in value.items()}
    if isinstance(value, list):
        return [to_json(each) for each in value]
    # `json` cannot encode NumPy's scalars; `item` turns them into Python numbers.
    return value.item() if hasattr(value, "item") else value
