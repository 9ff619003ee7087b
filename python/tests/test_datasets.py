import builtins
import hashlib
import json
import os
import random
import subprocess

import pytest
from support import LABQ_COMMAND, write_files

import labq
from labq._data.pull import Destination


@pytest.fixture
def name(request):
    return request.node.name[:60]


@pytest.fixture
def cli(cluster, token):
    def run(*arguments):
        env = {**os.environ, **cluster.env, "LABQ_TOKEN": token}
        return json.loads(subprocess.check_output([*LABQ_COMMAND, "data", *arguments, "--json"], env=env))

    return run


@pytest.fixture
def folder(tmp_path):
    folder = tmp_path / "source"
    write_files(folder, {f"many/{index}": f"{index % 10}" for index in range(1500)})
    write_files(folder, {"-rf": "", "a/new\nline": "x", "a.b": "y", "é": "z", os.fsdecode(b"caf\xe9"): "w"})
    (folder / "large").write_bytes(random.Random(1).randbytes(9 * 2**20))
    (folder / "a.b").chmod(0o755)
    (folder / "empty").mkdir()
    (folder / "link").symlink_to("../nowhere")
    return folder


def contents_of(folder):
    def describe(path):
        if path.is_symlink():
            return os.readlink(path)
        return path.is_dir() or (path.stat().st_mode & 0o100, hashlib.sha256(path.read_bytes()).hexdigest())

    return {path.relative_to(folder): describe(path) for path in folder.rglob("*")}


def test_each_client_reads_and_builds_on_what_the_other_pushed(client, cli, folder, name, tmp_path):
    first = client.push_dataset(name, folder)
    assert (first.version, first.files, first.is_shared) == (1, 1507, False)
    cli("pull", name, "--to", tmp_path / "by-cli")
    assert contents_of(tmp_path / "by-cli") == contents_of(folder)
    assert cli("push", name, folder)["version"] == 1

    (folder / "many/7").write_text("changed")
    assert cli("push", name, folder)["uploadedBytes"] == 7
    assert client.push_dataset(name, folder).version == 2
    assert client.pull_dataset(name, tmp_path / "by-python").version == 2
    assert contents_of(tmp_path / "by-python") == contents_of(folder)
    client.pull_dataset(f"{name}@1", tmp_path / "by-python")
    assert contents_of(tmp_path / "by-python") == contents_of(tmp_path / "by-cli")

    assert client.submit("cat data/many/7", inputs={"data": f"data:{name}"}).wait(timeout=60).logs() == "changed"
    client.remove_dataset(f"{name}@2")
    assert client.datasets() == [first]
    client.remove_dataset(name)
    with pytest.raises(labq.RequestError, match="there is no dataset"):
        client.pull_dataset(name, tmp_path / "gone")


def test_only_what_is_lacking_is_read_sent_or_fetched(proxy, folder, name, tmp_path, monkeypatch):
    proxy.client.push_dataset(name, folder)
    opened, real_open = [], open
    with monkeypatch.context() as patch:
        patch.setattr(builtins, "open", lambda file, *rest: opened.append(file) or real_open(file, *rest))
        assert proxy.client.push_dataset(name, folder).version == 1
    assert opened == []

    (folder / "large").rename(folder / "renamed")
    proxy.requests.clear()
    assert proxy.client.push_dataset(name, folder).version == 2
    assert sum(int(request.headers["Content-Length"]) for request in proxy.seen("^PUT")) < 200_000

    proxy.spoil("/content", cut=5 * 2**20)
    proxy.client.pull_dataset(name, tmp_path / "copy")
    assert contents_of(tmp_path / "copy") == contents_of(folder)
    proxy.requests.clear()
    proxy.client.pull_dataset(name, tmp_path / "copy")
    assert proxy.seen("/content") == []


@pytest.mark.parametrize("path", ["../x", "/x", "..", ".", "link/x", "link", "missing/x", "m\0"])
def test_no_entry_is_written_outside_the_folder(tmp_path, path):
    destination = Destination(tmp_path / "to")
    destination.place(("link", "link", str(tmp_path)))
    with pytest.raises(labq.LabqError, match="out of place"):
        destination.place(("file", path, 0, 0, ""))
    assert os.listdir(tmp_path) == ["to"]
