"""The program that a call's job runs: one zip file, which is added to the job's code."""

from __future__ import annotations

import importlib.util
import io
import marshal
import os
import sys
import zipfile
from functools import lru_cache
from pathlib import Path

from . import runner

PROGRAM_FILE = ".labq-call.zip"
COMMAND = ["python3", PROGRAM_FILE]

# In syntax that any Python can read, since its task is to refuse the wrong one.
MAIN = """import gc, sys
found = "%d.%d" % sys.version_info[:2]
if found != {version!r}:
    sys.exit(
        "labq: the call was pickled by Python {version}, and the worker's python3 is Python %s (%s); "
        "choose the same minor version with conda=, deps= or image=" % (found, sys.executable)
    )
# The collector would spend a good part of a small call's time on these modules, now and at the exit.
gc.disable()
import cloudpickle, labq_runner
gc.freeze()
gc.enable()
sys.exit(labq_runner.main({folders!a}))
"""


def build_program(code: str | None) -> bytes:
    """The same bytes each time, so that an unchanged snapshot is not sent again."""
    main = MAIN.format(version=runner.python_version(), folders=import_folders(code))
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w") as archive:
        for name, data in {"__main__.py": main.encode(), **modules()}.items():
            archive.writestr(zipfile.ZipInfo(name), data)
    return content.getvalue()


def import_folders(code: str | None) -> list[str]:
    """The code's root, and the folders in it that this process imports from, such as `src`."""
    if code is None:
        return ["."]
    root = Path(code).expanduser().resolve()
    folders = (Path(each).resolve() for each in sys.path)
    inside = (each.relative_to(root).as_posix() for each in folders if each.is_relative_to(root))
    return list(dict.fromkeys([*inside, "."]))


@lru_cache(maxsize=1)
def modules() -> dict[str, bytes]:
    """With bytecode, since compiling would take longer than a small call does. Python ignores any that does not fit."""
    import cloudpickle

    paths = {f"cloudpickle/{path.name}": path for path in sorted(Path(cloudpickle.__file__).parent.glob("*.py"))}
    files = {}
    for name, path in {**paths, "labq_runner.py": Path(runner.__file__)}.items():
        source = files[name] = path.read_bytes()
        # The header of PEP 552, for bytecode that is used without a look at its source.
        header = importlib.util.MAGIC_NUMBER + (1).to_bytes(4, "little") + importlib.util.source_hash(source)
        code = compile(source, os.path.join(PROGRAM_FILE, name), "exec", dont_inherit=True, optimize=0)
        files[f"{name}c"] = header + marshal.dumps(code)
    return files
