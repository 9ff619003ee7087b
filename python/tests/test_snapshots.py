import io
import os
import tarfile

import pytest
from support import write_files

import labq
from labq._code import selection as _selection
from labq._code.selection import Selection
from labq._code.snapshot import pack


def paths_in(folder, *include):
    return [entry.path for entry in Selection(str(folder), include).entries]


def packed(folder, is_contents_only=False):
    archive = io.BytesIO()
    pack(Selection(str(folder)), archive, is_contents_only)
    return archive.getvalue()


def test_some_things_are_always_left_out(tmp_path):
    unwanted = [".git/HEAD", "a/.env", ".env.local", "venv/pyvenv.cfg", "env/conda-meta/history", "a/__pycache__/b"]
    write_files(tmp_path, dict.fromkeys([*unwanted, ".ipynb_checkpoints/c", ".env.example", ".envrc"], ""))
    write_files(tmp_path, {".labqignore": "!*"})
    os.mkfifo(tmp_path / "pipe")
    (tmp_path / os.fsdecode(b"\xff")).touch()
    assert paths_in(tmp_path) == [".env.example", ".envrc", ".labqignore"]


def test_the_hidden_files_of_the_home_folder_are_left_out(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    write_files(tmp_path, dict.fromkeys([".top", "home/.ssh/key", "home/.netrc", "home/project/.python-version"], ""))
    assert paths_in(tmp_path) == [".top", "home/project/.python-version"]
    assert paths_in(tmp_path / "home", ".netrc") == [".netrc", "project/.python-version"]


def test_another_mount_is_left_out(tmp_path, monkeypatch):
    write_files(tmp_path, {"drive/data": "", "code": ""})
    real_lstat = type(tmp_path).lstat

    def lstat(path):
        mode, inode, device, *rest = real_lstat(path)
        return os.stat_result([mode, inode, device + (path.name == "drive"), *rest])

    monkeypatch.setattr(type(tmp_path), "lstat", lstat)
    assert Selection(str(tmp_path)).left_out == {"drive/": "another mount"}
    assert paths_in(tmp_path, "drive") == ["code", "drive/data"]


def test_labqignore_comes_after_gitignore(tmp_path):
    write_files(tmp_path, {".gitignore": ".*\n*.csv", ".labqignore": "!keep.csv\rnotes"})
    write_files(tmp_path, dict.fromkeys(["keep.csv", "drop.csv", "notes", "code"], ""))
    assert paths_in(tmp_path) == ["code", "keep.csv"]


def test_rules_from_above_count_only_in_a_repository_and_spare_the_folder_itself(tmp_path):
    write_files(tmp_path, {".gitignore": "work/\n*.log", "work/a.log": "", "work/code": ""})
    assert paths_in(tmp_path / "work") == ["a.log", "code"]
    (tmp_path / ".git").mkdir()
    assert paths_in(tmp_path / "work") == ["code"]


def test_include_forces_in_just_what_it_names(tmp_path):
    write_files(tmp_path, dict.fromkeys(["data/a/one", "data/a/two", "data/b/.env", "data/b/x", ".env"], ""))
    write_files(tmp_path, {".gitignore": ".*\ndata/"})
    included = paths_in(tmp_path, "data/a/one", "./data/b/", "data/b/x", str(tmp_path / ".env"))
    assert included == [".env", "data/a/one", "data/b/.env", "data/b/x"]


@pytest.mark.parametrize(("path", "message"), [("absent", "not exist"), ("../x", "outside"), ("up/x", "outside")])
def test_include_must_name_something_in_the_folder(tmp_path, path, message):
    write_files(tmp_path, {"x": "", "work/code": ""})
    (tmp_path / "work/up").symlink_to("..")
    with pytest.raises(labq.LabqError, match=message):
        paths_in(tmp_path / "work", path)


def test_links_are_stored_and_never_followed(tmp_path):
    write_files(tmp_path, {"work/a/code": "", "private": ""})
    links = {"a/inside": "../a", "absolute": str(tmp_path), "broken": "absent"}
    for name, target in {**links, "a/outside": "../../private"}.items():
        (tmp_path / "work" / name).symlink_to(target)
    with tarfile.open(fileobj=io.BytesIO(packed(tmp_path / "work"))) as tar:
        assert {member.name: member.linkname for member in tar} == {"a/code": "", **links}
    assert Selection(str(tmp_path / "work")).left_out == {"a/outside": "links outside the folder"}


def test_only_names_contents_and_run_bits_change_the_hash_of_the_contents(tmp_path):
    write_files(tmp_path, {"one/a": "1", "one/b": "2", "two/b": "2", "two/a": "1"})
    os.utime(tmp_path / "two/a", (0, 0))
    (tmp_path / "two/a").chmod(0o600)
    assert packed(tmp_path / "one", True) == packed(tmp_path / "two", True)
    (tmp_path / "two/a").chmod(0o700)
    assert packed(tmp_path / "one", True) != packed(tmp_path / "two", True)


def test_the_worker_has_the_times_the_empty_folders_and_its_own_copy_behind_a_link(client, tmp_path):
    write_files(tmp_path, {"code": "sent", "zero": "", "logs/a.log": "", ".gitignore": "*.log"})
    os.utime(tmp_path / "code", ns=(0, 1_600_000_000_250_000_000))
    os.utime(tmp_path / "zero", (0, 0))
    (tmp_path / "link").symlink_to(tmp_path / "code")
    job = client.submit("stat -c %.3Y code zero; ls -A logs; cat link", code=tmp_path, held=True)
    write_files(tmp_path, {"code": "edited"})
    assert job.release().wait(60).logs() == "1600000000.250\n1.000\nsent"


def test_a_key_gives_the_same_job_whatever_the_times_but_not_for_other_contents(client, tmp_path):
    write_files(tmp_path, {"code": "1"})
    job = client.submit("true", code=tmp_path, key="k", held=True)
    os.utime(tmp_path / "code", (5, 5))
    assert client.submit("true", code=tmp_path, key="k", held=True).id == job.id
    write_files(tmp_path, {"code": "2"})
    with pytest.raises(labq.RequestError, match="another spec"):
        client.submit("true", code=tmp_path, key="k", held=True)


def test_what_runs_is_the_folder_as_it_was(client, tmp_path, capsys):
    name = f"{'long/' * 30}é \n-x"
    write_files(tmp_path, {name: "first", ".gitignore": "data/", "data/set": ""})
    job = client.submit(["cat", name], code=tmp_path, held=True)
    write_files(tmp_path, {name: "second"})
    assert job.release().wait(60).logs() == "first"
    assert f"code: 2 files, 10 B, from {tmp_path}\nlabq: left out (ignored): data/\n" in capsys.readouterr().err


def test_an_empty_folder_can_be_sent(client, tmp_path):
    job = client.submit("ls -A", code=tmp_path).wait(60)
    assert (job.state, job.logs()) == ("succeeded", "")


def test_a_snapshot_is_sent_again_only_if_it_may_not_have_arrived(proxy, tmp_path):
    write_files(tmp_path, {"code": str(tmp_path)})
    proxy.spoil("PUT", cut=-1)
    jobs = [proxy.client.submit("cat code", code=tmp_path) for _ in range(2)]
    assert [request.line.split()[0] for request in proxy.seen("/v1/snapshots")] == ["GET", "PUT", "PUT", "GET"]
    assert jobs[1].wait(60).logs() == str(tmp_path)


def test_too_much_is_refused_before_any_request_naming_the_largest(proxy, tmp_path, monkeypatch):
    write_files(tmp_path, dict.fromkeys(["data/deep/set", "many/a", "many/b"], ""))
    os.truncate(tmp_path / "data/deep/set", 90 * 2**20 + 1)
    with pytest.raises(labq.LabqError, match=r"The largest: data/ \(90.0 MB, 1 file\)"):
        proxy.client.submit("true", code=tmp_path)
    os.truncate(tmp_path / "data/deep/set", 1)
    monkeypatch.setattr(_selection, "SNAPSHOT_FILES_MAX", 2)
    with pytest.raises(labq.LabqError, match=r"The largest: many/ \(0 B, 2 files\)"):
        proxy.client.submit("true", code=tmp_path)
    assert proxy.requests == []
