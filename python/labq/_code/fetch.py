"""Unpacks a job's snapshot beside whatever the folder already holds."""

from __future__ import annotations

import filecmp
import os
import tarfile
import tempfile
import time
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from .. import _routes as routes
from .._connection import Connection
from .._enter.unpack import Unpacker, parts_of
from .._errors import LabqError, RequestError, TransientError
from .selection import ENTRIES_MAX, SNAPSHOT_BYTES_MAX
from .snapshot import hash_of

NAMES_SHOWN_MAX = 5


def fetch_code(connection: Connection, job_id: int, sha256: str, folder: Path) -> None:
    """Writes nothing if any file in the folder differs from the snapshot's."""
    with tempfile.TemporaryFile() as archive:
        connection.retry(lambda: download(connection, job_id, sha256, archive))
        folder.mkdir(parents=True, exist_ok=True)
        # Inside the folder, so that files can be renamed into place.
        with tempfile.TemporaryDirectory(prefix=".labq-code-", dir=folder) as scratch:
            try:
                unpack(archive, scratch)
            except (LabqError, tarfile.TarError, EOFError, zlib.error) as error:
                raise LabqError(f"the code of job {job_id} cannot be unpacked: {error}") from None
            unmatched = list(find_unmatched(Path(scratch), folder))
            if differing := [str(path.relative_to(folder)) for _, path in unmatched if os.path.lexists(path)]:
                raise LabqError(
                    f"{folder} has files that differ from those of job {job_id}, such as "
                    f"{', '.join(differing[:NAMES_SHOWN_MAX])}. Nothing was written; give another folder"
                )
            for source, target in unmatched:
                source.rename(target)


def download(connection: Connection, job_id: int, sha256: str, archive: IO[bytes]) -> None:
    archive.seek(0)
    archive.truncate()
    try:
        archive.writelines(connection.stream(routes.READ_CODE, id=job_id))
    except RequestError as error:
        if error.code == "not_found":
            raise LabqError(f"the code of job {job_id} has expired") from None
        raise
    if hash_of(archive) != sha256:
        raise TransientError(f"the code of job {job_id} arrived with the wrong checksum", "unreachable")
    archive.seek(0)


def unpack(archive: IO[bytes], folder: str) -> None:
    unpacker = Unpacker(folder, ".")
    size_bytes = 0
    with tarfile.open(fileobj=archive, mode="r:gz") as tar:
        for count, entry in enumerate(tar, 1):
            size_bytes += entry.size
            if size_bytes > SNAPSHOT_BYTES_MAX or count > ENTRIES_MAX:
                raise LabqError("it is larger than a snapshot may be")
            # Time 0 means no time.
            entry.mtime = entry.mtime or int(time.time())
            unpacker.write(tar, entry, parts_of(entry.name))


def find_unmatched(source: Path, target: Path) -> Iterator[tuple[Path, Path]]:
    """Each path of `source` that `target` lacks or has with other contents, and its place there. Follows no link."""
    for theirs in sorted(source.iterdir()):
        ours = target / theirs.name
        if theirs.is_symlink() or ours.is_symlink():
            if not (theirs.is_symlink() and ours.is_symlink() and os.readlink(theirs) == os.readlink(ours)):
                yield theirs, ours
        # A file added to an existing .git could be a hook, which Git would run.
        elif theirs.is_dir() and ours.is_dir() and theirs.name.lower() != ".git":
            yield from find_unmatched(theirs, ours)
        elif not (ours.is_file() and filecmp.cmp(theirs, ours, shallow=False)):
            yield theirs, ours
