"""Runs a command inside a running job, and collects its output."""

from __future__ import annotations

import os
from collections.abc import Iterable
from subprocess import CompletedProcess
from typing import Any

from .._connection import Connection
from .visit import STDERR, Visit


def run_command(
    connection: Connection,
    job_id: int,
    rank: int,
    command: str | Iterable[object],
    stdin: str | bytes | None,
    is_text: bool,
    timeout_seconds: float | None,
) -> CompletedProcess[Any]:
    words = command if isinstance(command, str) else [to_word(each) for each in command]
    if not words:
        raise ValueError("the command is empty")
    if not isinstance(stdin, (str, bytes, bytearray, type(None))):
        raise TypeError(f"input must be str or bytes, not {type(stdin).__name__}")
    data = stdin.encode(errors="surrogateescape") if isinstance(stdin, str) else stdin or b""
    stdout, stderr = bytearray(), bytearray()
    with Visit(connection, job_id, rank, "exec", {"command": words}, [data], timeout_seconds) as visit:
        for stream, piece in visit.output():
            (stderr if stream == STDERR else stdout).extend(piece)
    assert visit.exit_code is not None
    outputs = (each.decode(errors="replace") if is_text else bytes(each) for each in (stdout, stderr))
    return CompletedProcess(words, visit.exit_code, *outputs)


def to_word(value: object) -> str:
    return os.fsdecode(value) if isinstance(value, (os.PathLike, bytes)) else str(value)
