"""Lists a folder as a tree's entries, and reads only the files that have changed since the last scan."""

from __future__ import annotations

import contextlib
import json
import os
import stat
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from .._errors import LabqError
from .._progress import ProgressBar, format_bytes, say
from .tree import CHUNK_BYTES, Entry, hash_of

# A longer wait means that the file's server has a clock that runs ahead.
STEADY_WAIT_SECONDS_MAX = 2


def walk(root: bytes, prefix: bytes = b"") -> Iterator[tuple[bytes, os.stat_result]]:
    for name in sorted(os.listdir(root + b"/" + prefix)):
        status = os.lstat(root + b"/" + prefix + name)
        yield prefix + name, status
        if stat.S_ISDIR(status.st_mode):
            yield from walk(root, prefix + name + b"/")


def scan(root: bytes, total_bytes: int, bar: ProgressBar) -> list[Entry]:
    """Like Git's index, it knows an unchanged file by its inode and times, of which no program can set the ctime."""
    home = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    memory = Path(home, "labq", "pushes", f"{hash_of(os.path.realpath(root))}.json")
    known: dict[str, list[Any]] = {}
    with contextlib.suppress(OSError, ValueError):
        known = json.loads(memory.read_bytes())
    entries: list[Entry] = []
    hashed, done_bytes = {}, 0
    for name, status in walk(root):
        path, file = name.decode("latin-1"), root + b"/" + name
        if stat.S_ISDIR(status.st_mode):
            entries.append(("folder", path))
        elif stat.S_ISLNK(status.st_mode):
            entries.append(("link", path, os.readlink(file).decode("latin-1")))
        elif stat.S_ISREG(status.st_mode):
            stamp, hashes = known.pop(path, [None, []])
            if stamp != stamp_of(status):
                stamp, hashes = hash_file(file, status)
            hashed[path] = [stamp, hashes]
            kind = "executable" if status.st_mode & 0o100 else "file"
            entries += [(kind, path, status.st_size, at * CHUNK_BYTES, sha256) for at, sha256 in enumerate(hashes)]
            done_bytes += status.st_size
            bar.draw(done_bytes, total_bytes, f"reading {format_bytes(done_bytes)} of {format_bytes(total_bytes)}")
        else:
            say(f"left out {os.fsdecode(name)}, which is a socket, a pipe or a device")
    with contextlib.suppress(OSError):
        memory.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        memory.write_text(json.dumps(hashed))
    return entries


def stamp_of(status: os.stat_result) -> str:
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def hash_file(file: bytes, status: os.stat_result) -> tuple[str | None, list[str]]:
    """Returns a stamp only if the next change is sure to move the file's times, whose clock moves in ticks."""
    tick_seconds = 2 if status.st_ctime_ns % 10**9 == 0 else 0.02
    wait_seconds = status.st_ctime + tick_seconds - time.time()
    if 0 < wait_seconds <= STEADY_WAIT_SECONDS_MAX:
        time.sleep(wait_seconds)
    with open(file, "rb") as content:
        hashes = [hash_of(content.read(CHUNK_BYTES)) for _ in range(0, status.st_size or 1, CHUNK_BYTES)]
    if stamp_of(os.lstat(file)) != stamp_of(status):
        raise changed(file)
    return stamp_of(status) if wait_seconds <= STEADY_WAIT_SECONDS_MAX else None, hashes


def changed(file: bytes) -> LabqError:
    return LabqError(f"{os.fsdecode(file)} changed while it was being read; push again once nothing writes to it")
