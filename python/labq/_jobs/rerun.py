"""Keyword arguments become the changes of a rerun. The server merges them into the old job's spec."""

from __future__ import annotations

import uuid
from collections.abc import Mapping

from .. import _routes as routes
from .._code.snapshot import send_snapshot
from .._connection import Connection, Json
from .._errors import LabqError
from .._notifying import warn_without_webhook
from .._spec import Command, build_spec, camel_case


def submit_rerun(connection: Connection, old: Json, command: Command | None, options: Mapping[str, object]) -> Json:
    changes = build_spec("" if command is None else command, options)
    if command is None:
        del changes["command"]
    include = changes.pop("include", [])
    # `build_spec` leaves None out. Here None removes what the old job had.
    for option, value in options.items():
        if value is None and option != "include":
            changes[camel_case(option)] = None
        elif isinstance(value, Mapping):
            changes[camel_case(option)] |= {name: None for name, entry in value.items() if entry is None}
    if isinstance(changes.get("resume"), bool):
        changes["resume"] = old["id"] if changes["resume"] else None
    key = changes.pop("key", None)

    if changes.get("code") is not None:
        deps = (changes if changes.get("conda") or changes.get("image") else old["spec"] | changes).get("deps")
        changes |= send_snapshot(connection, changes["code"], include, key is not None, [deps] if deps else [])
    elif include:
        raise LabqError("include has no meaning without code, the folder to send")
    changes["key"] = str(uuid.uuid4()) if key is None else key
    view: Json = connection.call(routes.RERUN_JOB, changes, id=old["id"])
    warn_without_webhook(connection, view["spec"])
    return view
