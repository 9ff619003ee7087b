"""Downloads a job's checkpoints from the workers that have them."""

from __future__ import annotations

import filecmp
import os
import tempfile
from collections.abc import Callable
from pathlib import Path

from .._connection import Connection
from .._errors import LabqError, RequestError
from .copy import Meter, stdout_of
from .unpack import unpack
from .visit import CHECKPOINTS, Visit

NO_CHECKPOINTS = 3


def download_checkpoints(connection: Connection, job_id: int, nodes: int, to: Path) -> None:
    """Nothing under `to` changes until every rank's files have arrived."""
    try:
        to.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(prefix=".labq-checkpoints-", dir=to) as staging:
            folders = [Path(staging, f"rank-{rank}") for rank in range(nodes)]
            found = [folder for rank, folder in enumerate(folders) if download_rank(connection, job_id, rank, folder)]
            if not found:
                cause = "it saved none in LABQ_CHECKPOINT_DIR, or they have been deleted"
                raise LabqError(f"job {job_id} has no checkpoints: {cause}")
            merged, *others = found
            for folder in others:
                merge(folder, merged, drop_if_same)
                if any(folder.iterdir()):
                    merge(folder, merged / folder.name, os.replace)
            merge(merged, to, os.replace)
    except OSError as error:
        raise LabqError(f"cannot write the checkpoints to {to}: {error}") from None


def download_rank(connection: Connection, job_id: int, rank: int, folder: Path) -> bool:
    """False for a rank that has none."""
    with Visit(connection, job_id, rank, CHECKPOINTS, {}) as visit, Meter() as meter:
        try:
            unpack(meter.count(stdout_of(visit, job_id)), str(folder.parent), folder.name, meter.expect)
        except LabqError as error:
            has_saved_none = isinstance(error, RequestError) and error.code == "no_checkpoints"
            if has_saved_none or visit.exit_code == NO_CHECKPOINTS:
                return False
            raise
    return True


def merge(source: Path, target: Path, on_clash: Callable[[Path, Path], None]) -> None:
    """Moves a folder's contents into another folder, and follows no link."""
    target.mkdir(exist_ok=True)
    for entry in list(source.iterdir()):
        other = target / entry.name
        if not os.path.lexists(other):
            entry.rename(other)
        elif all(each.is_dir() and not each.is_symlink() for each in (entry, other)):
            merge(entry, other, on_clash)
            if not any(entry.iterdir()):
                entry.rmdir()
        else:
            on_clash(entry, other)


def drop_if_same(file: Path, other: Path) -> None:
    if all(each.is_file() and not each.is_symlink() for each in (file, other)) and filecmp.cmp(file, other, False):
        file.unlink()
