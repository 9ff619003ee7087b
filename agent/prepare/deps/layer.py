"""Keeps jobs apart that share an environment. The environment's own Python runs this, as the job's user.

    detach BUILD          takes the project's editable installs out of a new environment
    layer BUILD TO JOB    makes the folder that one job installs into, with those installs pointed at its code

BUILD/copy is the copy of a job's folder that the environment was built in.
"""

import os
import shutil
import sys
import sysconfig
from pathlib import Path

PREFIX = Path(sys.prefix)
PACKAGES = Path(sysconfig.get_path("purelib"))
IS_VENV = sys.prefix != sys.base_prefix
PIP_INSTALLER = """#!/bin/sh
python=$(dirname "$0")/python
"$python" -m ensurepip --default-pip >/dev/null 2>&1 || exec "${UV:-uv}" pip "$@"
exec "$python" -m pip "$@"
"""


def detach(build: Path) -> None:
    """Prints each project that cannot follow a job's code: it was installed as a copy, or its build made code."""
    import json
    from urllib.parse import unquote, urlparse

    copy = build / "copy"
    (build / "editable").mkdir()
    for file in list(PACKAGES.iterdir()):
        if file.suffix in (".pth", ".py") and bytes(copy) in file.read_bytes().replace(bytes(PREFIX), b""):
            file.rename(build / "editable" / file.name)
    for file in PACKAGES.glob("*.dist-info/direct_url.json"):
        origin = json.loads(file.read_text())
        project = Path(os.path.normpath(unquote(urlparse(origin["url"]).path)))
        if "dir_info" not in origin or copy not in (project, *project.parents):
            continue
        # A build may list the modules that it finds. This lets a later job add more.
        with (build / "editable" / "zz_labq_projects.pth").open("ab") as paths:
            if any(bytes(project) in each.read_bytes() for each in (build / "editable").glob("*.py")):
                paths.write(bytes(project / "src" if (project / "src").is_dir() else project) + b"\n")
        is_compiled = b".so," in file.with_name("RECORD").read_bytes()
        if is_compiled or not origin["dir_info"].get("editable") or has_new_code(project, build / "began"):
            print(project.relative_to(copy))
    if not IS_VENV:
        (PREFIX / "pip.conf").write_text("[install]\nuser = true\n")


def has_new_code(project: Path, began: Path) -> bool:
    since = began.stat().st_ctime
    for folder, folders, names in os.walk(str(project)):
        folders[:] = [name for name in folders if not name.startswith(".")]
        if any(name.endswith((".so", ".py")) and Path(folder, name).lstat().st_ctime > since for name in names):
            return True
    return False


def layer(build: Path, to: Path, job: Path) -> None:
    """Over a virtual environment the layer is another. Over a conda environment it is Python's user base."""
    if IS_VENV:
        mirror(PREFIX, to, to)
        packages = to / PACKAGES.relative_to(PREFIX)
        # Some libraries look for their neighbours in site.getsitepackages(), which PREFIXES feeds.
        line = "import site; site.addsitedir({!a}); site.PREFIXES.append({!a})\n"
        (packages / "zz_labq_shared.pth").write_text(line.format(str(PACKAGES), sys.prefix))
        # Without these, `pip install` would find the machine's own pip.
        for pip in (to / "bin" / "pip", to / "bin" / "pip3"):
            if not pip.exists():
                pip.write_text(PIP_INSTALLER)
                pip.chmod(0o755)
    else:
        packages = Path(sysconfig.get_path("purelib", "posix_user", {"userbase": str(to)}))
        packages.mkdir(parents=True)
    for file in (build / "editable").iterdir():
        (packages / file.name).write_bytes(file.read_bytes().replace(bytes(build / "copy"), bytes(job)))


def mirror(source: Path, target: Path, root: Path) -> None:
    """Links to all but the packages. Scripts are copied, so that they start the layer's Python."""
    if source.is_symlink():
        target.symlink_to(os.readlink(str(source)))
    elif source.is_dir():
        target.mkdir(exist_ok=True)
        for child in [] if source == PACKAGES else source.iterdir():
            mirror(child, target / child.name, root)
    elif source.parent == PREFIX or (source.parent == PREFIX / "bin" and is_script(source)):
        target.write_bytes(source.read_bytes().replace(bytes(PREFIX), bytes(root)))
        shutil.copymode(str(source), str(target))
    else:
        target.symlink_to(source)


def is_script(file: Path) -> bool:
    with file.open("rb") as opened:
        return opened.read(2) == b"#!" or file.name.startswith("activate")


paths = [Path(argument) for argument in sys.argv[2:]]
if sys.argv[1] == "detach":
    detach(*paths)
else:
    layer(*paths)
