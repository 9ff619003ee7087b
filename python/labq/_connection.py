"""Requests, and when to repeat them."""

from __future__ import annotations

import io
import ipaddress
import json
import os
import random
import re
import ssl
import time
import urllib.error
import urllib.parse
import urllib.request
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from email.utils import parsedate_to_datetime
from functools import lru_cache
from http.client import HTTPException, HTTPResponse
from typing import IO, Any, TypeVar

from ._errors import RequestError, TransientError
from ._progress import say
from ._routes import Route
from ._version import __version__

SILENCE_SECONDS_MAX = 30
PATIENCE_SECONDS = 15
FIRST_DELAY_SECONDS = 0.2
DELAY_SECONDS_MAX = 10
CHUNK_BYTES = 256 * 1024
LONG_WAIT_SECONDS = 10
# Whatever Retry-After says. A limit that lasts until midnight may be lifted long before.
RETRY_AFTER_SECONDS_MAX = 180
QUOTA_RETRY_SECONDS = 120
DAY_SECONDS = 86_400

Json = dict[str, Any]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Connection:
    url: str
    token: str = field(repr=False)
    patience_seconds: float = PATIENCE_SECONDS
    silence_seconds: float = SILENCE_SECONDS_MAX

    @property
    def once(self) -> Connection:
        """For a caller with a loop and a deadline of its own."""
        return replace(self, patience_seconds=0)

    def call(self, route: Route, body: Json | None = None, **parameters: object) -> Json:
        content = None if body is None else io.BytesIO(json.dumps(body, allow_nan=False).encode())
        page = self._exchange(route, parameters, content, "application/json")
        try:
            answer = json.loads(page)
        except ValueError:
            answer = None
        if not isinstance(answer, dict):
            raise RequestError(f"{self.url} did not answer as labq does; check the URL", "not_labq", 200)
        return answer

    def read(self, route: Route, **parameters: object) -> bytes:
        return self._exchange(route, parameters)

    def upload(self, route: Route, content: IO[bytes], **parameters: object) -> None:
        self._exchange(route, parameters, content, "application/octet-stream")

    def stream(self, route: Route, **parameters: object) -> Iterator[bytes]:
        """One try, which can end early without an error: the caller knows the size, and where to resume."""
        with self._open(route, parameters) as response:
            while chunk := response.read1(CHUNK_BYTES):
                yield chunk

    def retry(self, send: Callable[[], Result], is_idempotent: bool = True) -> Result:
        deadline = None
        delay_seconds = FIRST_DELAY_SECONDS
        while True:
            try:
                return send()
            except TransientError as error:
                # From the first failure, so that a long upload that breaks is tried again too.
                deadline = deadline or time.monotonic() + self.patience_seconds
                pause_seconds = error.retry_after_seconds + delay_seconds * random.uniform(0.5, 1)
                if not (is_idempotent or error.status == 429) or time.monotonic() + pause_seconds > deadline:
                    raise
                if error.retry_after_seconds >= LONG_WAIT_SECONDS:
                    say(f"{error}; trying again in {pause_seconds:.0f} s")
            time.sleep(pause_seconds)
            delay_seconds = min(2 * delay_seconds, DELAY_SECONDS_MAX)

    def _exchange(self, route: Route, parameters: Json, content: IO[bytes] | None = None, kind: str = "") -> bytes:
        def send() -> bytes:
            with self._open(route, parameters, content, kind) as response:
                return response.read()

        return self.retry(send, route.is_idempotent)

    @contextmanager
    def _open(
        self, route: Route, parameters: Json, content: IO[bytes] | None = None, kind: str = ""
    ) -> Iterator[HTTPResponse]:
        headers = self.headers()
        if content is not None:
            headers.update({"Content-Type": kind, "Content-Length": str(content.seek(0, os.SEEK_END))})
            content.seek(0)
        request = urllib.request.Request(self.url + route.fill(parameters), content, headers, method=route.method)
        try:
            with build_opener(self.url).open(request, timeout=self.silence_seconds) as response:
                if not 200 <= response.status < 300:
                    raise refusal_of(self.url, response)
                yield response
        except (OSError, HTTPException) as error:
            raise unanswered(self.url, error) from None

    def headers(self) -> dict[str, str]:
        # Cloudflare blocks urllib's own User-Agent.
        headers = {"User-Agent": f"labq-python/{__version__}", "Authorization": f"Bearer {self.token}"}
        access_id, secret = os.environ.get("CF_ACCESS_CLIENT_ID"), os.environ.get("CF_ACCESS_CLIENT_SECRET")
        if access_id and secret:
            headers.update({"CF-Access-Client-Id": access_id.strip(), "CF-Access-Client-Secret": secret.strip()})
        return headers


