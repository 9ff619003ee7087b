"""Waits on a socket, which costs no request and lets the Scheduler hibernate, and polls while it has none."""

from __future__ import annotations

import json
import math
import selectors
import threading
import time
from collections.abc import Callable, Generator, Iterable, Iterator
from contextlib import closing, contextmanager, suppress
from dataclasses import replace
from typing import TypeVar

from ._connection import Connection, Json
from ._errors import RequestError, TransientError, WaitTimeoutError
from ._progress import say
from ._routes import Route
from ._websocket import WebSocket

# Every request is billed, so the pause between polls grows with the time spent without a socket.
PAUSE_SECONDS_MIN = 0.25
PAUSE_SECONDS_MAX = 30
PAUSE_PER_SECOND_POLLED = 0.1
# A proxy may hold a handshake, or its first message, for ever.
GREETING_SECONDS_MAX = 5
# A socket that lasted this long is replaced at once. After any other, the delay doubles.
STEADY_SECONDS = 10
RECONNECT_SECONDS_MAX = 300
# How often a wait looks at the clock. That sends nothing.
TICK_SECONDS = 0.25
# A tick that took this long was the machine asleep.
SLEEP_SECONDS_MIN = 5
# How far a request may run past a wait's timeout.
OVERRUN_SECONDS_MAX = 3

News = TypeVar("News")


class Waiter:
    """One wait. An outage of any length does not end it. Only `close` is for other threads."""

    def __init__(
        self,
        connection: Connection,
        timeout_seconds: float | None = None,
        describe: Callable[[], str] = str,
        pause_seconds_max: float = PAUSE_SECONDS_MAX,
    ) -> None:
        self._connection = connection.once
        self._timeout_seconds = timeout_seconds
        self._describe = describe
        self._pause_seconds_max = pause_seconds_max
        self._polling_since = time.monotonic()
        self._deadline = math.inf if timeout_seconds is None else self._polling_since + timeout_seconds
        self._outage: TransientError | None = None
        self._connect_at = 0.0
        self._reconnect_seconds = 0.0
        self._socket: WebSocket | None = None
        self._socket_lock = threading.Lock()
        self.is_closed = False

    def until_true(self, look: Callable[[Connection], Iterable[bool]], listen: Callable[[], Iterable[bool]]) -> None:
        with closing(self.run(look, listen)) as answers:
            any(answers)

    def run(
        self, look: Callable[[Connection], Iterable[News]], listen: Callable[[], Iterable[News]]
    ) -> Generator[News, None, None]:
        """Yields what `look` finds by requests and `listen` hears on the socket of `open`, until closed or timed out.

        It looks before each socket and at the timeout. So a refusal is always a request's, and a socket may fail in
        any way: a deploy, a proxy that blocks it and a Scheduler that is too old are all the same here.
        """
        while not self.is_closed:
            yield from self._look(look)
            if time.monotonic() >= self._deadline:
                outage = f"; {self._outage}" if self._outage else ""
                raise WaitTimeoutError(f"{self._describe()} after {self._timeout_seconds:g} s{outage}")
            if self._outage is None and time.monotonic() >= self._connect_at and not self.is_closed:
                yield from self._listen(listen)
            else:
                self._pause()

    def close(self) -> None:
        with self._socket_lock:
            self.is_closed = True
            if self._socket:
                self._socket.interrupt()

    def connect(self, path: str) -> WebSocket:
        socket = WebSocket(self._connection, path, min(self._deadline, time.monotonic() + GREETING_SECONDS_MAX))
        socket.deadline = self._deadline
        return socket

    @contextmanager
    def open(self, route: Route, *, files: bool = False, **parameters: object) -> Iterator[Feed]:
        """With `files`, the socket also tells when logs and outputs have been stored."""
        with closing(Feed(self.connect(route.fill({**parameters, "files": "true" if files else None})), self)) as feed:
            try:
                with self._socket_lock:
                    self._socket = feed.socket
                if files and not feed.greeting().get("watchesFiles"):
                    raise TransientError("the scheduler does not tell when files are stored", "dropped")
                yield feed
            finally:
                with self._socket_lock:
                    self._socket = None

    def seconds_left(self) -> float:
        return 0 if self.is_closed else self._deadline - time.monotonic()

    def _look(self, look: Callable[[Connection], Iterable[News]]) -> Iterator[News]:
        silence_seconds = min(self._connection.silence_seconds, max(0, self.seconds_left()) + OVERRUN_SECONDS_MAX)
        try:
            yield from look(replace(self._connection, silence_seconds=silence_seconds))
            self._outage = None
        except TransientError as error:
            if self._outage is None or self._outage.code != error.code:
                say(f"{error}; jobs are not affected, and labq carries on when the connection is back")
            self._outage = error

    def _listen(self, listen: Callable[[], Iterable[News]]) -> Iterator[News]:
        # The wall clock, since a socket that was open while the machine slept has lasted too.
        started = time.time()
        with suppress(RequestError):
            yield from listen()
        if time.time() - started >= STEADY_SECONDS:
            self._polling_since, self._reconnect_seconds = time.monotonic(), 0
        self._connect_at = time.monotonic() + self._reconnect_seconds
        self._reconnect_seconds = min(max(1, 2 * self._reconnect_seconds), RECONNECT_SECONDS_MAX)

    def _pause(self) -> None:
        polled_seconds = time.monotonic() - self._polling_since
        seconds = min(max(PAUSE_SECONDS_MIN, polled_seconds * PAUSE_PER_SECOND_POLLED), self._pause_seconds_max)
        until = time.monotonic() + seconds + (self._outage.retry_after_seconds if self._outage else 0)
        while (left_seconds := min(until - time.monotonic(), self.seconds_left())) > 0:
            time.sleep(min(left_seconds, TICK_SECONDS))


class Feed:
    """The messages of a socket that the Scheduler greets at once. Raises TransientError when it is of no more use."""

    def __init__(self, socket: WebSocket, waiter: Waiter) -> None:
        self.socket = socket
        self._waiter = waiter
        self._greeted_by = time.monotonic() + GREETING_SECONDS_MAX

    def greeting(self) -> Json:
        while (message := self.receive()) is None:
            pass
        return message

    def receive(self, others: Iterable[WebSocket] = ()) -> Json | None:
        """The next message. None after a tick without one, or as soon as one of `others` can be read."""
        if self._waiter.seconds_left() <= 0:
            raise TransientError("the wait is over", "dropped")
        # The monotonic clock stands still while a laptop sleeps.
        started = time.time()
        message = self.socket.receive(0)
        if message is None:
            with selectors.DefaultSelector() as selector:
                for socket in (self.socket, *others):
                    selector.register(socket, selectors.EVENT_READ)
                selector.select(min(TICK_SECONDS, self._waiter.seconds_left()))
            if time.time() - started >= SLEEP_SECONDS_MIN or time.monotonic() >= self._greeted_by:
                raise TransientError("the socket is probably dead", "dropped")
            return None
        self._greeted_by = math.inf
        try:
            return {**json.loads(message)}
        except (ValueError, TypeError):
            raise TransientError("the socket's message is not labq's", "dropped") from None

    def close(self) -> None:
        self.socket.leave()


def time_left(timeout_seconds: float | None, started: float) -> float | None:
    return None if timeout_seconds is None else max(0, round(timeout_seconds - (time.monotonic() - started), 1))
