"""Reads logs page by page, or as they grow from their agents. src/protocol/log-stream.ts defines the stream."""

from __future__ import annotations

import codecs
import json
import math
import time
from collections.abc import Callable, Iterator
from typing import TextIO

from .. import _routes as routes
from .._connection import Connection, Json
from .._errors import RequestError, TransientError
from .._progress import write
from .._websocket import ClosedError, WebSocket

LENGTH_BYTES = 4
END_OF_LOG = 4200
PAIRING_SECONDS_MAX = 15
FIRST_RETRY_SECONDS = 0.25
RETRY_SECONDS_MAX = 10


class LogReader:
    """One rank's log of one attempt. No byte is skipped or repeated, whatever request fails."""

    def __init__(self, connection: Connection, job_id: int, attempt: int | None, rank: int) -> None:
        self._connection = connection
        self._address: Json = {"id": job_id, "attempt": attempt, "rank": rank}
        self._offset = 0
        # A page can end in the middle of a character.
        self._decoder = codecs.getincrementaldecoder("utf-8")("replace")
        self.socket: WebSocket | None = None
        self._paired_by = math.inf
        self._stream_at = 0.0
        self._retry_seconds = FIRST_RETRY_SECONDS

    def read(self, is_last: bool) -> Iterator[str]:
        """What has been written since the previous read."""
        while page := self._connection.read(routes.READ_LOG, **self._address, offset=self._offset):
            self._offset += len(page)
            yield self._decoder.decode(page)
        if is_last and (rest := self._decoder.decode(b"", final=True)):
            yield rest

    def stream(self, connect: Callable[[str], WebSocket], is_live: bool) -> Iterator[str]:
        """What the agent has sent since the previous call. While no agent streams, it reads pages now and then."""
        try:
            # One try gets what there is of a rank that has ended or is out of contact.
            if not self.socket and time.monotonic() >= self._stream_at and (is_live or not self._stream_at):
                self.socket = connect(routes.STREAM_LOG.fill(self._address))
                self._paired_by = time.monotonic() + PAIRING_SECONDS_MAX
            if self.socket:
                yield from self._take(self.socket)
        except RequestError as error:
            self.hang_up()
            if isinstance(error, ClosedError) and error.close_code == END_OF_LOG:
                self._stream_at = math.inf
                return
            self._stream_at = time.monotonic() + self._retry_seconds
            self._retry_seconds = min(2 * self._retry_seconds, RETRY_SECONDS_MAX)
            yield from self.read(is_last=False)

    def hang_up(self) -> None:
        if self.socket:
            self.socket.leave()
            self.socket = None

    def _take(self, socket: WebSocket) -> Iterator[str]:
        """The agent answers each request once, so one message is all that can be waiting."""
        message = socket.receive(0)
        if message is None:
            if time.monotonic() >= self._paired_by:
                raise TransientError("the worker does not answer", "dropped")
            return
        self._paired_by = math.inf
        if isinstance(message, bytes):
            # The rest is an unfinished line, which may yet be redrawn.
            settled = message[LENGTH_BYTES : LENGTH_BYTES + int.from_bytes(message[:LENGTH_BYTES], "big")]
            self._offset += len(settled)
            self._retry_seconds = FIRST_RETRY_SECONDS
            yield self._decoder.decode(settled)
        socket.send(json.dumps({"offset": self._offset, "wait": True}))


class LogPrinter:
    """Prints one attempt's log at a time. With several nodes, prints whole lines, each prefixed with its rank."""

    def __init__(self, connection: Connection, job_id: int, attempt: int, nodes: int, file: TextIO) -> None:
        self._connection, self._job_id, self._nodes = connection, job_id, nodes
        self._file = file
        self.turn_to(attempt)

    def turn_to(self, attempt: int) -> None:
        self.attempt = attempt
        self._readers = [LogReader(self._connection, self._job_id, attempt, rank) for rank in range(self._nodes)]
        self._unfinished = [""] * self._nodes

    def print_news(self, is_last: bool) -> None:
        self.hang_up()
        for rank, reader in enumerate(self._readers):
            for text in reader.read(is_last):
                self._print(rank, text)
            if is_last and self._unfinished[rank]:
                self._print(rank, "\n")

    def stream_news(self, connect: Callable[[str], WebSocket], live_ranks: set[int]) -> None:
        for rank, reader in enumerate(self._readers):
            for text in reader.stream(connect, rank in live_ranks):
                self._print(rank, text)

    def sockets(self) -> list[WebSocket]:
        return [reader.socket for reader in self._readers if reader.socket]

    def hang_up(self) -> None:
        for reader in self._readers:
            reader.hang_up()

    def _print(self, rank: int, text: str) -> None:
        if len(self._readers) > 1:
            *lines, self._unfinished[rank] = (self._unfinished[rank] + text).split("\n")
            text = "".join(f"[{rank}] {line}\n" for line in lines)
        if text:
            write(text, self._file)