def build_opener(url: str) -> urllib.request.OpenerDirector:
    """It has no handler for redirects, since urllib's would send the token wherever one points."""
    opener = proxy_opener(url)
    opener.add_handler(urllib.request.HTTPHandler())
    opener.add_handler(urllib.request.HTTPSHandler(context=tls_context(os.environ.get("SSL_CERT_FILE"))))
    opener.add_handler(urllib.request.UnknownHandler())
    return opener


def proxy_opener(url: str) -> urllib.request.OpenerDirector:
    """Applies the proxy rules, and has no handler yet that sends."""
    opener = urllib.request.OpenerDirector()
    # A proxy would take a loopback address to mean its own machine.
    if not is_loopback(urllib.parse.urlsplit(url).hostname or ""):
        opener.add_handler(urllib.request.ProxyHandler())
    return opener


def is_loopback(host: str) -> bool:
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return f".{host}".rstrip(".").endswith(".localhost")
    return (getattr(address, "ipv4_mapped", None) or address).is_loopback


@lru_cache(maxsize=1)
def tls_context(_certificate_file: str | None) -> ssl.SSLContext:
    """Loading the certificates is slow. The argument makes a change of SSL_CERT_FILE count without a restart."""
    return ssl.create_default_context()


def unanswered(url: str, error: Exception) -> RequestError:
    cause = error.reason if isinstance(error, urllib.error.URLError) else error
    message = f"cannot reach {url}: {str(cause) or type(cause).__name__}"
    if "Tunnel connection failed: 407" in message:
        return proxy_refusal(url)
    if isinstance(cause, ssl.SSLCertVerificationError):
        return RequestError(f"{message}; for a private CA, set SSL_CERT_FILE", "unreachable")
    return TransientError(message, "unreachable")


def refusal_of(url: str, response: HTTPResponse) -> RequestError:
    status = response.status
    page = response.read(CHUNK_BYTES)
    try:
        problem = json.loads(page)["error"]
        code, message = problem["code"], problem["message"]
    except (ValueError, LookupError, TypeError):
        if limit := limit_in_page(page.decode(errors="replace"), status):
            return limit
        if status == 407:
            return proxy_refusal(url)
        code, message = "not_labq", f"{url} answered {status}, and the answer is not labq's"
        if status in (302, 401, 403):
            message += "; behind Cloudflare Access, set CF_ACCESS_CLIENT_ID and CF_ACCESS_CLIENT_SECRET"
    if status == 429 or (status >= 500 and code != "not_configured"):
        return transient(message, code, status, parse_retry_after(response.headers.get("Retry-After", "0")))
    return RequestError(message, code, status)


def transient(message: str, code: str, status: int, retry_after_seconds: float) -> TransientError:
    error = TransientError(message, code, status)
    error.retry_after_seconds = min(retry_after_seconds, RETRY_AFTER_SECONDS_MAX)
    return error


def limit_in_page(page: str, status: int) -> TransientError | None:
    """Cloudflare answers in the Worker's place, with text, HTML or JSON that has the error's number."""
    found = re.search(r"error[ _-]?(?:code)?\W{0,3}(1027|1102)\b", re.sub(r"<[^<>]*>", "", page), re.IGNORECASE)
    if not found:
        return None
    if found[1] == "1102":
        message = (
            "Cloudflare stopped the Worker (error 1102) at its limit on CPU time or memory, which resets with each "
            "request; if this keeps happening, an admin can raise the CPU limit with the Workers Paid plan"
        )
        return transient(message, "cloudflare_limit", status, LONG_WAIT_SECONDS)
    seconds = DAY_SECONDS - time.time() % DAY_SECONDS
    message = (
        "Cloudflare's daily limit on Worker requests (error 1027) is used up until 00:00 UTC, "
        f"in {seconds // 3600:.0f}h{seconds % 3600 // 60:.0f}m; an admin can lift it with the Workers Paid plan"
    )
    return transient(message, "cloudflare_limit", status, min(seconds, QUOTA_RETRY_SECONDS))


def proxy_refusal(url: str) -> RequestError:
    remedy = f"set {urllib.parse.urlsplit(url).scheme.upper()}_PROXY to http://USER:PASSWORD@HOST:PORT"
    return RequestError(f"the proxy needs a valid user name and password (407); {remedy}", "proxy_authentication", 407)


def parse_retry_after(text: str) -> float:
    try:
        return int(text) if text.isdigit() else max(0, parsedate_to_datetime(text).timestamp() - time.time())
    except (ValueError, TypeError):
        return 0
