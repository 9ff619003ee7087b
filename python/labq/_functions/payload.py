"""Pickles on their way to a job: a small one in the job's own variable, and a large one in a tree."""

from __future__ import annotations

import base64
import contextlib
import os
import tempfile
import uuid
import zlib
from dataclasses import replace
from pathlib import Path

from .._connection import Connection
from .._data.push import TRIES_MAX, ObjectRoutes, Plan, upload
from .._data.tree import CHUNK_BYTES, TRANSFER_PATIENCE_SECONDS, Entry, hash_of
from .._errors import LabqError, RequestError
from .._progress import ProgressBar
from .._routes import Route

BEGIN_PAYLOAD = Route("POST", "/v1/payloads/{name}/push")
PAYLOAD_OBJECTS = ObjectRoutes(
    Route("GET", "/v1/payloads/{name}/objects/{sha256}"), Route("PUT", "/v1/payloads/{name}/objects/{sha256}")
)
KEEP_PAYLOAD = Route("PUT", "/v1/payloads/{name}")
RELEASE_PAYLOAD = Route("DELETE", "/v1/payloads/{name}")

#: Compressed. Each job's row holds a copy.
INLINE_BYTES_MAX = 3072
WORTH_COMPRESSING_BYTES_MAX = 16 * INLINE_BYTES_MAX


class Payload:
    """The pickles that some jobs find at one path. Close it once those jobs are submitted: they then hold the tree."""

    def __init__(self, connection: Connection, path: str) -> None:
        self.size_bytes = 0
        self._connection = connection
        self._path = path
        self._folder = tempfile.TemporaryDirectory(prefix="labq-")
        self._entries: list[Entry] = []
        self._name: str | None = None
        self._tree: str | None = None

    def __enter__(self) -> Payload:
        return self

    def __exit__(self, *_: object) -> None:
        self._folder.cleanup()
        if self._name:
            # If this fails, the payload lapses in a day.
            with contextlib.suppress(RequestError):
                self._connection.call(RELEASE_PAYLOAD, name=self._name)

    def add(self, value: object) -> str:
        """Pickles the value as it is now, and returns the word by which the runner finds it."""
        import cloudpickle

        name = f"{len(self._entries):08}"
        with open(Path(self._folder.name, name), "w+b") as file:
            try:
                cloudpickle.dump(value, file)
            except Exception as error:
                raise LabqError(f"cannot pickle the function or its arguments: {error}") from error
            size_bytes = file.tell()
            file.seek(0)
            if size_bytes <= WORTH_COMPRESSING_BYTES_MAX:
                compressed = zlib.compress(file.read())
                if len(compressed) <= INLINE_BYTES_MAX:
                    return base64.b64encode(compressed).decode()
                file.seek(0)
            for offset in range(0, size_bytes, CHUNK_BYTES):
                self._entries.append(("file", name, size_bytes, offset, hash_of(file.read(CHUNK_BYTES))))
        self.size_bytes += size_bytes
        return f"@{self._path}/{name}"

    def inputs_for(self, word: str) -> dict[str, str]:
        """The inputs that a job needs in order to load the word. Add nothing after this, since it stores the tree."""
        if not word.startswith("@"):
            return {}
        self._tree = self._tree or self._store()
        return {self._path: f"tree:{self._tree}"}

    def _store(self) -> str:
        """Objects that are stored already can be deleted under it, if the jobs that had them end meanwhile."""
        self._name = uuid.uuid4().hex
        for _ in range(TRIES_MAX - 1):
            try:
                return self._store_once(self._name)
            except RequestError as error:
                if error.status != 409:
                    raise
        return self._store_once(self._name)

    def _store_once(self, name: str) -> str:
        patient = replace(self._connection, patience_seconds=TRANSFER_PATIENCE_SECONDS)
        plan = Plan(os.fsencode(self._folder.name), self._entries, {})
        # With no size, since the objects may be stored already. Each upload is counted against the limit.
        patient.call(BEGIN_PAYLOAD, {"bytes": 0}, name=name)
        with ProgressBar() as bar:
            tree = upload(patient, PAYLOAD_OBJECTS, name, plan, bar)
        patient.call(KEEP_PAYLOAD, {"tree": tree}, name=name)
        return tree
