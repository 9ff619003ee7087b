"""Makes one call on a worker, which has no labq: this file travels in the job's code, beside cloudpickle.

The result's file is a line of JSON, and then the pickled value or exception.
"""

from __future__ import annotations

import binascii
import json
import os
import pickle
import sys
import traceback
import zlib
from typing import Any

#: The pickled function, and then any pickled arguments. Each word is `@PATH`, or the bytes compressed and in base64.
CALL_VARIABLE = "LABQ_CALL"
RESULT_FILE = ".labq-result"


class Call:
    def __init__(self) -> None:
        # Both are needed after the function has run, whatever it does to the process.
        self._result_path = os.path.abspath(RESULT_FILE)
        self._pid = os.getpid()
        self._is_leader = os.environ.get("LABQ_NODE_RANK", "0") == "0"

    def run(self) -> int:
        try:
            function, *arguments = map(load, os.environ.pop(CALL_VARIABLE).split())
        except Exception as error:
            is_missing = isinstance(error, ImportError)
            hint = "; send your own modules with code=, and packages with deps=, conda= or image=" * is_missing
            return self._fail(f"the worker cannot unpickle the call: {describe(error)}{hint}", report(error))
        try:
            value = function(*(arguments[0] if arguments else ()))
        except Exception as error:
            head = {"raised": describe(error), "traceback": report(error)}
            try:
                self._write(head, error)
            except Exception as cause:
                self._fail(
                    f"the call raised {head['raised']}, which cannot be pickled: {describe(cause)}", head["traceback"]
                )
            return 1
        try:
            if self._is_leader:
                self._write({}, value)
        except Exception as error:
            return self._fail(f"the result cannot be pickled and stored: {describe(error)}", report(error))
        return 0

    def _fail(self, problem: str, remote_traceback: str) -> int:
        print(f"labq: {problem}", file=sys.stderr)
        self._write({"problem": problem, "traceback": remote_traceback}, None)
        return 1

    def _write(self, head: dict[str, str], value: object) -> None:
        import cloudpickle

        if os.getpid() != self._pid:
            return
        # Renamed, so that a call that is killed leaves no part of a result.
        with open(f"{self._result_path}.part", "wb") as file:
            file.write(json.dumps({"python": python_version(), **head}).encode() + b"\n")
            cloudpickle.dump(value, file)
        os.replace(file.name, self._result_path)


def python_version() -> str:
    return f"{sys.version_info[0]}.{sys.version_info[1]}"


def load(word: str) -> Any:
    if not word.startswith("@"):
        return pickle.loads(zlib.decompress(binascii.a2b_base64(word)))
    with open(word[1:], "rb") as file:
        return pickle.load(file)


def describe(error: BaseException) -> str:
    return "".join(traceback.format_exception_only(type(error), error)).strip()[:1000]


def report(error: BaseException) -> str:
    """Writes the traceback in the log, without this file's own frame, and returns it."""
    text = "".join(traceback.format_exception(type(error), error, error.__traceback__ and error.__traceback__.tb_next))
    print(text, end="", file=sys.stderr)
    return text


def main(folders: list[str]) -> int:
    """`folders` are where the caller imports from, within the code. They come after the cloudpickle that was sent."""
    sys.path[1:1] = map(os.path.abspath, folders)
    return Call().run()
