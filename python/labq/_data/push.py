"""Stores a folder as a dataset's next version, and sends only the chunks that the last version lacks."""

from __future__ import annotations

import io
import json
import os
import stat
import zlib
from collections.abc import Iterator
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from .. import _routes as routes
from .._connection import Connection, Json
from .._errors import LabqError, RequestError
from .._progress import ProgressBar, format_bytes
from .scan import changed, scan, walk
from .tree import FORMAT, TRANSFER_PATIENCE_SECONDS, Entry, TreeReader, hash_of, is_chunk, length_of

# The same rules as in src/node/trees, where each has its reason.
PACK_BYTES_MAX = 32 * 2**20
PAGE_EXTENTS_MAX = 256
PAGE_ENTRIES_MIN = 1024
PAGE_BOUND_EVERY = 2048
PAGE_CHARACTERS_MAX = 0.9 * 2**20
WORTH_A_READ_BYTES = 1024
REPEAT_BYTES_MIN = 256 * 1024
UPLOADS_AT_ONCE = 3
TRIES_MAX = 3


@dataclass(eq=False)
class Pack:
    """A new pack has no hash until it has been read."""

    sha256: str = ""


Place = tuple[Pack, int]


class ObjectRoutes(NamedTuple):
    get: routes.Route
    put: routes.Route


DATASET_OBJECTS = ObjectRoutes(routes.GET_DATASET_OBJECT, routes.PUT_DATASET_OBJECT)


def push(connection: Connection, name: str, folder: Path, is_shared: bool) -> Json:
    """Objects that a push counted on can be deleted under it, if their version is removed meanwhile."""
    if not folder.is_dir():
        raise LabqError(f"{folder} is not a folder")
    for _ in range(TRIES_MAX - 1):
        try:
            return push_once(connection, name, os.fsencode(folder), is_shared)
        except RequestError as error:
            if error.status not in (404, 409):
                raise
    return push_once(connection, name, os.fsencode(folder), is_shared)


def push_once(connection: Connection, name: str, root: bytes, is_shared: bool) -> Json:
    try:
        earlier = connection.call(routes.GET_DATASET, name=name)
    except RequestError as error:
        if error.status != 404:
            raise
        earlier = {}
    users = connection.call(routes.GET_DATA_USAGE)["users"]
    owner = next((each for each in users if each["name"] == earlier.get("owner")), users[0])
    limit_bytes = float("inf") if owner["limitBytes"] is None else owner["limitBytes"]
    total_bytes = sum(status.st_size for _, status in walk(root) if stat.S_ISREG(status.st_mode))
    if total_bytes > limit_bytes and not earlier:
        connection.call(routes.BEGIN_PUSH, {"bytes": total_bytes}, name=name)

    patient = replace(connection, patience_seconds=TRANSFER_PATIENCE_SECONDS)
    with ProgressBar() as bar:
        entries = scan(root, total_bytes, bar)
        stored = dict(locate(TreeReader(connection, earlier))) if earlier else {}
        tree = earlier.get("tree")
        if not earlier or entries != list(stored):
            plan = Plan(root, entries, stored)
            new_bytes = plan.new_bytes
            if owner["storedBytes"] + new_bytes > limit_bytes >= new_bytes:
                # An interrupted push may have stored some of them.
                objects = plan.objects()
                new_bytes = sum(
                    len(each) for each in objects if not is_stored(patient, DATASET_OBJECTS, name, hash_of(each))
                )
            patient.call(routes.BEGIN_PUSH, {"bytes": new_bytes}, name=name)
            tree = upload(patient, DATASET_OBJECTS, name, plan, bar)
    return patient.call(routes.FINISH_PUSH, {"tree": tree, "isShared": is_shared}, name=name)


def locate(reader: TreeReader) -> Iterator[tuple[Entry, Place | None]]:
    packs: dict[str, Pack] = {}
    for _, extents, entries in reader.pages():
        remaining, offset, end = iter(extents), 0, 0
        for entry in entries:
            length = length_of(entry)
            if length and offset == end:
                sha256, offset, extent_bytes = next(remaining)
                pack, end = packs.setdefault(sha256, Pack(sha256)), offset + extent_bytes
            yield entry, (pack, offset) if length else None
            offset += length


