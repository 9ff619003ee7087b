import io
import os
import random
import signal
import stat
import subprocess
import tarfile
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from conftest import running
from support import Link, eventually, request_json, write_files

import labq
from labq import _websocket as websocket

MIB = 2**20


@pytest.fixture
def remote(tmp_path):
    """The job's folder. Its `bin` is first on the job's PATH."""
    (tmp_path / "remote" / "bin").mkdir(parents=True)
    return tmp_path / "remote"


@pytest.fixture
def local(tmp_path, monkeypatch):
    (tmp_path / "local").mkdir()
    monkeypatch.chdir(tmp_path / "local")
    return tmp_path / "local"


def started(job):
    eventually(lambda: job.refresh().state == "running")
    return job


@pytest.fixture
def job(client, gate, remote):
    return started(client.submit(gate.wait, workdir=remote, env={"PATH": f"{remote}/bin:{os.environ['PATH']}"}))


@pytest.fixture
def link(cluster, token, job):
    with Link(cluster.url) as link:
        link.job = labq.Client(link.url, token).job(job.id)
        yield link


def waiter(folder):
    """A command that makes the file `began`, and `hung-up` at a SIGHUP."""
    return f"cd {folder}; trap 'touch hung-up; exit' HUP; touch began; while :; do sleep 0.05; done"


def once_begun(folder, act):
    threading.Thread(target=lambda: eventually((folder / "began").exists) and act(), daemon=True).start()


def test_a_command_runs_in_the_job_with_its_streams_apart(job):
    result = job.exec("cat; echo $LABQ_JOB_ID >&2; exit 3", input="é\r\n")
    assert (result.returncode, result.stdout, result.stderr) == (3, "é\r\n", f"{job.id}\n")
    assert job.exec(["printf", "%s|", "$HOME *", Path("a"), 2]).stdout == "$HOME *|a|2|"
    assert job.exec("cat", input=b"\xff\0", text=False).stdout == b"\xff\0"
    assert job.exec("cat", input=b"\xff").stdout == "\ufffd"
    assert job.exec("cat").stdout == ""
    assert job.exec("true", input=bytes(8 * MIB)).returncode == 0
    assert job.exec("kill -TERM $$").returncode == 143
    with pytest.raises(subprocess.CalledProcessError) as caught:
        job.exec(["no-such-program"], check=True)
    assert caught.value.returncode == 127
    assert "no-such-program" in caught.value.stderr


def test_only_the_owner_enters_and_only_a_running_job(cluster, client, job):
    with pytest.raises(labq.RequestError, match=f"only its owner, {job.raw['owner']}, may") as caught:
        labq.Client(cluster.url, cluster.token).job(job.id).exec("true")
    assert caught.value.status == 403
    with pytest.raises(labq.RequestError, match="rank"):
        job.exec("true", rank=1)
    held = client.submit("true", held=True)
    with pytest.raises(labq.RequestError, match="has not started"):
        held.copy_in(__file__)
    with pytest.raises(labq.RequestError, match="has ended"):
        held.cancel().exec("true")


def test_no_byte_is_lost_or_doubled_when_connections_are_cut(link):
    data = random.Random(1).randbytes(8 * MIB)
    link.bytes_max = 3 * MIB
    assert link.job.exec("cat", input=data, text=False).stdout == data
    assert sum("resume=true" in head for head in link.heads) >= 4


def test_a_silent_connection_is_replaced_and_an_idle_one_is_kept(link, remote, monkeypatch):
    monkeypatch.setattr(websocket, "PING_INTERVAL_SECONDS", 0.4)
    assert link.job.exec("sleep 1.5; echo idle").stdout == "idle\n"
    assert not any("resume=true" in head for head in link.heads)
    once_begun(remote, lambda: (link.silence(), (remote / "go").touch()))
    assert link.job.exec("echo a; touch began; until [ -e go ]; do sleep 0.05; done; echo b").stdout == "a\nb\n"
    assert "resume=true" in link.heads[-1]


