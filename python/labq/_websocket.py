"""As much of a WebSocket client (RFC 6455) as labq needs. The standard library has none."""

from __future__ import annotations

import base64
import hashlib
import io
import math
import os
import socket
import struct
import time
import urllib.parse
import urllib.request
from contextlib import closing, suppress
from http.client import HTTPConnection, HTTPException, HTTPResponse, HTTPSConnection

from ._connection import SILENCE_SECONDS_MAX, Connection, proxy_opener, refusal_of, tls_context, unanswered
from ._errors import RequestError, TransientError

PING_INTERVAL_SECONDS = 15
READ_BYTES = 256 * 1024
# Cloudflare's own limit.
MESSAGE_BYTES_MAX = 32 * 2**20
HANDSHAKE_SUFFIX = "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
TEXT, BINARY, CLOSE, PING, PONG = 1, 2, 8, 9, 10
FINAL = MASKED = 0x80
NORMAL_CLOSURE = 1000


class ClosedError(TransientError):
    """The other end has closed the socket."""

    def __init__(self, payload: bytes) -> None:
        super().__init__("the connection was closed", "dropped")
        self.close_code = int.from_bytes(payload[:2], "big")
        self.reason = payload[2:].decode(errors="replace")


class WebSocket:
    """Raises TransientError when the connection breaks or goes silent, or cannot send by `deadline`."""

    def __init__(self, connection: Connection, path: str, deadline: float) -> None:
        self.deadline = deadline
        self._url = connection.url
        self._socket = upgrade(connection, path, self._patience_seconds())
        self._unread = bytearray()
        self._fragments = bytearray()
        self._is_text = False
        self._ping_at = time.monotonic() + PING_INTERVAL_SECONDS
        self._is_awaiting_pong = False
        self._is_within_frame = False

    def send(self, message: str | bytes) -> None:
        if isinstance(message, str):
            self._send_frame(TEXT, message.encode())
        else:
            self._send_frame(BINARY, message)

    def receive(self, until: float) -> str | bytes | None:
        """The next message, or None once the monotonic clock has reached `until`. It reads at least once."""
        has_read = False
        while True:
            while frame := self._take_frame():
                message = self._assemble(*frame)
                if message is not None and message != "pong":
                    return message
            if has_read and time.monotonic() >= until:
                return None
            self._read_some(until)
            has_read = True

    def fileno(self) -> int:
        return self._socket.fileno()

    def interrupt(self) -> None:
        """For another thread: ends a wait for a message, as if the connection had broken."""
        with suppress(OSError):
            # The method of an SSL socket would discard state that the reading thread uses.
            socket.socket.shutdown(self._socket, socket.SHUT_RD)

    def leave(self) -> None:
        """Closes normally, without waiting for the server's answer."""
        self.deadline = time.monotonic()
        self.close()

    def close(self) -> bool:
        """Closes normally, and returns whether the server answered in kind by the deadline."""
        try:
            # After an interrupted send, the server would read the close as the rest of that frame.
            if not self._is_within_frame:
                self._send_frame(CLOSE, NORMAL_CLOSURE.to_bytes(2, "big"))
                while time.monotonic() < self.deadline and self.receive(self.deadline) is not None:
                    pass
        except TransientError as error:
            return isinstance(error, ClosedError) and error.close_code == NORMAL_CLOSURE
        finally:
            self.drop()
        return False

    def drop(self) -> None:
        self._socket.close()

    def _patience_seconds(self, until: float = math.inf) -> float:
        # A timeout of 0 would make the socket non-blocking.
        return max(0.001, min(SILENCE_SECONDS_MAX, min(until, self.deadline) - time.monotonic()))

    def _send_frame(self, opcode: int, payload: bytes) -> None:
        unsent = memoryview(encode_frame(opcode, payload))
        self._is_within_frame = True
        try:
            # The timeout of `sendall` is for the whole frame, which a slow link could exceed.
            while unsent:
                self._socket.settimeout(self._patience_seconds())
                unsent = unsent[self._socket.send(unsent) :]
        except OSError as error:
            raise self._dropped(str(error)) from None
        self._is_within_frame = False

    def _read_some(self, until: float) -> None:
        try:
            self._socket.settimeout(self._patience_seconds(min(until, self._ping_at)))
            data = self._socket.recv(READ_BYTES)
        except socket.timeout:
            self._ping_if_due()
            return
        except OSError as error:
            raise self._dropped(str(error)) from None
        if not data:
            raise self._dropped("it was closed")
        self._unread += data
        self._ping_at = time.monotonic() + PING_INTERVAL_SECONDS
        self._is_awaiting_pong = False

    def _ping_if_due(self) -> None:
        if time.monotonic() < self._ping_at:
            return
        if self._is_awaiting_pong:
            raise self._dropped("it went silent")
        # Cloudflare answers this text without waking the Durable Object.
        self.send("ping")
        self._ping_at = time.monotonic() + PING_INTERVAL_SECONDS
        self._is_awaiting_pong = True

    def _take_frame(self) -> tuple[int, bytes] | None:
        """The first byte and the payload of the next frame, if all of it has arrived."""
        unread = self._unread
        if len(unread) < 2:
            return None
        start = {126: 4, 127: 10}.get(unread[1], 2)
        size = int.from_bytes(unread[2:start], "big") if start > 2 else unread[1]
        if len(self._fragments) + size > MESSAGE_BYTES_MAX:
            raise self._dropped("a message was too large")
        if len(unread) < start + size:
            return None
        frame = unread[0], bytes(unread[start : start + size])
        del unread[: start + size]
        return frame

    def _assemble(self, first_byte: int, payload: bytes) -> str | bytes | None:
        """The message that this frame completes, if any."""
        opcode = first_byte & 0x0F
        if opcode == CLOSE:
            raise ClosedError(payload)
        if opcode == PING:
            self._send_frame(PONG, payload)
        if opcode in (PING, PONG):
            return None
        if opcode in (TEXT, BINARY):
            self._is_text = opcode == TEXT
        if not first_byte & FINAL:
            self._fragments += payload
            return None
        message = bytes(self._fragments) + payload
        self._fragments.clear()
        return message.decode(errors="replace") if self._is_text else message

    def _dropped(self, cause: str) -> TransientError:
        return TransientError(f"lost the connection to {self._url}: {cause}", "dropped")