class Plan:
    """Which chunks go in new packs, and which entries in each page."""

    def __init__(self, root: bytes, entries: list[Entry], stored: dict[Entry, Place | None]) -> None:
        self.new_bytes = 0
        self._root = root
        self._entries = entries
        self._packs: dict[Pack, list[Entry]] = {}
        self._pages: list[tuple[list[list[Any]], list[Entry]]] = []
        self._pack, self._filled = Pack(), 0
        self._by_hash = {entry[4]: place for entry, place in reversed(stored.items()) if place}
        is_full, characters = True, 0
        for entry in entries:
            if is_full:
                self._pages.append(([], []))
                characters = 0
            extents, page = self._pages[-1]
            if length_of(entry):
                pack, offset = stored.get(entry) or self._find_place(entry, extents)
                if not continues(extents, (pack, offset)):
                    extents.append([pack, offset, 0])
                extents[-1][2] += length_of(entry)
            page.append(entry)
            characters += len(line_of(entry)) - 1
            checksum = zlib.crc32(entry[1].encode())
            is_at_bound = len(page) >= PAGE_ENTRIES_MIN and checksum % PAGE_BOUND_EVERY == 0
            is_full = is_at_bound or characters >= PAGE_CHARACTERS_MAX or len(extents) == PAGE_EXTENTS_MAX

    def objects(self) -> Iterator[bytes]:
        """The new packs, the pages, and last the root."""
        for pack, chunks in self._packs.items():
            content = b"".join(map(self._read, chunks))
            pack.sha256 = hash_of(content)
            yield content
        pages = []
        used: dict[str, None] = {}
        for extents, entries in self._pages:
            used.update({pack.sha256: None for pack, _, _ in extents})
            content = (line_of([(pack.sha256, *rest) for pack, *rest in extents]) + line_of(entries)).encode()
            pages.append(hash_of(content))
            yield content
        files = sum(entry[0] == "link" or (is_chunk(entry) and entry[3] == 0) for entry in self._entries)
        head = {"format": FORMAT, "files": files, "bytes": sum(map(length_of, self._entries)), "pages": pages}
        yield (line_of(head) + line_of(list(used))).encode()

    def _find_place(self, chunk: Entry, extents: list[list[Any]]) -> Place:
        length, known = length_of(chunk), self._by_hash.get(chunk[4])
        is_cheap = length >= WORTH_A_READ_BYTES or len(extents) < PAGE_EXTENTS_MAX / 4
        if known and (is_cheap or continues(extents, known)):
            return known
        if self._filled + length > PACK_BYTES_MAX:
            self._pack, self._filled = Pack(), 0
        place = (self._pack, self._filled)
        self._packs.setdefault(self._pack, []).append(chunk)
        self._filled += length
        self.new_bytes += length
        if length >= REPEAT_BYTES_MIN:
            self._by_hash[chunk[4]] = place
        return place

    def _read(self, chunk: Entry) -> bytes:
        path = self._root + b"/" + chunk[1].encode("latin-1")
        with open(path, "rb") as file:
            file.seek(chunk[3])
            content = file.read(length_of(chunk))
        if hash_of(content) != chunk[4]:
            raise changed(path)
        return content


def continues(extents: list[list[Any]], place: Place) -> bool:
    return bool(extents) and (extents[-1][0], extents[-1][1] + extents[-1][2]) == place


def line_of(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":")) + "\n"


def is_stored(connection: Connection, objects: ObjectRoutes, name: str, sha256: str) -> bool:
    return bool(connection.call(objects.get, name=name, sha256=sha256)["isStored"])


def upload(connection: Connection, objects: ObjectRoutes, name: str, plan: Plan, bar: ProgressBar) -> str:
    """Returns the root's hash."""

    def store(content: bytes) -> int:
        sha256 = hash_of(content)
        if not is_stored(connection, objects, name, sha256):
            connection.upload(objects.put, io.BytesIO(content), name=name, sha256=sha256)
        return len(content)

    running: set[Future[int]] = set()
    sent_bytes = 0
    with ThreadPoolExecutor(UPLOADS_AT_ONCE) as pool:
        for content in plan.objects():
            running.add(pool.submit(store, content))
            if len(running) == UPLOADS_AT_ONCE:
                done, running = wait(running, return_when=FIRST_COMPLETED)
                sent_bytes = min(plan.new_bytes, sent_bytes + sum(each.result() for each in done))
                text = f"sent {format_bytes(sent_bytes)} of {format_bytes(plan.new_bytes)}"
                bar.draw(sent_bytes, plan.new_bytes, text)
        for each in running:
            each.result()
    return hash_of(content)
