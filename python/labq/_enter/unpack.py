"""Writes a tar archive from a job to this machine. Whoever runs the worker can put anything in it."""

from __future__ import annotations

import os
import secrets
import shutil
import stat
import tarfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import IO, Any

from .._connection import CHUNK_BYTES
from .._errors import LabqError
from .._progress import say

# tarfile copies what is left of its buffer at each header, so a larger one slows small files down.
BUFFER_BYTES = 64 * 1024
HEADER_BYTES_MAX = 2**20


def unpack(pieces: Iterator[bytes], folder: str, name: str, on_size: Callable[[int], None]) -> None:
    """The archive's one file, or its folder "./", becomes `name` in `folder`. `on_size` is told that file's size."""
    reader: Any = Reader(pieces)
    unpacker = Unpacker(folder, name)
    is_folder = None
    try:
        with tarfile.open(fileobj=reader, mode="r|", bufsize=BUFFER_BYTES) as archive:
            while entry := archive.next():
                if is_folder is False:
                    raise LabqError("the worker sent more than the file that was asked for")
                is_folder = is_folder or entry.isdir()
                if not is_folder:
                    on_size(entry.size)
                reader.allowed_bytes = entry.size + HEADER_BYTES_MAX
                unpacker.write(archive, entry, parts_of(entry.name) if is_folder else [])
                reader.allowed_bytes = HEADER_BYTES_MAX
                # Even in stream mode, tarfile keeps every header that it has read.
                archive.members.clear()  # type: ignore[attr-defined]
            # tarfile takes a damaged or missing header for the end, which is really two blocks of zeros.
            if is_folder is None or archive.fileobj.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):
                raise tarfile.ReadError("it ends too soon")
    except (tarfile.TarError, ValueError, OverflowError, RecursionError) as error:
        raise LabqError(f"the worker sent a damaged archive: {error}") from None
    # The exit code follows the padding.
    for _ in pieces:
        pass


class Reader:
    """Gives tarfile its bytes, up to a limit: tarfile holds a header in memory, however long it claims to be."""

    def __init__(self, pieces: Iterator[bytes]) -> None:
        self.allowed_bytes = HEADER_BYTES_MAX
        self._pieces = pieces
        self._unread = memoryview(b"")

    def read(self, size: int) -> bytes:
        if self.allowed_bytes <= 0:
            raise tarfile.ReadError("a header is too long")
        unread = self._unread or memoryview(next(self._pieces, b""))
        data, self._unread = bytes(unread[:size]), unread[size:]
        self.allowed_bytes -= len(data)
        return data


def parts_of(name: str) -> list[str]:
    parts = [part for part in name.split("/") if part not in ("", ".")]
    # On Windows, a part with a backslash or a drive is more than a name.
    if name.startswith("/") or any(part == ".." or os.path.basename(part) != part for part in parts):
        raise LabqError(f"the worker sent {name!r}, which leads out of the destination")
    return parts


class Unpacker:
    def __init__(self, folder: str, name: str) -> None:
        self._folder = folder
        self._top = parts_of(name)

    def write(self, archive: tarfile.TarFile, entry: tarfile.TarInfo, within: list[str]) -> None:
        parts = self._top + within
        if entry.isdir():
            self._folder_at(parts, entry.mode & 0o777 | 0o700)
        elif entry.isfile():
            contents = archive.extractfile(entry)
            assert contents
            with self._replacing(parts) as part:
                write_file(part, contents, entry)
        elif entry.issym() and within:
            with self._replacing(parts) as part:
                os.symlink(entry.linkname, part)
        elif entry.islnk() and within:
            original = self._path_at(self._top + parts_of(entry.linkname))
            if not stat.S_ISREG(os.lstat(original).st_mode):
                raise LabqError(f"the worker sent a hard link to {original!r}, which is not a file")
            with self._replacing(parts) as part:
                os.link(original, part)
        else:
            say(f"left out {'/'.join(parts)}, which is not a file, a folder or a link")

    @contextmanager
    def _replacing(self, parts: list[str]) -> Iterator[str]:
        """A rename shows only a whole file, and replaces a link where opening it would follow it."""
        target = self._path_at(parts)
        if os.path.exists(target) and not (os.path.isfile(target) or os.path.islink(target)):
            raise LabqError(f"{target!r} is there, and is not a file")
        part = os.path.join(os.path.dirname(target), f".labq-part-{secrets.token_hex(6)}")
        try:
            yield part
            os.replace(part, target)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(part)

    def _path_at(self, parts: list[str]) -> str:
        if not parts:
            raise LabqError("the worker sent a file in the place of a folder")
        return os.path.join(self._folder_at(parts[:-1]), parts[-1])

    def _folder_at(self, parts: list[str], new_mode: int = 0o777) -> str:
        """Makes the folders on the way, and passes through no link."""
        folder = self._folder
        for part in parts:
            folder = os.path.join(folder, part)
            try:
                mode = os.lstat(folder).st_mode
            except FileNotFoundError:
                os.mkdir(folder, new_mode)
                continue
            if not stat.S_ISDIR(mode):
                raise LabqError(f"cannot write into {folder!r}, which is a {'link' if stat.S_ISLNK(mode) else 'file'}")
        return folder


def write_file(path: str, contents: IO[bytes], entry: tarfile.TarInfo) -> None:
    with open(path, "xb", opener=lambda name, flags: os.open(name, flags, entry.mode & 0o777)) as file:
        shutil.copyfileobj(contents, file, CHUNK_BYTES)
    os.utime(path, (time.time(), entry.mtime))
