from __future__ import annotations

from contextlib import suppress

from . import _routes as routes
from ._connection import Connection, Json
from ._errors import LabqError
from ._progress import say

_warned: set[Connection] = set()


def warn_without_webhook(connection: Connection, spec: Json) -> None:
    """Warns once for each login, so that a loop of submits prints one line."""
    if not spec.get("notify", spec.get("notifyOn")) or connection in _warned:
        return
    # A warning is not worth failing a submit.
    with suppress(LabqError):
        if not connection.once.call(routes.GET_WEBHOOK)["isSet"]:
            _warned.add(connection)
            say("you have no webhook, so you will not be notified unless you set one with Client.set_webhook(url)")