def encode_frame(opcode: int, payload: bytes) -> bytes:
    size = len(payload)
    if size < 126:
        header = struct.pack("!BB", FINAL | opcode, MASKED | size)
    elif size < 2**16:
        header = struct.pack("!BBH", FINAL | opcode, MASKED | 126, size)
    else:
        header = struct.pack("!BBQ", FINAL | opcode, MASKED | 127, size)
    mask = os.urandom(4)
    masked = bytearray(payload)
    # A table for each byte of the mask keeps the loop over the payload out of Python.
    for offset, key in enumerate(mask):
        masked[offset::4] = masked[offset::4].translate(bytes(byte ^ key for byte in range(256)))
    return header + mask + masked


def upgrade(connection: Connection, path: str, timeout_seconds: float) -> socket.socket:
    """Sends the opening handshake. A refusal raises what it would for any request."""
    url = connection.url
    key = base64.b64encode(os.urandom(16)).decode()
    proof = base64.b64encode(hashlib.sha1(f"{key}{HANDSHAKE_SUFFIX}".encode(), usedforsecurity=False).digest())
    headers = {"Connection": "Upgrade", "Upgrade": "websocket", "Sec-WebSocket-Version": "13", "Sec-WebSocket-Key": key}
    try:
        with closing(http_connection(url, timeout_seconds)) as http:
            http.request("GET", urllib.parse.urlsplit(url).path + path, headers={**connection.headers(), **headers})
            with HTTPResponse(http.sock) as response:
                # A buffered reader could swallow the first frames along with the headers.
                unbuffered = response.fp = response.fp.detach()  # type: ignore[assignment]
                response.begin()
                if response.status != 101:
                    response.fp = io.BufferedReader(unbuffered)
                    raise refusal_of(url, response)
            if response.headers.get("Sec-WebSocket-Accept") != proof.decode():
                raise RequestError(f"{url} did not answer as labq does; check the URL", "not_labq", 101)
            upgraded: socket.socket = http.sock
            http.sock = None
            return upgraded
    except (OSError, HTTPException) as error:
        raise unanswered(url, error) from None


class RouteFinder(urllib.request.BaseHandler):
    """Sends nothing, and gives the request back as urllib's proxy rules have left it."""

    def http_open(self, request: urllib.request.Request) -> urllib.request.Request:
        return request

    https_open = http_open


def http_connection(url: str, timeout_seconds: float) -> HTTPConnection:
    """urllib's own handlers replace the Connection header, and keep the socket to themselves."""
    opener = proxy_opener(url)
    opener.add_handler(RouteFinder())
    opener.add_handler(urllib.request.UnknownHandler())
    direct, routed = urllib.request.Request(url), opener.open(url)
    http: HTTPConnection
    if direct.type == "https":
        context = tls_context(os.environ.get("SSL_CERT_FILE"))
        http = HTTPSConnection(routed.host, timeout=timeout_seconds, context=context)
    else:
        http = HTTPConnection(routed.host, timeout=timeout_seconds)
    # A proxy passes an upgrade on only inside a tunnel, even for plain HTTP.
    if routed.host != direct.host:
        http.set_tunnel(direct.host, headers=dict(routed.headers))
    return http
