"""Fetches a job's outputs in constant memory."""

from __future__ import annotations

import hashlib
import os
from collections.abc import Callable, Iterable
from functools import partial
from pathlib import Path, PurePath
from typing import IO

from .. import _routes as routes
from .._code.snapshot import hash_of
from .._connection import Connection, Json
from .._errors import LabqError, TransientError
from .._progress import ProgressBar, format_bytes, plural, say
from .globs import keep_only
from .tracked import TrackedJob


def download_when_stored(
    job: TrackedJob, folder: Path, attempt: int | None, timeout: float | None, only: str | Iterable[str] | None
) -> list[Path]:
    listing: Json = {}

    def has_listing() -> bool:
        is_earlier = attempt is not None and attempt < job.view["attempt"]
        if not is_earlier and job.view["outputsState"] == "pending":
            return False
        listing.update(job.connection.once.call(routes.LIST_OUTPUTS, id=job.id, attempt=attempt))
        return bool(listing["state"] != "pending")

    job.wait_until(has_listing, timeout, files=True)
    if job.state in ("failed", "cancelled"):
        say(job.describe())
    if not job.view["spec"].get("outputs"):
        say(f"job {job.id} was submitted with no outputs to keep")
    if only is not None and listing["state"] != "expired":
        listing["files"] = keep_only(listing["files"], only, job.id)
    return download_outputs(job.connection, job.id, listing, folder)


def download_outputs(connection: Connection, job_id: int, listing: Json, folder: Path) -> list[Path]:
    if listing["state"] == "expired":
        raise LabqError(f"the outputs of job {job_id} have expired")
    files = listing["files"]
    targets = [place_in(folder, file["path"]) for file in files]
    total_bytes = sum(file["sizeBytes"] for file in files)
    done_bytes = 0

    def show(received_bytes: int) -> None:
        so_far = done_bytes + received_bytes
        bar.draw(so_far, total_bytes, f"{format_bytes(so_far)} of {format_bytes(total_bytes)}")

    with ProgressBar() as bar:
        for file, target in zip(files, targets):
            address = {"id": job_id, "rank": file["rank"], "index": file["index"], "attempt": listing["attempt"]}
            try:
                if not holds(target, file):
                    fetch(connection, address, file, target, show)
            except OSError as error:
                raise LabqError(f"cannot write {target}: {error}") from None
            done_bytes += file["sizeBytes"]
    for note in listing["notes"]:
        say(f"job {job_id}: {note}")
    if listing["state"] == "partial":
        say(f"the outputs of job {job_id} are partial: some never left the worker")
    return targets


def describe_download(paths: list[Path], folder: Path) -> None:
    size = format_bytes(sum(path.stat().st_size for path in paths))
    say(f"downloaded {plural(len(paths), 'file')}, {size}, to {folder}")


def place_in(folder: Path, path: str) -> Path:
    """Where to write an output. Refuses a path that would leave the folder, by `..` or through a link."""
    relative = PurePath(path)
    is_plain = relative.parts and not relative.anchor and ".." not in relative.parts and "\0" not in path
    if not (is_plain and Path(os.path.realpath((folder / relative).parent)).is_relative_to(os.path.realpath(folder))):
        raise LabqError(f"the output {path!r} would be written outside {folder}")
    return folder / relative


def holds(target: Path, file: Json) -> bool:
    if target.is_symlink() or not target.is_file() or target.stat().st_size != file["sizeBytes"]:
        return False
    with open(target, "rb") as existing:
        return bool(hash_of(existing) == file["sha256"])


def fetch(connection: Connection, address: Json, file: Json, target: Path, show: Callable[[int], None]) -> None:
    """The target appears only when it is whole. An interrupted download is resumed by the next call."""
    target.parent.mkdir(parents=True, exist_ok=True)
    identity = hashlib.sha256(f"{file['sha256']} {target.name}".encode()).hexdigest()[:16]
    part = target.with_name(f".labq-{identity}.part")
    if part.is_symlink():
        part.unlink()
    mode = 0o777 if file["isExecutable"] else 0o666
    with open(part, "a+b", opener=lambda path, flags: os.open(path, flags, mode)) as sink:
        while sink.tell() < file["sizeBytes"]:
            connection.retry(partial(append_some, connection, address, sink, show))
        sink.seek(0)
        is_intact = hash_of(sink) == file["sha256"]
    if not is_intact:
        part.unlink()
        raise LabqError(f"{file['path']} arrived with the wrong checksum; download it again")
    os.replace(part, target)


def append_some(connection: Connection, address: Json, sink: IO[bytes], show: Callable[[int], None]) -> None:
    """Fails only if nothing arrives, so a download that makes progress survives any number of drops."""
    offset = sink.tell()
    try:
        for chunk in connection.stream(routes.READ_OUTPUT, **address, offset=offset):
            sink.write(chunk)
            show(sink.tell())
    except TransientError:
        if sink.tell() == offset:
            raise
    if sink.tell() == offset:
        raise TransientError(f"{connection.url} stopped sending an output after {offset:,} bytes", "unreachable")
