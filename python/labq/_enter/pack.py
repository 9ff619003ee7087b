"""Makes a tar archive piece by piece, as the visit asks for more. `TarFile` can only push a whole file at once."""

from __future__ import annotations

import os
import stat
import tarfile
from collections.abc import Generator, Iterator

from .._connection import CHUNK_BYTES
from .._errors import LabqError
from .._progress import say


def pack(source: str, name: str) -> Generator[bytes, None, None]:
    """A link is followed only if it is the source itself."""
    yield from pack_entry(source, name, os.stat(source), {})
    yield bytes(2 * tarfile.BLOCKSIZE)


def pack_entry(path: str, name: str, status: os.stat_result, linked: dict[tuple[int, int], str]) -> Iterator[bytes]:
    """`linked` has the first name of each file that has several."""
    entry = tarfile.TarInfo(name)
    entry.mode, entry.mtime = status.st_mode & 0o777, int(status.st_mtime)
    inode = status.st_dev, status.st_ino
    if stat.S_ISDIR(status.st_mode):
        entry.type = tarfile.DIRTYPE
    elif stat.S_ISLNK(status.st_mode):
        entry.type, entry.linkname = tarfile.SYMTYPE, os.readlink(path)
    elif not stat.S_ISREG(status.st_mode):
        say(f"left out {path}, which is not a file, a folder or a link")
        return
    elif status.st_nlink > 1 and linked.setdefault(inode, name) != name:
        entry.type, entry.linkname = tarfile.LNKTYPE, linked[inode]
    else:
        entry.size = status.st_size
    # GNU's format holds a name as plain bytes, whatever the locale at the other end.
    yield entry.tobuf(tarfile.GNU_FORMAT)
    if entry.isfile():
        yield from contents_of(path, entry.size)
    elif entry.isdir():
        for child in sorted(os.listdir(path)):
            child_path = os.path.join(path, child)
            yield from pack_entry(child_path, f"{name}/{child}", os.lstat(child_path), linked)


def contents_of(path: str, size_bytes: int) -> Iterator[bytes]:
    with open(path, "rb") as file:
        left_bytes = size_bytes
        while left_bytes:
            piece = file.read(min(left_bytes, CHUNK_BYTES))
            if not piece:
                raise LabqError(f"{path} shrank while it was being copied")
            left_bytes -= len(piece)
            yield piece
    yield bytes(-size_bytes % tarfile.BLOCKSIZE)
