"""The client's messages and progress bars. They go to stderr, so that stdout holds only logs."""

from __future__ import annotations

import sys
import time
from typing import Any, TextIO

BAR_CELLS = 20
REDRAW_SECONDS_MIN = 0.2


def current_shell() -> Any:
    """The running IPython shell, or None. Never imports IPython."""
    get_ipython = getattr(sys.modules.get("IPython"), "get_ipython", None)
    return get_ipython() if get_ipython else None


def is_notebook() -> bool:
    return hasattr(current_shell(), "kernel")


def write(text: str, stream: TextIO) -> None:
    """Prints `?` for each character that the stream's encoding lacks."""
    try:
        print(text, end="", file=stream, flush=True)
    except UnicodeEncodeError:
        encoding = getattr(stream, "encoding", None) or "ascii"
        print(text.encode(encoding, "replace").decode(encoding), end="", file=stream, flush=True)


def say(message: str) -> None:
    write(f"labq: {printable(message)}\n", sys.stderr)


def printable(text: str) -> str:
    """A file's name can hold a terminal's escape codes."""
    return "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"


def format_bytes(size_bytes: int) -> str:
    for unit, unit_bytes in (("GB", 2**30), ("MB", 2**20), ("KB", 2**10)):
        if size_bytes >= unit_bytes:
            return f"{size_bytes / unit_bytes:.1f} {unit}"
    return f"{size_bytes} B"


class ProgressBar:
    """One line, drawn over itself and wiped at the end. A pipe or a file gets nothing."""

    def __init__(self) -> None:
        self._is_visible = is_notebook() or sys.stderr.isatty()
        self._drawn_at = time.monotonic()
        self._width = 0

    def __enter__(self) -> ProgressBar:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            print(f"\r{'':{self._width}}\r", end="", file=sys.stderr, flush=True)

    def draw(self, done: int, total: int, text: str) -> None:
        if not self._is_visible or time.monotonic() - self._drawn_at < REDRAW_SECONDS_MIN:
            return
        line = f"[{'#' * (BAR_CELLS * done // max(total, 1)):{BAR_CELLS}}] {text}"
        self._width = max(self._width, len(line))
        self._drawn_at = time.monotonic()
        write(f"\r{line:{self._width}}", sys.stderr)
