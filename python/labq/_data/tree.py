"""Reads a stored tree. Its root, its pages and its chunks are each checked against the hash that names them."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, TypeVar

from .. import _routes as routes
from .._connection import Connection, Json
from .._errors import LabqError, RequestError, TransientError

FORMAT = 1
CHUNK_BYTES = 4 * 2**20
RANGES_PER_READ_MAX = 256
TRANSFER_PATIENCE_SECONDS = 120

# These take a ticket in place of a token, and so are not in /openapi.json.
READ_ROOT = routes.Route("GET", "/v1/tree")
READ_PAGE = routes.Route("GET", "/v1/tree/pages/{page}")
READ_CONTENT = routes.Route("GET", "/v1/tree/pages/{page}/content", ("ranges",))

# ("folder", path), ("link", path, target), or a chunk: ("file" or "executable", path, file's size, offset, hash).
# Each character of a path or a target is one byte.
Entry = tuple[Any, ...]
Result = TypeVar("Result")


@dataclass(frozen=True)
class Dataset:
    """One version of a stored folder. A job gets it with `inputs={"data": f"data:{name}@{version}"}`."""

    name: str
    version: int
    owner: str
    is_shared: bool
    files: int
    bytes: int


def dataset_of(view: Json) -> Dataset:
    return Dataset(view["name"], view["version"], view["owner"], view["isShared"], view["files"], view["bytes"])


def hash_of(content: bytes | bytearray) -> str:
    return hashlib.sha256(content).hexdigest()


def is_chunk(entry: Entry) -> bool:
    return entry[0] in ("file", "executable")


def length_of(entry: Entry) -> int:
    return int(min(CHUNK_BYTES, entry[2] - entry[3])) if is_chunk(entry) else 0


def invalid(why: str) -> LabqError:
    return LabqError(f"the stored folder is not valid: {why}")


class TreeReader:
    def __init__(self, connection: Connection, view: Json) -> None:
        self._connection = replace(connection, patience_seconds=TRANSFER_PATIENCE_SECONDS)
        self._view = view

    def pages(self) -> Iterator[tuple[int, list[Any], list[Entry]]]:
        """Each page's number, extents and entries."""
        head, _ = self._read_lines(READ_ROOT, self._view["tree"])
        if head["format"] != FORMAT:
            raise LabqError("the dataset is stored in a format that this labq does not know; upgrade it")
        for page, sha256 in enumerate(head["pages"]):
            extents, entries = self._read_lines(READ_PAGE, sha256, page=page)
            yield page, extents, [tuple(entry) for entry in entries]

    def read_chunks(self, page: int, wanted: list[tuple[int, Entry]], take: Callable[[Entry, bytes], None]) -> None:
        """`wanted` has each chunk with its start in the page's content. Goes on after a break."""
        left = wanted[::-1]
        while left:
            self._connection.retry(partial(self._with_ticket, partial(self._read_some, page, left, take)))

    def _read_some(
        self, page: int, left: list[tuple[int, Entry]], take: Callable[[Entry, bytes], None], ticketed: Connection
    ) -> None:
        """Fails only if nothing arrives, so a download that makes progress survives any number of drops."""
        ranges: list[list[int]] = []
        for start, chunk in reversed(left):
            if not ranges or ranges[-1][1] != start:
                if len(ranges) == RANGES_PER_READ_MAX:
                    break
                ranges.append([start, start])
            ranges[-1][1] += length_of(chunk)
        query = ",".join(f"{start}-{end - 1}" for start, end in ranges)
        count, arrived = len(left), bytearray()
        try:
            for piece in ticketed.stream(READ_CONTENT, page=page, ranges=query):
                arrived += piece
                while left and len(arrived) >= (length := length_of(chunk := left[-1][1])):
                    take(chunk, verified(bytes(arrived[:length]), chunk[4]))
                    del arrived[:length]
                    left.pop()
        except TransientError:
            if len(left) == count:
                raise
        if len(left) == count:
            raise TransientError(f"{ticketed.url} stopped sending the dataset", "unreachable")

    def _read_lines(self, route: routes.Route, sha256: str, **parameters: object) -> list[Any]:
        content = self._with_ticket(lambda ticketed: ticketed.read(route, **parameters))
        return [json.loads(line) for line in verified(content, sha256).split(b"\n")[:2]]

    def _with_ticket(self, work: Callable[[Connection], Result]) -> Result:
        try:
            return work(replace(self._connection, token=self._view["ticket"]))
        except RequestError as error:
            if error.status != 401:
                raise
        self._view = self._connection.call(routes.GET_DATASET, name=self._view["name"], version=self._view["version"])
        return work(replace(self._connection, token=self._view["ticket"]))


def verified(content: bytes, sha256: str) -> bytes:
    if hash_of(content) != sha256:
        raise LabqError("a part of the dataset arrived with the wrong checksum; try again")
    return content