def test_a_socket_goes_through_the_proxy(link, token, job, monkeypatch):
    monkeypatch.setenv("http_proxy", link.url.replace("//", "//ada:secret@"))
    assert labq.Client("http://labq.test", token).job(job.id).exec("echo hello").stdout == "hello\n"
    assert link.heads[-1].startswith("CONNECT labq.test:80 ")
    assert "Basic YWRhOnNlY3JldA==" in link.heads[-1]


def test_a_timeout_hangs_the_command_up(job, remote):
    with pytest.raises(labq.WaitTimeoutError, match="after 2 s"):
        job.exec(waiter(remote), timeout=2)
    eventually((remote / "hung-up").exists)
    assert job.refresh().state == "running"


@pytest.mark.parametrize("is_silenced", [False, True])
def test_an_interrupt_hangs_the_command_up(link, remote, is_silenced):
    def interrupt():
        if is_silenced:
            link.silence()
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    once_begun(remote, interrupt)
    with pytest.raises(KeyboardInterrupt):
        link.job.exec(waiter(remote))
    eventually((remote / "hung-up").exists)
    assert ("resume=true" in link.heads[-1]) == is_silenced


def test_the_end_of_the_job_is_an_error(job, remote, gate):
    once_begun(remote, gate.open)
    with pytest.raises(labq.LabqError, match="has ended"):
        job.exec(waiter(remote))


def test_a_restart_of_the_agent_is_an_error(cluster, client, gate, remote, tmp_path):
    machine = ["--gpus", "none", "--min-free-disk", "0"]
    arguments = ["agent", "--name", "restarted", "--state", tmp_path / "agent", *machine]
    with ThreadPoolExecutor() as pool:
        with running(arguments, cluster.env) as agent:
            job = started(client.submit(gate.wait, workers="restarted"))
            call = pool.submit(job.exec, waiter(remote), timeout=60)
            eventually((remote / "began").exists)
            agent.kill()
        with running(arguments, cluster.env):
            with pytest.raises(labq.LabqError, match="agent has restarted"):
                call.result()
            eventually((remote / "hung-up").exists)
            job.cancel().wait()
            request_json(cluster, "/v1/workers/restarted/drain", {"reason": "kept from other tests"})


