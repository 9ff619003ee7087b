"""Fills in a sweep's `{name}` placeholders, or refuses them by name."""

from __future__ import annotations

import json
import posixpath
import re
from collections.abc import Callable, Mapping, Sequence

from .._connection import Json
from .._errors import LabqError
from .shell_script import IN_FISH, PLACEHOLDER, SHELLS, names_in, refer_in_script
from .typos import describe_typos, words_of_script

FILLED_FIELDS = {
    *("name", "labels", "env", "secrets", "workdir", "requirePaths", "outputs", "deps", "conda", "image"),
    *("workerLabels", "gpuModels", "slotPool", "inputs"),
}

# One job's values, by name.
Point = Mapping[str, str]


class Template:
    """A spec with placeholders for the swept names."""

    def __init__(self, spec: Json, names: Sequence[str]) -> None:
        self._spec = spec
        self._names = names
        self._used = {
            field: used
            for field, value in spec.items()
            if field != "key" and (used := [name for text in texts_of(value) for name in names_in(text, names)])
        }
        for field, used in self._used.items():
            if field != "command" and field not in FILLED_FIELDS:
                raise LabqError(f"{{{used[0]}}} cannot be filled in: all jobs of a sweep have the same {field}")
        self._words = texts_of(spec["command"])
        shell, self._script_at = ("sh", 0) if isinstance(spec["command"], str) else find_script(self._words)
        self._script = "" if self._script_at is None else self._words[self._script_at]
        # Fish quotes in its own way, so it is given the values themselves, and only harmless ones.
        self._rewritten: str | None
        self._rewritten, self._limits = (
            (None, [(name, IN_FISH) for name in names_in(self._script, names)])
            if shell == "fish"
            else refer_in_script(self._script, names)
        )

    def fill(self, point: Point) -> Json:
        return {**self._spec, **{field: self._fill_field(field, point) for field in self._used}}

    def find_warnings(self) -> list[str]:
        others = [
            text for field, each in self._spec.items() if field not in ("command", "key") for text in texts_of(each)
        ]
        arguments = [word for at, word in enumerate(self._words) if at != self._script_at]
        commands = [arguments, *words_of_script(self._script), *([text] for text in others)]
        in_key = [name for text in texts_of(self._spec.get("key")) for name in names_in(text, self._names)]
        return [
            *describe_typos(self._words + others, commands, self._names),
            *(f"{{{name}}} stays as it is in the key; each job's key ends in its own number" for name in in_key),
        ]

    def _fill_field(self, field: str, point: Point) -> object:
        for name in self._used[field]:
            if name not in point:
                raise LabqError(f"{{{name}}} cannot be filled in: the sweep's entry {dict(point)!s:.200} has no {name}")
        if field == "command":
            words = [
                self._fill_script(point) if at == self._script_at else substitute(word, point)
                for at, word in enumerate(self._words)
            ]
            return words[0] if isinstance(self._spec[field], str) else words
        values = {name: escape_glob(value) for name, value in point.items()} if field == "outputs" else point
        return map_texts(self._spec[field], lambda text: substitute(text, values))

    def _fill_script(self, point: Point) -> str:
        for name, (pattern, reason) in self._limits:
            if not re.fullmatch(pattern, point[name], re.ASCII):
                raise LabqError(
                    f"{{{name}}} cannot be {json.dumps(point[name], ensure_ascii=False)}: it is in {reason}"
                )
        return substitute(self._script, point) if self._rewritten is None else self._rewritten


def find_script(command: list[str]) -> tuple[str, int | None]:
    """The shell and the index of SCRIPT in `sh -c SCRIPT`. In `sh train.sh -c`, the `-c` is an argument of train.sh."""

    def is_option(at: int) -> bool:
        takes_value = re.fullmatch("[-+][a-zA-Z]*[oO]|--rcfile|--init-file", command[at - 1])
        return bool(takes_value or re.fullmatch("[-+][-a-zA-Z]*", command[at]))

    for shell_at, shell in enumerate(map(posixpath.basename, command)):
        if shell in (*SHELLS, "fish"):
            script_at = next((at for at in range(shell_at + 1, len(command)) if not is_option(at)), shell_at)
            if any(re.fullmatch("-[a-zA-Z]*c[a-zA-Z]*", option) for option in command[shell_at:script_at]):
                return shell, script_at
    return "", None


def substitute(text: str, point: Point) -> str:
    return re.sub(PLACEHOLDER, lambda match: point.get(match[1], match[0]), text)


def escape_glob(value: str) -> str:
    """A value such as `[64,64]` names the folder that the job made with it."""
    return re.sub(r"([\\*?\[\]{}]|^!)", r"\\\1", value)


def map_texts(value: object, change: Callable[[str], str]) -> object:
    if isinstance(value, dict):
        return {map_texts(name, change): map_texts(item, change) for name, item in value.items()}
    if isinstance(value, list):
        return [map_texts(item, change) for item in value]
    return change(value) if isinstance(value, str) else value


def texts_of(value: object) -> list[str]:
    if isinstance(value, dict):
        value = [item for pair in value.items() for item in pair]
    return [item for item in (value if isinstance(value, list) else [value]) if isinstance(item, str)]
