"""The options of `labq run`, for the cell magic."""

from __future__ import annotations

import argparse
import re
import shlex
from collections.abc import Callable
from typing import Any, NoReturn

from .._errors import LabqError
from .._fields import FLAGS, SWITCHES
from .._parsing import NUMBER, iso_moment, seconds_of

GB_PER_UNIT = {"m": 1 / 1024, "g": 1, "t": 1024}


def parse_gigabytes(text: str) -> float:
    """`16GB`, `16G` and `16 GiB` are the same. A bare number is refused, since it could mean either MB or GB."""
    if text.strip() == "0":
        return 0
    match = re.fullmatch(f"{NUMBER} ?([mgt])(?:i?b|i)?", text.strip().lower())
    if not match:
        raise argparse.ArgumentTypeError("give a size with its unit, such as 16GB or 800MB")
    return float(match[1]) * GB_PER_UNIT[match[2]]


def parse_seconds(text: str) -> float:
    seconds = seconds_of(text)
    if seconds is None:
        raise argparse.ArgumentTypeError("give a time with its unit, such as 90s, 10m, 1h30m or 3d")
    return seconds


def parse_number(text: str) -> float:
    if not re.fullmatch(f"[-+]?{NUMBER}", text.strip()):
        raise argparse.ArgumentTypeError("give a number")
    return float(text)


def parse_count(text: str) -> int:
    if not re.fullmatch(r"\d{1,15}", text.strip()):
        raise argparse.ArgumentTypeError("give a whole number")
    return int(text)


def parse_pair(text: str) -> tuple[str, str]:
    name, equals, value = text.partition("=")
    if not (name and equals):
        raise argparse.ArgumentTypeError("give KEY=VALUE")
    return name, value


def parse_list(text: str) -> list[str]:
    return [item.strip() for item in text.split(",") if item.strip()]


def parse_ids(text: str) -> list[int | str]:
    return [item if item.startswith("set:") else parse_count(item) for item in parse_list(text)]


# For each kind of value: its parser, and the argparse action that handles a repeated flag.
READERS: dict[str, tuple[Callable[[str], object], str]] = {
    "text": (str, "store"),
    "path": (str, "store"),
    "word": (str.lower, "store"),
    "count": (parse_count, "store"),
    "integer": (parse_number, "store"),
    "number": (parse_number, "store"),
    "gigabytes": (parse_gigabytes, "store"),
    "seconds": (parse_seconds, "store"),
    "moment": (iso_moment, "store"),
    "signal": (str, "store"),
    "ids": (parse_ids, "extend"),
    "names": (parse_list, "extend"),
    "paths": (str, "append"),
    "pairs": (parse_pair, "append"),
}


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise LabqError(message)


def parse_flags(line: str) -> tuple[dict[str, Any], list[str]]:
    """Returns the options for `submit`, and the words after `--`."""
    try:
        words = shlex.split(line)
    except ValueError as error:
        raise LabqError(f"cannot read the options: {error}") from None
    end = words.index("--") if "--" in words else len(words)
    parser = Parser(prog="%%labq", add_help=False, allow_abbrev=False, argument_default=argparse.SUPPRESS)
    for flag, (option, kind) in FLAGS.items():
        parse, action = READERS[kind]
        parser.add_argument(flag, dest=option, type=parse, action=action)
    for flag, option in SWITCHES.items():
        parser.add_argument(flag, dest=option, action="store_true")
    options = vars(parser.parse_args(words[:end]))

    for option, kind in FLAGS.values():
        if kind == "pairs" and option in options:
            options[option] = dict(options[option])
    if options.pop("no_code", False):
        if "code" in options:
            raise LabqError("give --code or --no-code, but not both")
    elif "workdir" not in options:
        options.setdefault("code", ".")
    return options, words[end + 1 :]