def tree_of(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        status = path.stat()
        return path.is_dir() or (
            path.read_bytes(),
            status.st_mode & stat.S_IXUSR,
            int(status.st_mtime),
            status.st_nlink,
        )

    return {str(path.relative_to(folder)): describe(path) for path in folder.rglob("*")}


def test_a_folder_goes_in_and_comes_out_the_same(link, local, remote, capsys):
    source = local / "-a b"
    names = ["-x", "é 日本/a\nb", os.fsdecode(b"\xff\xfe/caf\xe9"), "long/" * 60 + os.fsdecode(b"\xe9"), "back\\slash"]
    write_files(source, {**{name: ascii(name) for name in names}, "nothing": ""})
    (source / "large").write_bytes(random.Random(2).randbytes(5 * MIB + 1))
    (source / "empty").mkdir()
    (source / "link").symlink_to(os.fsdecode(b"../\xff"))
    os.link(source / "-x", source / "twin")
    (source / "-x").chmod(0o755)
    os.utime(source / "large", (0, 10**9))
    expected = tree_of(source)
    os.mkfifo(source / "pipe")
    link.bytes_max = 3 * MIB
    link.job.copy_in("-a b")
    assert tree_of(remote / "-a b") == expected
    assert "left out -a b/pipe" in capsys.readouterr().err
    assert tree_of(link.job.copy_out("-a b", "back")) == expected
    assert all(any(f"kind={kind}&resume=true" in head for head in link.heads) for kind in ("upload", "download"))


def test_a_copy_lands_where_cp_would_put_it(job, local, remote):
    write_files(local, {"in/a": "a"})
    (local / "alias").symlink_to("in/a")
    for source, to in [("in/a", "b"), ("in/a", "new/"), ("in", "new"), ("in/.", "flat"), ("alias", ".")]:
        job.copy_in(source, to)
    copies = {name for name, what in tree_of(remote).items() if isinstance(what, tuple)}
    assert copies == {"b", "new/a", "new/in/a", "flat/a", "alias"}
    for source, to, landed in [("b", ".", "b"), ("b", "c", "c"), ("b", "d/", "d/b"), (remote / "b", "in", "in/b")]:
        assert job.copy_out(source, to) == Path(landed)
        assert Path(landed).read_text() == "a"
    assert job.copy_out("flat/", "d") == Path("d/flat")
    assert job.copy_out("new/in/.", "d") == Path("d")
    assert Path("d/flat/a").read_text() == Path("d/a").read_text() == "a"


def test_a_copy_that_cannot_be_made_says_why(job, local):
    write_files(local, {"file": "", os.fsdecode(b"\xff"): ""})
    for copy, arguments, message in [
        (job.copy_out, ["absent"], "there is no absent"),
        (job.copy_out, ["bin", "absent/a"], "there is no folder absent"),
        (job.copy_out, ["bin", "file"], "file', which is a file"),
        (job.copy_out, ["bin", "file/"], "cannot copy bin to file/"),
        (job.copy_in, ["absent"], "there is no absent"),
        (job.copy_in, [os.devnull], "not a file or a folder"),
        (job.copy_in, [os.fsdecode(b"\xff")], "not UTF-8"),
        (job.copy_in, ["file", "/dev/null/a"], "Not a directory"),
    ]:
        with pytest.raises(labq.LabqError, match=message):
            copy(*arguments)
    assert len(os.listdir(local)) == 2


def archive_of(*entries):
    """Of a folder. An entry is a file's name, or a name, a type and a link's target."""
    data = io.BytesIO()
    with tarfile.open(fileobj=data, mode="w") as archive:
        for each in [(".", tarfile.DIRTYPE, ""), *entries]:
            entry = tarfile.TarInfo()
            entry.name, entry.type, entry.linkname = (each, tarfile.REGTYPE, "") if isinstance(each, str) else each
            entry.size, entry.mode = 2000 if entry.isfile() else 0, 0o6755
            archive.addfile(entry, io.BytesIO(b"x" * 2000))
    return data.getvalue()


def test_a_worker_cannot_write_outside_the_destination(job, local, remote):
    write_files(local, {"outside/secret": "kept"})
    outside, to = local / "outside", local / "to"
    before = tree_of(outside)
    to.mkdir()
    (to / "old-folder").symlink_to(outside)
    (to / "old-file").symlink_to(outside / "secret")
    write_files(remote, {"bin/tar": f"#!/bin/sh\ncat {remote}/archive"})
    (remote / "bin/tar").chmod(0o755)

    def copy(archive):
        (remote / "archive").write_bytes(archive)
        job.copy_out(".", to)

    for archive, message in [
        (archive_of("../outside/secret"), "leads out"),
        (archive_of(f"{outside}/secret"), "leads out"),
        (archive_of(("new", tarfile.SYMTYPE, str(outside)), "new/secret"), "which is a link"),
        (archive_of("old-folder/secret"), "which is a link"),
        (archive_of(("hard", tarfile.LNKTYPE, "../outside/secret")), "leads out"),
        (archive_of(("hard", tarfile.LNKTYPE, "old-folder/secret")), "which is a link"),
        (archive_of(("hard", tarfile.LNKTYPE, "old-file")), "not a file"),
        (archive_of("."), "in the place of a folder"),
        (archive_of("é\0"), "damaged"),
        (archive_of("a" * 2 * MIB), "header is too long"),
        (archive_of("cut")[:2000], "damaged"),
        (archive_of()[:512] + b"?" * 2048, "damaged"),
    ]:
        with pytest.raises(labq.LabqError, match=message):
            copy(archive)
    copy(archive_of("old-file", ("device", tarfile.CHRTYPE, ""), ("old-file", tarfile.LNKTYPE, "old-file")))
    assert tree_of(outside) == before
    assert sorted(os.listdir(to)) == ["new", "old-file", "old-folder"]
    assert not (to / "old-file").lstat().st_mode & (stat.S_ISUID | stat.S_ISGID)
