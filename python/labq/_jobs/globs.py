"""Chooses among a job's outputs, by the rules of the globs in `outputs`."""

from __future__ import annotations

import re
from collections.abc import Iterable

from .._connection import Json
from .._errors import LabqError
from .._progress import say

NAMES_SHOWN_MAX = 5
TOKEN = re.compile(r"\\.|\[[!^]?[^/][^\]/]*\]|(?<![^/{,])\*\*/|\*+|.", re.DOTALL)
WILDCARDS = {"**/": "(?:.*/)?", "?": "[^/]"}


def keep_only(files: list[Json], only: str | Iterable[str], job_id: int) -> list[Json]:
    globs = [only] if isinstance(only, str) else list(only)
    excluders = [compile_glob(glob[1:]) for glob in globs if glob.startswith("!")]
    allowed = [file for file in files if not any(excluder.match(file["path"]) for excluder in excluders)]
    includers = {glob: compile_glob(glob) for glob in globs if not glob.startswith("!")}
    for glob, includer in includers.items():
        if not any(includer.match(file["path"]) for file in allowed):
            names = [file["path"] for file in files[:NAMES_SHOWN_MAX]] + ["more"] * (len(files) > NAMES_SHOWN_MAX)
            say(f"{glob} matches no output of job {job_id}, which has {', '.join(names) or 'none'}")
    if excluders and not includers:
        return allowed
    return [file for file in allowed if any(includer.match(file["path"]) for includer in includers.values())]


def compile_glob(glob: str) -> re.Pattern[str]:
    """Matches a path, or any folder above that path."""
    plain = re.sub(r"^(\./)+|/+$", "", glob)
    tokens = TOKEN.findall("**" if plain in ("", ".") else plain)
    parts = [translate(token) for token in tokens]
    # Braces are special only in a pair that holds a comma.
    open_braces: list[tuple[int, list[int]]] = []
    for index, token in enumerate(tokens):
        if token == "{":
            open_braces.append((index, []))
        elif token == "," and open_braces:
            open_braces[-1][1].append(index)
        elif token == "}" and open_braces:
            start, commas = open_braces.pop()
            for comma in commas:
                parts[start], parts[comma], parts[index] = "(?:", "|", ")"
    try:
        return re.compile("".join(parts) + r"(?:/|\Z)", re.DOTALL)
    except re.error as error:
        raise LabqError(f"{glob} is not a valid glob: {error.msg}") from None


def translate(token: str) -> str:
    if token in WILDCARDS:
        return WILDCARDS[token]
    if token.startswith("*"):
        return "[^/]*"
    if token.startswith("[") and len(token) > 1:
        negation, members = ("^/", token[2:-1]) if token[1] in "!^" else ("", token[1:-1])
        members = "-".join(map(re.escape, re.sub(r"\\(.)", r"\1", members).split("-")))
        # As in a shell, brackets also match themselves.
        return f"(?:[{negation}{members}]|{re.escape(token)})"
    return re.escape(token[-1])
