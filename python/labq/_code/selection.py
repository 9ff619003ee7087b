"""Which of a folder's files a snapshot holds. The rules are those of `labq submit`."""

from __future__ import annotations

import os
import posixpath
import stat
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from .._errors import LabqError
from .._progress import format_bytes, plural
from .ignore import IgnoreRules, rules_at

SNAPSHOT_BYTES_MAX = 90 * 2**20
SNAPSHOT_FILES_MAX = 50_000
# The most files, links and folders that an agent unpacks.
ENTRIES_MAX = 2 * SNAPSHOT_FILES_MAX
# Enough to name the largest folders, without walking the whole of a home folder.
COUNTED_FILES_MAX = 4 * SNAPSHOT_FILES_MAX
LARGEST_SHOWN_MAX = 5
CACHES = ("__pycache__", ".ipynb_checkpoints")


class Entry(NamedTuple):
    path: str
    size_bytes: int
    link_target: str | None


class Selection:
    """Reads no contents but those of ignore files."""

    def __init__(self, folder: str, include: Iterable[str] = ()) -> None:
        self.root = Path(os.path.realpath(os.path.expanduser(folder)))
        if not self.root.is_dir():
            raise LabqError(f"code: {folder} is not a folder")
        self.entries: list[Entry] = []
        """Files and links. A link has the target that it has on this machine."""
        self.empty_folders: list[str] = []
        """Folders that are kept although nothing in them is sent."""
        self.left_out: dict[str, str] = {}
        """The reason for leaving out each path."""
        self._home = Path(os.path.realpath(os.path.expanduser("~")))
        self._device = self.root.stat().st_dev
        self._forced = {self._locate(path) for path in include}
        self._above_forced = {parent for path in self._forced for parent in path.parents}
        self._walk(self.root, None if self.root in self._forced else rules_at(self.root))
        self.entries.sort()
        self.size_bytes = sum(entry.size_bytes for entry in self.entries)
        self._require_limits()

    def relink(self, link: str, target: str) -> str:
        """An absolute link to something that is sent becomes a relative link to the copy."""
        inner = find_within(self.root, Path(target)) if os.path.isabs(target) else None
        if inner is None:
            return target
        # What is left out has no copy, and the worker may have the original on a shared disk.
        relative = inner.relative_to(self.root)
        names = [each.as_posix() + ending for each in (relative, *relative.parents) for ending in ("", "/")]
        is_left_out = any(name in self.left_out for name in names)
        return target if is_left_out else Path(os.path.relpath(inner, (self.root / link).parent)).as_posix()

    def _locate(self, given: str) -> Path:
        path = Path(os.path.normpath(self.root / os.path.expanduser(given)))
        # The last part may be a link, which is stored and not followed.
        path = Path(os.path.realpath(path.parent), path.name)
        if not os.path.lexists(path):
            raise LabqError(f"include: {given} does not exist in {self.root}")
        if not path.is_relative_to(self.root):
            raise LabqError(f"include: {given} is outside {self.root}")
        return path

    def _walk(self, folder: Path, rules: IgnoreRules | str | None) -> None:
        """`rules` is None inside an included folder. In an excluded folder on the way to one, it is the reason."""
        count_before = self._count()
        for path in sorted(folder.iterdir()):
            if self._count() >= COUNTED_FILES_MAX:
                return
            try:
                status = path.lstat()
            except FileNotFoundError:
                continue
            if rules is None or path in self._forced:
                self._add(path, status, None)
            elif isinstance(rules, str):
                self._exclude(path, status, rules)
            elif why := self._find_exclusion(path, status, rules):
                self._exclude(path, status, why)
            else:
                self._add(path, status, rules)
        if folder != self.root and self._count() == count_before:
            self.empty_folders.append(folder.relative_to(self.root).as_posix())

    def _exclude(self, path: Path, status: os.stat_result, why: str) -> None:
        if path in self._above_forced:
            self._walk(path, why)
        else:
            self._leave_out(path, status, why)

    def _count(self) -> int:
        return len(self.entries) + len(self.empty_folders)

    def _find_exclusion(self, path: Path, status: os.stat_result, rules: IgnoreRules) -> str | None:
        is_folder = stat.S_ISDIR(status.st_mode)
        if path.name == ".git":
            return "Git's data"
        if path.name in CACHES:
            return "cache"
        if (path.name == ".env" or path.name.startswith(".env.")) and path.name != ".env.example":
            return "may hold secrets"
        if path.name.startswith(".") and path.parent == self._home:
            return "may hold secrets"
        if rules.ignores(path, is_folder):
            return "ignored"
        # Only folders are compared: on overlayfs a plain file can report the device of its layer.
        if is_folder and status.st_dev != self._device:
            return "another mount"
        if is_folder and any(os.path.lexists(path / marker) for marker in ("pyvenv.cfg", "conda-meta")):
            return "virtual environment"
        return None

    def _add(self, path: Path, status: os.stat_result, rules: IgnoreRules | None) -> None:
        relative = path.relative_to(self.root).as_posix()
        target = os.readlink(path) if stat.S_ISLNK(status.st_mode) else None
        if not is_unicode(relative + (target or "")):
            self._leave_out(path, status, "name is not UTF-8")
        elif stat.S_ISDIR(status.st_mode):
            self._walk(path, rules.within(path) if rules else None)
        elif stat.S_ISREG(status.st_mode):
            self.entries.append(Entry(relative, status.st_size, None))
        elif target is None:
            self._leave_out(path, status, "not a regular file")
        elif posixpath.normpath(posixpath.join(posixpath.dirname(relative), target)).split("/")[0] == "..":
            self._leave_out(path, status, "links outside the folder")
        else:
            self.entries.append(Entry(relative, 0, target))

    def _leave_out(self, path: Path, status: os.stat_result, why: str) -> None:
        self.left_out[path.relative_to(self.root).as_posix() + ("/" if stat.S_ISDIR(status.st_mode) else "")] = why

    def _require_limits(self) -> None:
        count = len(self.entries)
        if self.size_bytes <= SNAPSHOT_BYTES_MAX and count <= SNAPSHOT_FILES_MAX:
            if self._count() <= ENTRIES_MAX:
                return
            raise LabqError(
                f"{self.root} has more than {ENTRIES_MAX:,} files and empty folders; list some in .labqignore"
            )
        sizes: Counter[str] = Counter()
        counts: Counter[str] = Counter()
        for entry in self.entries:
            top = "".join(entry.path.partition("/")[:2])
            sizes[top] += entry.size_bytes
            counts[top] += 1
        largest = (sizes if self.size_bytes > SNAPSHOT_BYTES_MAX else counts).most_common(LARGEST_SHOWN_MAX)
        named = ", ".join(f"{top} ({format_bytes(sizes[top])}, {plural(counts[top], 'file')})" for top, _ in largest)
        raise LabqError(
            f"{self.root} holds {'at least ' if count >= COUNTED_FILES_MAX else ''}{format_bytes(self.size_bytes)} in "
            f"{plural(count, 'file')}; a snapshot holds at most {format_bytes(SNAPSHOT_BYTES_MAX)} and "
            f"{SNAPSHOT_FILES_MAX:,} files. The largest: {named}. List what the job does not need in .labqignore"
        )


def find_within(root: Path, target: Path) -> Path | None:
    """Where an absolute path leads inside `root`, if it does. It may get there through a link, like a Mac's /tmp."""
    for start in [*reversed(target.parents), target]:
        if not os.path.isdir(start):
            return None
        real = Path(os.path.realpath(start))
        inner = Path(os.path.normpath(real / target.relative_to(start)))
        if real.is_relative_to(root) and inner.is_relative_to(root):
            return inner
    return None


def is_unicode(text: str) -> bool:
    """Python decodes the bytes of a name that is not UTF-8 as surrogates."""
    return not any("\ud800" <= character <= "\udfff" for character in text)
