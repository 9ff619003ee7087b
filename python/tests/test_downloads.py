import hashlib
import json
import os
import tracemalloc

import pytest
from support import eventually

import labq

OUTPUT = r"/outputs/\d"


@pytest.fixture
def job(proxy):
    return proxy.client.submit(
        "mkdir out; head -c 300000 /dev/urandom > out/model; sha256sum out/model", outputs="out/*"
    )


def is_intact(file, job):
    return hashlib.sha256(file.read_bytes()).hexdigest() == job.logs().split()[0]


def test_a_failed_jobs_outputs_keep_their_names_and_run_bits(client, tmp_path, capsys):
    command = "mkdir out; : > 'out/é \"x\"'; echo true > out/run; chmod +x out/run; exit 1"
    paths = client.submit(command, outputs=["out/**", "*.absent"]).download(tmp_path, timeout=60)
    assert {path.name: os.access(path, os.X_OK) for path in paths} == {'é "x"': False, "run": True}
    said = capsys.readouterr().err
    assert "*.absent" in said
    assert "failed" in said


def test_an_earlier_attempts_outputs_can_be_had(client, tmp_path):
    job = client.submit("echo $LABQ_ATTEMPT > attempt; false", outputs="attempt", retries=1)
    assert job.download(tmp_path, attempt=1, timeout=60)[0].read_text() == "1\n"
    assert job.download(tmp_path, timeout=60)[0].read_text() == "2\n"


def test_two_nodes_files_of_one_name_are_both_kept(client, tmp_path):
    paths = client.submit("echo $LABQ_NODE_RANK > rank", outputs="rank", nodes=2).download(tmp_path, timeout=60)
    assert {str(path.relative_to(tmp_path)): path.read_text() for path in paths} == {
        "rank": "0\n",
        "rank-1/rank": "1\n",
    }


def test_a_download_resumes_where_the_connection_dropped(proxy, job, tmp_path):
    proxy.spoil(OUTPUT, times=2, cut=100_000)
    proxy.spoil(OUTPUT, cut=0)
    [file] = job.download(tmp_path, timeout=60)
    assert is_intact(file, job)
    assert [int(request.line.split("offset=")[1]) for request in proxy.seen(OUTPUT)] == [0, 100_000, 200_000, 200_000]


def test_a_later_call_fetches_only_what_is_missing(proxy, job, tmp_path):
    proxy.spoil(OUTPUT, cut=100_000)
    proxy.spoil(OUTPUT, status=403, body=b"")
    with pytest.raises(labq.RequestError):
        job.download(tmp_path, timeout=60)
    assert not (tmp_path / "out/model").exists()
    job.download(tmp_path)
    [file] = job.download(tmp_path)
    assert is_intact(file, job)
    assert [int(request.line.split("offset=")[1]) for request in proxy.seen(OUTPUT)] == [0, 100_000, 100_000]
    assert os.listdir(tmp_path / "out") == ["model"]


def test_wrong_bytes_are_not_kept(proxy, job, tmp_path):
    proxy.spoil(OUTPUT, body=bytes(300_000))
    with pytest.raises(labq.LabqError, match="checksum"):
        job.download(tmp_path, timeout=60)
    assert os.listdir(tmp_path / "out") == []


def test_nothing_is_written_outside_the_folder(proxy, job, tmp_path):
    folder, outside = tmp_path / "results", tmp_path / "outside"
    outside.mkdir()
    folder.mkdir()
    (folder / "link").symlink_to(outside)
    for path in ["../outside/x", f"{outside}/x", "link/x", "link/deeper/x", "."]:
        file = {"path": path, "rank": 0, "index": 0, "sizeBytes": 0, "sha256": "", "isExecutable": False}
        listing = {"attempt": 1, "state": "complete", "files": [file], "notes": []}
        proxy.spoil("/outputs$", body=json.dumps(listing).encode())
        with pytest.raises(labq.LabqError, match="outside"):
            job.download(folder, timeout=60)
    (folder / "out").mkdir()
    (folder / "out/model").symlink_to(outside / "x")
    assert is_intact(job.download(folder)[0], job)
    assert os.listdir(outside) == []


def test_a_large_output_takes_little_memory(client, tmp_path):
    job = client.submit("head -c 60000000 /dev/zero > large", outputs="large").wait(60)
    tracemalloc.start()
    [file] = job.download(tmp_path, timeout=120)
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert file.stat().st_size == 60_000_000
    assert peak_bytes < 5_000_000


def test_checkpoints_come_from_a_running_job_and_from_each_rank_of_an_ended_one(client, gate, tmp_path):
    save = "cd $LABQ_CHECKPOINT_DIR; mkdir d; echo ${LABQ_NODE_RANK:-0} > d/own; echo same > same; echo saved"
    running = client.submit(f"{save}; {gate.wait}")
    eventually(lambda: "saved" in running.logs())
    assert (running.download_checkpoints(tmp_path / "one") / "d/own").read_text() == "0\n"
    folder = client.submit(save, nodes=2).wait().download_checkpoints(tmp_path / "gang")
    files = {str(file.relative_to(folder)): file.read_text() for file in folder.rglob("*") if file.is_file()}
    assert files == {"d/own": "0\n", "same": "same\n", "rank-1/d/own": "1\n"}

    gate.open()
    assert client.submit("cat $LABQ_CHECKPOINT_DIR/same", resume=running.wait().id).wait().logs() == "same\n"


def test_a_job_without_checkpoints_says_so(client, gate, tmp_path):
    job = client.submit(f"echo started; {gate.wait}")
    eventually(lambda: "started" in job.logs())
    for _ in ("running", "ended"):
        with pytest.raises(labq.LabqError, match="has no checkpoints"):
            job.download_checkpoints(tmp_path)
        gate.open()
        job.wait()
    assert list(tmp_path.iterdir()) == []
