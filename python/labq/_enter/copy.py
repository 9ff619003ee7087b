"""Copies a file or a folder between this machine and a running job, as a tar archive on a visit's streams."""

from __future__ import annotations

import os
import posixpath
from collections.abc import Iterable, Iterator
from contextlib import closing
from pathlib import Path

from .._connection import Connection
from .._errors import LabqError
from .._progress import ProgressBar, format_bytes, printable, say
from .pack import pack
from .unpack import unpack
from .visit import STDERR, Visit

COMPLAINT_BYTES_MAX = 4096


def copy_out(connection: Connection, job_id: int, rank: int, source: str, to: str) -> Path:
    require_utf8(source)
    try:
        folder, name = destination_of(name_of(posixpath.basename(source.rstrip("/"))), to)
        with Visit(connection, job_id, rank, "download", {"path": source}) as visit, Meter() as meter:
            unpack(meter.count(stdout_of(visit, job_id)), folder, name, meter.expect)
    except OSError as error:
        raise LabqError(f"cannot copy {source} to {to}: {error}") from None
    return Path(folder, name)


def copy_in(connection: Connection, job_id: int, rank: int, source: str, to: str) -> None:
    if not os.path.exists(source):
        raise LabqError(f"there is no {source}")
    is_folder = os.path.isdir(source)
    if not is_folder and not os.path.isfile(source):
        raise LabqError(f"{source} is not a file or a folder")
    name = name_of(os.path.basename(source.rstrip("/" + os.sep)))
    require_utf8(name)
    require_utf8(to)
    request = {"path": to, "source": {"name": name, "isFolder": is_folder}}
    try:
        with Meter() as meter, closing(pack(source, "." if is_folder else f"./{name}")) as archive:
            if not is_folder:
                meter.expect(os.path.getsize(source))
            with Visit(connection, job_id, rank, "upload", request, meter.count(archive)) as visit:
                for _ in stdout_of(visit, job_id):
                    pass
    except OSError as error:
        raise LabqError(f"cannot copy {source} to {to}: {error}") from None


def require_utf8(path: str) -> None:
    """The path of a request travels as JSON. Names inside the archive are bytes."""
    try:
        path.encode()
    except UnicodeEncodeError:
        raise LabqError(f"{path!a} is not UTF-8; copy the folder that holds it") from None


def name_of(basename: str) -> str:
    """A path with no name of its own gives ".", and its contents are copied."""
    return "." if basename in ("", "..") else basename


def destination_of(name: str, to: str) -> tuple[str, str]:
    """A folder, and the name in it. As `cp -r` has it: into a folder that exists, and else under the name given."""
    if to.endswith(("/", os.sep)):
        os.makedirs(to, exist_ok=True)
    if os.path.isdir(to or "."):
        return to or ".", name
    if os.path.exists(to):
        if not os.path.isfile(to):
            raise LabqError(f"{to} is there, and is not a file")
        to = os.path.realpath(to) if os.path.islink(to) else to
    folder = os.path.dirname(to) or "."
    if not os.path.isdir(folder):
        raise LabqError(f"there is no folder {folder}")
    return folder, os.path.basename(to)


def stdout_of(visit: Visit, job_id: int) -> Iterator[bytes]:
    """Ends by raising what the job's tar complained of, if it failed."""
    stderr = b""
    for stream, piece in visit.output():
        if stream == STDERR:
            stderr = (stderr + piece)[-COMPLAINT_BYTES_MAX:]
        else:
            yield piece
    complaints = stderr.decode(errors="replace").splitlines()
    if visit.exit_code != 0:
        cause = printable("; ".join(complaints)) or f"tar exited with {visit.exit_code}"
        raise LabqError(f"the copy failed in job {job_id}: {cause}")
    for complaint in complaints:
        say(complaint)


class Meter(ProgressBar):
    """Shows how many bytes have gone by. The size of a folder is not known, so its bar stays empty."""

    _total_bytes = 0

    def __enter__(self) -> Meter:
        return self

    def expect(self, total_bytes: int) -> None:
        self._total_bytes = total_bytes

    def count(self, pieces: Iterable[bytes]) -> Iterator[bytes]:
        passed_bytes = 0
        for piece in pieces:
            passed_bytes += len(piece)
            total = self._total_bytes
            done = min(passed_bytes, total)
            text = f"{format_bytes(done)} of {format_bytes(total)}" if total else format_bytes(passed_bytes)
            self.draw(done, total, text)
            yield piece
