"""Packs a folder, and uploads it unless the server has it."""

from __future__ import annotations

import gzip
import hashlib
import io
import os
import stat
import tarfile
import tempfile
from collections.abc import Iterable, Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from typing import IO

from .. import _routes as routes
from .._connection import CHUNK_BYTES, Connection, Json
from .._errors import LabqError, RequestError
from .._progress import format_bytes, plural, say
from .git import read_commit
from .selection import Selection

NAMED_PER_REASON_MAX = 8
UNREMARKABLE = ("Git's data", "cache")


def send_snapshot(
    connection: Connection,
    folder: str,
    include: Iterable[str],
    has_key: bool,
    deps: Iterable[str] = (),
    added: Mapping[str, bytes] | None = None,
) -> Json:
    """Returns the spec's fields that name the snapshot. `added` has files that are not in the folder."""
    with tempfile.TemporaryFile() as archive, ThreadPoolExecutor(1) as beside:
        try:
            selection = Selection(folder, include)
            commit = beside.submit(read_commit, selection.root)
            for file in deps:
                require_deps_file(selection, file)
            pack(selection, archive, added=added)
            contents = {"codeContents": hash_contents(selection)} if has_key else {}
        except OSError as error:
            raise LabqError(f"cannot snapshot {folder}: {error}; .labqignore can leave a file out") from None
        describe(selection)
        return {"code": store(connection, archive), **contents, **commit.result()}


def send_files(connection: Connection, files: Mapping[str, bytes]) -> Json:
    """As `send_snapshot`, with no folder."""
    archive = io.BytesIO()
    with open_tar(archive) as tar:
        add_files(tar, files)
    return {"code": store(connection, archive)}


def store(connection: Connection, archive: IO[bytes]) -> str:
    sha256 = hash_of(archive)
    if not is_stored(connection, sha256):
        connection.upload(routes.PUT_SNAPSHOT, archive, sha256=sha256)
    return sha256


def require_deps_file(selection: Selection, file: str) -> None:
    # The file may be behind a link to a folder.
    if any(f"{os.path.normpath(file)}/".startswith(f"{entry.path}/") for entry in selection.entries):
        return
    if not os.path.isabs(file) and (selection.root / file).exists():
        raise LabqError(f"deps: {file} is left out of the code that is sent; add it to include")
    raise LabqError(f"deps: {file} must be the relative path of a file in {selection.root}, the folder that is sent")


def hash_contents(selection: Selection) -> str:
    """The hash of an archive with no times or folders. 0.1.0 sent these bytes, so its jobs' keys can be repeated."""
    with tempfile.TemporaryFile() as archive:
        pack(selection, archive, is_contents_only=True)
        return hash_of(archive)


@contextmanager
def open_tar(archive: IO[bytes]) -> Iterator[tarfile.TarFile]:
    compressed = gzip.GzipFile(filename="", mode="wb", compresslevel=6, fileobj=archive, mtime=0)
    with compressed, tarfile.open(fileobj=compressed, mode="w", format=tarfile.PAX_FORMAT, encoding="utf-8") as tar:
        yield tar


def add_files(tar: tarfile.TarFile, files: Mapping[str, bytes]) -> None:
    for path, content in files.items():
        header = tarfile.TarInfo(path)
        header.size, header.mode = len(content), 0o644
        tar.addfile(header, io.BytesIO(content))


def pack(
    selection: Selection, archive: IO[bytes], is_contents_only: bool = False, added: Mapping[str, bytes] | None = None
) -> None:
    """Only files have times, and nothing has an owner, so that an unchanged folder always gives the same hash."""
    added = added or {}
    with open_tar(archive) as tar:
        add_files(tar, added)
        for entry in (each for each in selection.entries if each.path not in added):
            header = tarfile.TarInfo(entry.path)
            if entry.link_target is not None:
                target = entry.link_target if is_contents_only else selection.relink(entry.path, entry.link_target)
                header.type, header.linkname, header.mode = tarfile.SYMTYPE, target, 0o755
                tar.addfile(header)
                continue
            with open(selection.root / entry.path, "rb") as file:
                status = os.fstat(file.fileno())
                header.size, header.mode = status.st_size, 0o755 if status.st_mode & stat.S_IXUSR else 0o644
                if not is_contents_only:
                    # Time 0 means no time. A header holds whole seconds, but make compares fractions too.
                    seconds = max(1, status.st_mtime)
                    header.mtime, header.pax_headers = int(seconds), {"mtime": f"{seconds:.6f}"}
                tar.addfile(header, file)
        for folder in [] if is_contents_only else selection.empty_folders:
            header = tarfile.TarInfo(folder)
            header.type, header.mode = tarfile.DIRTYPE, 0o755
            tar.addfile(header)


def hash_of(file: IO[bytes]) -> str:
    file.seek(0)
    digest = hashlib.sha256()
    while chunk := file.read(CHUNK_BYTES):
        digest.update(chunk)
    return digest.hexdigest()


def is_stored(connection: Connection, sha256: str) -> bool:
    try:
        connection.call(routes.GET_SNAPSHOT, sha256=sha256)
    except RequestError as error:
        if error.code == "not_found":
            return False
        raise
    return True


def describe(selection: Selection) -> None:
    say(f"code: {plural(len(selection.entries), 'file')}, {format_bytes(selection.size_bytes)}, from {selection.root}")
    paths_by_reason: dict[str, list[str]] = {}
    for path, why in selection.left_out.items():
        if why not in UNREMARKABLE:
            paths_by_reason.setdefault(why, []).append(path)
    for why, paths in paths_by_reason.items():
        others = len(paths) - NAMED_PER_REASON_MAX
        say(f"left out ({why}): {', '.join(paths[:NAMED_PER_REASON_MAX])}{f' and {others:,} more' * (others > 0)}")
