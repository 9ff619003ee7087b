"""Keyword arguments become the changes to a job."""

from __future__ import annotations

from collections.abc import Mapping

from .._connection import Json
from .._spec import build_spec, camel_case

DEPENDENCY_OPTIONS = ("after", "after_any", "after_failure", "after_start", "any_dependency", "singleton")
OTHER_OPTIONS = ("name", "priority", "time_limit_seconds", "start_at", "max_parallel")


def build_changes(options: Mapping[str, object]) -> Json:
    for option in options:
        if option not in DEPENDENCY_OPTIONS + OTHER_OPTIONS:
            raise TypeError(f"{option} cannot be changed; these can: {', '.join(OTHER_OPTIONS + DEPENDENCY_OPTIONS)}")
    fields = build_spec("", options)
    del fields["command"]
    changes = {field: fields.pop(field, None) for field in map(camel_case, set(options) & set(OTHER_OPTIONS))}
    if set(options) & set(DEPENDENCY_OPTIONS):
        changes["dependencies"] = fields
    return {**changes, "mayShorten": True}
