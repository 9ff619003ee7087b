"""The client's end of a visit: a process inside a running job. src/protocol/visit.ts defines the messages."""

from __future__ import annotations

import json
import math
import random
import struct
import time
import uuid
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import suppress

from .. import _routes as routes
from .._connection import CHUNK_BYTES, FIRST_DELAY_SECONDS, Connection, Json
from .._errors import LabqError, RequestError, TransientError, WaitTimeoutError
from .._progress import printable, say
from .._websocket import ClosedError, WebSocket

STDIN, STDOUT, STDERR = 0, 1, 2
# The stream, and how many bytes the sender has written so far of all that it received.
HEADER = struct.Struct("!BQ")
WINDOW_BYTES = 2 * 2**20
ACKNOWLEDGE_AFTER_BYTES = WINDOW_BYTES // 4
# How often the agent hears from an idle client, in the time after which it would hang up.
KEEP_ALIVES = 5
PAIRING_SECONDS_MAX = 15
RECONNECT_SECONDS_MAX = 3
HANG_UP_SECONDS_MAX = 3
BAD_MESSAGE, REVOKED = 4400, 4401
# The kind of visit that enters no job, and has a route of its own.
CHECKPOINTS = "checkpoints"


class Visit:
    """Goes on over a new socket when one is lost. Leaving its `with` block sends SIGHUP to a process that still runs.

    It has no thread: input is sent, and output acknowledged, only while the caller iterates over `output`.
    """

    def __init__(
        self,
        connection: Connection,
        job_id: int,
        rank: int,
        kind: str,
        request: Json,
        stdin: Iterable[bytes] = (),
        timeout_seconds: float | None = None,
    ) -> None:
        self._connection = connection
        self._job_id = job_id
        self._route = routes.READ_CHECKPOINTS if kind == CHECKPOINTS else routes.ENTER_JOB
        self._address: Json = {"id": job_id, "rank": rank, **({} if kind == CHECKPOINTS else {"kind": kind})}
        self._opening: Json = {"type": "open", "id": str(uuid.uuid4()), **request}
        self._timeout_seconds = timeout_seconds
        self._deadline = math.inf if timeout_seconds is None else time.monotonic() + timeout_seconds
        self._socket: WebSocket | None = None
        self._epoch: str | None = None
        self._may_be_running = False
        self._patience_seconds = connection.patience_seconds
        self._chunks = gather(stdin)
        # Sent, and kept until the agent has written it. It begins at the byte `_acknowledged`.
        self._in_flight: deque[bytes] = deque()
        self._acknowledged = 0
        self._sent = 0
        self._has_ended_input = False
        self._received = 0
        self._received_told = 0
        self._keep_alive_at = math.inf
        self.exit_code: int | None = None

    def __enter__(self) -> Visit:
        return self

    def __exit__(self, *_: object) -> None:
        if self._close() or not self._may_be_running:
            return
        # The agent takes a broken socket for an outage, and would let the process run on for minutes.
        self._deadline = time.monotonic() + HANG_UP_SECONDS_MAX
        try:
            with suppress(LabqError):
                self._open(is_resumed=True)
        finally:
            self._close()

    def output(self) -> Iterator[tuple[int, bytes]]:
        """Each piece of output with its stream, once and in order. Sets `exit_code` at the end."""
        failing_since = None
        delay_seconds = FIRST_DELAY_SECONDS
        is_away = False
        while self.exit_code is None:
            try:
                socket = self._resume()
                failing_since, delay_seconds, is_away = None, FIRST_DELAY_SECONDS, False
                yield from self._converse(socket)
            except RequestError as error:
                self._require_transient(error)
                failing_since = failing_since or time.monotonic()
                pause_seconds = getattr(error, "retry_after_seconds", 0) + delay_seconds * random.uniform(0.5, 1)
                if time.monotonic() + pause_seconds > failing_since + self._patience_seconds:
                    raise
                # Most sockets that drop are replaced at once, and nobody needs to know.
                if self._epoch is not None and error.code != "dropped" and not is_away:
                    is_away = True
                    say(f"{error}; trying again")
                time.sleep(max(0, min(pause_seconds, self._deadline - time.monotonic())))
                delay_seconds = min(2 * delay_seconds, RECONNECT_SECONDS_MAX)
                self._require_time()

    def _require_transient(self, error: RequestError) -> None:
        if self._socket:
            self._socket.drop()
            self._socket = None
        if isinstance(error, ClosedError) and error.close_code in (BAD_MESSAGE, REVOKED):
            self._may_be_running = False
            raise self._failure(error.reason or "the worker has hung up") from None
        if self._epoch is not None and error.status == 409:
            self._may_be_running = False
            raise RequestError(f"{error}; the end of the output may be missing", error.code, error.status) from None
        if not isinstance(error, TransientError):
            raise error

    def _require_time(self) -> None:
        if time.monotonic() >= self._deadline:
            raise WaitTimeoutError(f"the command in job {self._job_id} had not ended after {self._timeout_seconds:g} s")

    def _open(self, is_resumed: bool) -> tuple[WebSocket, Json]:
        """A new socket, and the agent's `opened`."""
        path = self._route.fill({**self._address, "resume": str(is_resumed).lower()})
        socket = self._socket = WebSocket(self._connection, path, self._deadline)
        until = min(self._deadline, time.monotonic() + PAIRING_SECONDS_MAX)
        while (message := socket.receive(until)) is not None:
            if message == "paired":
                resume = {} if self._epoch is None else {"resume": {"epoch": self._epoch, "received": self._received}}
                self._may_be_running = True
                socket.send(json.dumps({**self._opening, **resume}))
            elif isinstance(message, str) and (answer := self._interpret(message)).get("type") == "opened":
                return socket, answer
        raise TransientError(f"the worker of job {self._job_id} does not answer", "dropped")

    def _resume(self) -> WebSocket:
        """Connects, and sends again the input that the agent has not received."""
        socket, opened = self._open(is_resumed=self._epoch is not None)
        if self._epoch not in (None, opened["epoch"]):
            raise self._failure("its agent has restarted, and may have lost bytes; the command has been hung up")
        self._epoch = opened["epoch"]
        self._patience_seconds = opened["abandonedAfterSeconds"]
        self._keep_alive_at = time.monotonic() + self._patience_seconds / KEEP_ALIVES
        offset = self._acknowledged
        for chunk in self._in_flight:
            if offset >= opened["received"]:
                self._send_chunk(socket, chunk)
            offset += len(chunk)
        # The last acknowledgement may have been lost, and left the agent's window full.
        if self._received:
            self._send_chunk(socket, b"")
        self._has_ended_input = False
        return socket

    def _converse(self, socket: WebSocket) -> Iterator[tuple[int, bytes]]:
        while self.exit_code is None:
            self._require_time()
            self._fill_window(socket)
            is_silent = time.monotonic() >= self._keep_alive_at
            if is_silent or self._received - self._received_told >= ACKNOWLEDGE_AFTER_BYTES:
                self._send_chunk(socket, b"")
            message = socket.receive(min(self._deadline, self._keep_alive_at))
            if isinstance(message, str):
                self._interpret(message)
            elif message is not None:
                if len(message) < HEADER.size:
                    raise self._failure("its worker sent a message that makes no sense")
                stream, written = HEADER.unpack_from(message)
                while self._in_flight and self._acknowledged + len(self._in_flight[0]) <= written:
                    self._acknowledged += len(self._in_flight.popleft())
                if data := message[HEADER.size :]:
                    self._received += len(data)
                    yield stream, data

    def _fill_window(self, socket: WebSocket) -> None:
        while not self._has_ended_input and self._sent - self._acknowledged < WINDOW_BYTES:
            if chunk := next(self._chunks, None):
                self._in_flight.append(chunk)
                self._sent += len(chunk)
                self._send_chunk(socket, chunk)
            else:
                socket.send(json.dumps({"type": "endOfInput"}))
                self._has_ended_input = True

    def _send_chunk(self, socket: WebSocket, chunk: bytes) -> None:
        """An empty chunk only acknowledges, and shows the agent that this end is still there."""
        socket.send(HEADER.pack(STDIN, self._received) + chunk)
        self._received_told = self._received
        self._keep_alive_at = time.monotonic() + self._patience_seconds / KEEP_ALIVES

    def _interpret(self, text: str) -> Json:
        """Acts on an `exit`. A newer agent may send a type that this client does not know."""
        try:
            message: Json = {**json.loads(text)}
        except (ValueError, TypeError):
            raise self._failure("its worker sent a message that makes no sense") from None
        if message.get("type") == "exit":
            self._may_be_running = False
            if message.get("code") is None or "error" in message:
                raise self._failure(message.get("error", "the command was killed"))
            self.exit_code = message["code"]
        return message

    def _failure(self, cause: str) -> LabqError:
        if self._route is routes.READ_CHECKPOINTS:
            return LabqError(f"cannot read the checkpoints of job {self._job_id}: {printable(cause)}")
        return LabqError(f"{'cannot enter' if self._epoch is None else 'left'} job {self._job_id}: {printable(cause)}")

    def _close(self) -> bool:
        """Whether the Relay has confirmed a normal close, which is what makes the agent hang up."""
        socket, self._socket = self._socket, None
        if socket is None:
            return False
        socket.deadline = time.monotonic() + HANG_UP_SECONDS_MAX
        return socket.close()


def gather(pieces: Iterable[bytes]) -> Iterator[bytes]:
    """Chunks of one size, and a shorter last one. Cloudflare bills each message, and limits its size."""
    held = bytearray()
    for piece in pieces:
        for start in range(0, len(piece), CHUNK_BYTES):
            held += piece[start : start + CHUNK_BYTES]
            if len(held) >= CHUNK_BYTES:
                yield bytes(held[:CHUNK_BYTES])
                del held[:CHUNK_BYTES]
    if held:
        yield bytes(held)
