// Generates python/labq/_fields.py. The file is committed, so that mypy and editors can read it.
import { expect, test } from "vitest";
import { type FieldKind, SPEC_FIELDS } from "../../src/protocol/job-spec-table.ts";

const TYPE_OF_KIND: Record<FieldKind, string> = {
  text: "str",
  path: "StrPath",
  word: "str",
  count: "int",
  integer: "int",
  number: "float",
  gigabytes: "float",
  seconds: "float",
  moment: "datetime | timedelta | str",
  signal: "str | int",
  boolean: "bool",
  ids: "Job | JobSet | int | str | Iterable[Job | JobSet | int | str]",
  names: "str | Iterable[str]",
  paths: "StrPath | Iterable[StrPath]",
  pairs: "Mapping[str, object]",
};

interface PythonOption {
  name: string;
  kind: FieldKind;
  flag: string | undefined;
}

const OPTIONS: PythonOption[] = [
  ...SPEC_FIELDS.filter(({ isPythonOption }) => isPythonOption !== false).map(({ field, kind, flag }) => ({
    name: field.replace(/[A-Z]/g, (letter) => `_${letter.toLowerCase()}`),
    kind,
    // `--code` takes a folder and the field holds a hash, so the table gives the field no flag.
    flag: field === "code" ? "--code" : flag?.usage.split(" ")[0],
  })),
  { name: "include", kind: "paths", flag: "--include" },
];

function linesOf(lineOf: (option: PythonOption) => string | false | undefined): string {
  return OPTIONS.map(lineOf)
    .filter(Boolean)
    .map((line) => `    ${line}`)
    .join("\n");
}

const MODULE = `"""Generated from src/protocol/job-spec-table.ts by \`npm test -- test/cli/python-fields --update\`. Do not edit."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from datetime import datetime, timedelta
from typing import TypedDict, Union

from ._job import Job
from ._job_set import JobSet

StrPath = Union[str, "os.PathLike[str]"]


class JobOptions(TypedDict, total=False):
${linesOf(({ name, kind }) => `${name}: ${TYPE_OF_KIND[kind]} | None`)}


LIST_OPTIONS = {
${linesOf(({ name, kind }) => ["ids", "names", "paths"].includes(kind) && `"${name}",`)}
}

# The cell magic's flags that take a value: the option that each sets, and the kind of its value.
FLAGS = {
${linesOf(({ name, kind, flag }) => flag && kind !== "boolean" && `"${flag}": ("${name}", "${kind}"),`)}
}

SWITCHES = {
${linesOf(({ name, kind, flag }) => flag && kind === "boolean" && `"${flag}": "${name}",`)}
    "--no-code": "no_code",
}
`;

test("Python's options match the table of spec fields; --update rewrites them", async () => {
  await expect(MODULE).toMatchFileSnapshot("../../python/labq/_fields.py");
});
