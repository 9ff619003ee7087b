"""What the client last heard of a job, and waiting for that to change."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator

from .. import _routes as routes
from .._connection import Connection, Json
from .._progress import say
from .._waiting import Feed, Waiter
from .._websocket import WebSocket

ENDED_STATES = ("succeeded", "failed", "cancelled")


class TrackedJob:
    def __init__(self, connection: Connection, view: Json) -> None:
        self.connection = connection
        self.view = view
        self.id = int(view["id"])
        self._told_reason: str | None = None

    @property
    def state(self) -> str:
        return str(self.view["state"])

    @property
    def reason(self) -> str | None:
        return str(self.view["reason"]["message"]) if self.view["reason"] else None

    def has_ended(self) -> bool:
        return self.state in ENDED_STATES

    def update(self, connection: Connection) -> None:
        self.view = connection.call(routes.GET_JOB, id=self.id)
        self._tell_reason()

    def hear(self, feed: Feed, others: Iterable[WebSocket] = ()) -> bool:
        """Whether the socket sent a new state of the job."""
        if (view := feed.receive(others)) is None:
            return False
        # A watcher is not shown the values of `env`, which never change.
        if "env" in self.view["spec"]:
            view["spec"]["env"] = self.view["spec"]["env"]
        self.view = view
        self._tell_reason()
        return True

    def wait_until(self, condition: Callable[[], bool], timeout: float | None, *, files: bool = False) -> None:
        """Checks at each change of state, and with `files` whenever a log or outputs have been stored."""

        def look(connection: Connection) -> Iterator[bool]:
            self.update(connection)
            yield condition()

        def listen() -> Iterator[bool]:
            with waiter.open(routes.WATCH_JOB, files=files, id=self.id) as feed:
                while True:
                    yield self.hear(feed) and condition()

        waiter = Waiter(self.connection, timeout, self.describe_wait)
        waiter.until_true(look, listen)

    def describe(self) -> str:
        outcome = "was cancelled" if self.state == "cancelled" else self.state
        return f"job {self.id} {outcome}" + (f": {self.reason}" if self.reason else "")

    def describe_wait(self) -> str:
        if self.has_ended():
            return f"job {self.id} has ended, but its worker is still uploading"
        return f"job {self.id} is still {self.state}" + (f" ({self.reason})" if self.reason else "")

    def _tell_reason(self) -> None:
        code = (self.view["reason"] or {}).get("code")
        if self.state == "queued" and code not in (None, "offered", self._told_reason):
            say(f"job {self.id} is waiting: {self.reason}")
            self._told_reason = code
