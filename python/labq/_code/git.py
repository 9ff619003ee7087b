"""Asks Git what a repository tracks, which ignore files and settings apply to it, and which commit it is at."""

from __future__ import annotations

import os
import posixpath
import re
import subprocess
import unicodedata
from pathlib import Path

from .._connection import Json
from .._errors import LabqError
from .._progress import say

# Git sets these for its hooks. They would point every nested repository at the outer one.
REPOSITORY_VARIABLES = ("GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR")
STATUS = (
    *("--no-optional-locks", "-c", "status.relativePaths=true", "status", "--porcelain=v2", "--branch"),
    *("--no-ahead-behind", "--no-renames", "--untracked-files=normal", "--ignored=matching", "."),
)
STATUS_TIMEOUT_SECONDS = 10


class Repository:
    def __init__(self, folder: Path, top: Path) -> None:
        self._folder = folder
        self.top = top
        global_file = self._ask("config", "--path", "core.excludesFile")
        if global_file is None:
            global_file = os.path.join(
                os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config"), "git/ignore"
            )
        self.exclude_files = [top / global_file, folder / (self._ask("rev-parse", "--git-path", "info/exclude") or "")]
        self.ignores_case = self._ask("config", "--bool", "core.ignoreCase") == "true"
        self._tracked = set(self._key_of(self._ask("ls-files", "-z") or "").split("\0"))
        self._parents: set[str] = set()
        for path in self._tracked:
            while (path := posixpath.dirname(path)) not in self._parents:
                self._parents.add(path)

    def tracks(self, path: Path, is_folder: bool) -> bool:
        """Whether the path is a tracked file, a submodule, or a folder that holds either."""
        key = self._key_of(path.relative_to(self._folder).as_posix())
        return key in self._tracked or (is_folder and key in self._parents)

    def _key_of(self, name: str) -> str:
        """On a Mac, the index and the disk may spell one name with different accents or case."""
        return unicodedata.normalize("NFC", name).lower() if self.ignores_case else name

    def _ask(self, *arguments: str) -> str | None:
        status, stdout, stderr = git(self._folder, *arguments)
        if status == 1 and arguments[0] == "config":
            return None
        if status != 0:
            raise refusal(self._folder, stderr)
        return stdout.removesuffix("\n")


def ask_git(folder: Path) -> Repository | None:
    """The repository that the folder is in. None if there is none, or no git program."""
    status, stdout, stderr = git(folder, "rev-parse", "--is-inside-work-tree", "--show-cdup")
    if status == 0:
        is_in_work_tree, _, upward = stdout.strip().partition("\n")
        return Repository(folder, Path(os.path.normpath(folder / upward))) if is_in_work_tree == "true" else None
    # A Mac without the developer tools has a git program that only fails.
    if git(folder, "--version")[0] != 0:
        return None
    if "fatal: not a git repository" not in stderr.lower():
        raise refusal(folder, stderr)
    say(f"Git finds no repository at {folder}, so its tracked files and your global ignore file are not considered")
    return None


def read_commit(folder: Path) -> Json:
    """The spec's field `git`, if the folder has a commit. A submit never fails for lack of it."""
    try:
        status, stdout, _ = git(folder, *STATUS, timeout=STATUS_TIMEOUT_SECONDS)
    except (OSError, subprocess.TimeoutExpired):
        return {}
    commit = re.search(r"(?m)^# branch\.oid ([\da-f]+)$", stdout)
    # No commit holds an ignored folder, such as a project under a home folder that is a repository of dotfiles.
    if status != 0 or not commit or re.search(r"(?m)^! (\.\.?/)+$", stdout):
        return {}
    return {"git": {"commit": commit[1], "isDirty": bool(re.search(r"(?m)^[12u?] ", stdout))}}


def git(folder: Path, *arguments: str, timeout: float | None = None) -> tuple[int, str, str]:
    env = {name: value for name, value in os.environ.items() if name not in REPOSITORY_VARIABLES}
    # A repository's core.fsmonitor names a program, which reading the index would run.
    command = ["git", "-c", "core.fsmonitor=", *arguments]
    try:
        result = subprocess.run(
            command,
            cwd=folder,
            env={**env, "LC_ALL": "C"},
            input=b"",
            capture_output=True,
            check=False,
            timeout=timeout,
        )
    except (FileNotFoundError, PermissionError) as error:
        return 127, "", str(error)
    return result.returncode, os.fsdecode(result.stdout), os.fsdecode(result.stderr)


def refusal(folder: Path, stderr: str) -> LabqError:
    answer = " ".join(stderr.split()) or "nothing"
    return LabqError(f"cannot tell which files of {folder} Git ignores, so no code was sent. Git says: {answer}")
