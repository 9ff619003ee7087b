"""Makes a folder hold a tree, and downloads only the chunks that it lacks."""

from __future__ import annotations

import os
import stat
from pathlib import Path, PurePath

from .._connection import Connection, Json
from .._errors import LabqError
from .._progress import ProgressBar, format_bytes
from .tree import Entry, TreeReader, hash_of, invalid, is_chunk, length_of


def pull(connection: Connection, view: Json, folder: Path) -> None:
    reader, destination = TreeReader(connection, view), Destination(folder)
    done_bytes = 0

    def take(chunk: Entry, content: bytes | None) -> None:
        nonlocal done_bytes
        if content is not None:
            destination.write(chunk, content)
        done_bytes += length_of(chunk)
        bar.draw(done_bytes, view["bytes"], f"{format_bytes(done_bytes)} of {format_bytes(view['bytes'])}")

    with ProgressBar() as bar:
        for page, _, entries in reader.pages():
            wanted, start = [], 0
            for entry in entries:
                if destination.place(entry):
                    take(entry, None)
                else:
                    wanted.append((start, entry))
                start += length_of(entry)
            reader.read_chunks(page, wanted, take)


class Destination:
    """An entry can go only into a folder that an earlier entry made, under a name that sorts after the last one there.

    So nothing is written twice, through a link, or outside the root.
    """

    def __init__(self, root: Path) -> None:
        root.mkdir(parents=True, exist_ok=True)
        self._root = root
        # For each folder that has been entered: the last name placed, and the names that were there before.
        self._open = {"": ("", set(os.listdir(root)))}
        self._file: str | None = None
        self._was_file_there = False

    def place(self, entry: Entry) -> bool:
        """Call with each entry in order. Returns False for a chunk whose bytes are still to be written."""
        kind, path = entry[:2]
        if not (is_chunk(entry) and entry[3] > 0 and path == self._file):
            self._make(entry, self._admit(path))
            self._file = path if is_chunk(entry) else None
        if kind in ("folder", "link") or length_of(entry) == 0:
            return True
        if not self._was_file_there:
            return False
        with open(self._locate(path), "rb") as file:
            file.seek(entry[3])
            return bool(hash_of(file.read(length_of(entry))) == entry[4])

    def write(self, chunk: Entry, content: bytes) -> None:
        with open(self._locate(chunk[1]), "r+b") as file:
            file.seek(chunk[3])
            file.write(content)

    def _admit(self, path: str) -> bool:
        """Returns whether something had this very name before."""
        name = path.rpartition("/")[2]
        prefix, text = path.removesuffix(name), decode(name)
        last, before = self._open.get(prefix, (name, set()))
        # On Windows, a backslash or a drive's letter makes one name a path.
        if name <= last or text == ".." or PurePath(text).name != text or "\0" in text:
            raise invalid(f"{decode(path)!r} is out of place")
        self._open[prefix] = (name, before)
        return text in before

    def _make(self, entry: Entry, is_taken: bool) -> None:
        kind, target = entry[0], self._locate(entry[1])
        mode = target.lstat().st_mode if is_taken else 0
        is_there = stat.S_ISDIR(mode) if kind == "folder" else is_chunk(entry) and stat.S_ISREG(mode)
        if is_taken and not is_there:
            if stat.S_ISDIR(mode):
                raise LabqError(f"{target} is a folder, where a file belongs; move it away")
            target.unlink()
        if kind == "folder":
            if not is_there:
                target.mkdir()
            self._open[f"{entry[1]}/"] = ("", set(os.listdir(target)))
        elif kind == "link":
            os.symlink(decode(entry[2]), target)
        elif is_chunk(entry):
            is_executable = kind == "executable"
            if is_there:
                target.chmod(mode & 0o666 | 0o600 | (0o100 | (mode & 0o044) >> 2 if is_executable else 0))
            else:
                target.touch(0o777 if is_executable else 0o666, exist_ok=False)
            if target.stat().st_size != entry[2]:
                os.truncate(target, entry[2])
            self._was_file_there = is_there
        else:
            raise invalid(f"{target} is of no known kind")

    def _locate(self, path: str) -> Path:
        return self._root / decode(path)


def decode(path: str) -> str:
    return os.fsdecode(path.encode("latin-1"))
