import io
import signal
import subprocess
import sys
from datetime import datetime, timedelta, timezone
from pathlib import Path

import pytest
from support import PROJECT, eventually, write_files

import labq


def test_a_folder_goes_out_and_results_come_back(client, tmp_path):
    write_files(tmp_path, {"work/run.sh": "#!/bin/sh\nmkdir out; echo weights > out/model.txt; echo trained"})
    (tmp_path / "work/run.sh").chmod(0o755)
    job = client.submit("./run.sh", gpus=1, min_vram_gb=16, code=tmp_path / "work", outputs="out/**")
    assert job.download(tmp_path / "results", timeout=60) == [tmp_path / "results/out/model.txt"]
    assert (tmp_path / "results/out/model.txt").read_text() == "weights\n"
    assert (job.state, job.exit_code, job.reason, job.logs()) == ("succeeded", 0, None, "trained\n")


def test_deps_must_be_among_the_files_that_are_sent(client, tmp_path):
    write_files(tmp_path, {".labqignore": "uv.lock", "uv.lock": "", "a.txt": ""})
    with pytest.raises(labq.LabqError, match="is left out of the code"):
        client.submit("true", code=tmp_path, deps="uv.lock")
    with pytest.raises(labq.LabqError, match=r"b\.txt must be the relative path of a file"):
        client.sweep("true", {"name": ["a", "b"]}, code=tmp_path, deps="{name}.txt")
    job = client.submit("true", code=tmp_path, deps=Path("a.txt"), held=True)
    assert job.raw["spec"]["deps"] == "a.txt"
    job.cancel()


def test_a_failed_job_is_returned_and_can_be_retried(client):
    job = client.submit("echo attempt $LABQ_ATTEMPT; [ $LABQ_ATTEMPT = 2 ] || exit 3").wait(60)
    assert (job.state, job.exit_code) == ("failed", 3)
    assert "3" in job.reason
    assert job.retry().wait(60).state == "succeeded"
    assert (job.logs(attempt=1), job.logs()) == ("attempt 1\n", "attempt 2\n")


def test_the_log_is_whole_right_after_wait(client):
    script = "import sys; sys.stdout.buffer.write(('x' + '€' * 99 + '\\n').encode() * 10_000 + b'\\xff')"
    assert client.submit([sys.executable, "-c", script]).wait(60).logs() == f"x{'€' * 99}\n" * 10_000 + "\ufffd"


def test_the_log_of_a_running_job_is_what_it_has_so_far(client, gate):
    job = client.submit(f"echo one; {gate.wait}; echo two")
    assert eventually(job.logs) == "one\n"
    gate.open()
    assert job.wait(60).logs() == "one\ntwo\n"


def test_follow_prints_while_the_job_runs(client, gate):
    class Screen(io.StringIO):
        def write(self, text):
            gate.open()
            return super().write(text)

    screen = Screen()
    assert client.submit(f"echo one; {gate.wait}; printf two").follow(60, file=screen).state == "succeeded"
    assert screen.getvalue() == "one\ntwo"


@pytest.mark.parametrize(("encoding", "printed"), [("ascii", "caf? ? ?"), ("cp1252", "café ? ?")])
def test_follow_prints_to_a_stream_that_lacks_some_characters(client, monkeypatch, encoding, printed):
    stdout, stderr = (io.TextIOWrapper(io.BytesIO(), encoding) for _ in range(2))
    monkeypatch.setattr(sys, "stderr", stderr)
    client.submit(r"printf 'café █ \377'").follow(60, file=stdout)
    assert stdout.buffer.getvalue() == printed.encode(encoding)
    with pytest.raises(TimeoutError):
        client.submit("true", worker_labels={"room": "日本"}).follow(0)
    assert b"??" in stderr.buffer.getvalue()


def test_follow_prints_every_attempt_and_node(client, capsys):
    client.submit("echo attempt $LABQ_ATTEMPT; [ $LABQ_ATTEMPT = 2 ]", retries=1).follow(60)
    assert capsys.readouterr().out == "attempt 1\nattempt 2\n"
    client.submit("printf 'rank %s' $LABQ_NODE_RANK", nodes=2).follow(60)
    assert sorted(capsys.readouterr().out.splitlines()) == ["[0] rank 0", "[1] rank 1"]


def test_only_one_cpu_that_was_asked_for_is_marked_as_requested(client):
    specs = [client.submit("true", held=True, cpus=cpus).raw["spec"] for cpus in (None, 1, 4)]
    assert [spec.get("cpusRequested") for spec in specs] == [None, True, None]


def test_an_entry_that_is_none_is_left_out(client):
    spec = client.submit("true", held=True, env={"A": None, "B": 0}, labels={"a": None}).raw["spec"]
    assert (spec["env"], spec["labels"]) == ({"B": "0"}, {})


def test_a_job_that_never_started_has_an_empty_log(client, capsys):
    job = client.submit("true", held=True)
    assert job.logs() == ""
    assert (job.cancel().follow(60).state, job.logs(), capsys.readouterr().out) == ("cancelled", "", "")


def test_a_timeout_says_why_the_job_waits_and_leaves_it(client):
    job = client.submit("true", gpus=8)
    with pytest.raises(TimeoutError, match="is still queued") as caught:
        job.wait(timeout=0)
    assert job.reason in str(caught.value)
    assert job.refresh().state == "queued"
    assert job.cancel().state == "cancelled"


def test_interrupting_wait_leaves_the_job_running(proxy, token, gate):
    job = proxy.client.submit(gate.wait)
    script = f"import labq; labq.Client({proxy.url!r}, {token!r}).job({job.id}).wait()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=PROJECT / "python", stderr=subprocess.PIPE) as waiter:
        eventually(lambda: len(proxy.seen("GET /v1/jobs")) >= 2)
        waiter.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in waiter.stderr.read()
    gate.open()
    assert job.wait(60).state == "succeeded"


def test_options_take_what_python_has_at_hand(client):
    first = client.submit("true", held=True)
    second = client.submit(["echo", Path("a b"), 0.5], after=first, env={"DATA": Path("/data"), "N": 3}, gpus=None)
    assert second.hold().raw["spec"].items() >= {"after": [first.id], "env": {"DATA": "/data", "N": "3"}}.items()
    first.release()
    assert second.release().wait(60).logs() == "a b 0.5\n"


def test_mistakes_are_named(client):
    with pytest.raises(TypeError, match=r"unknown option min_vram; did you mean min_vram_gb\?"):
        client.submit("true", min_vram=16)
    with pytest.raises(TypeError, match=r"did you mean max_parallel\?"):
        client.submit("true", max_workers=2)
    with pytest.raises(labq.RequestError, match="gpus") as caught:
        client.submit("true", gpus=-1)
    assert (caught.value.status, caught.value.code) == (400, "invalid_request")
    with pytest.raises(labq.LabqError, match="not both"):
        client.submit("true", code=".", workdir="/data")
    with pytest.raises(labq.LabqError, match="without code"):
        client.submit("true", include="data")


def test_jobs_are_listed_newest_first(client):
    jobs = [client.submit("true", held=True) for _ in range(3)]
    owner = jobs[1].cancel().raw["owner"]
    assert [job.id for job in client.jobs(owner=owner, limit=2)] == [jobs[2].id, jobs[1].id]
    assert [job.id for job in client.jobs(queue=owner, state="cancelled")] == [jobs[1].id]


def test_a_secret_reaches_the_job_and_not_its_log(client):
    client.set_secret("API_KEY", "placeholder-0123456789")
    assert client.secret_names() == ["API_KEY"]
    log = client.submit("echo ${#API_KEY} $API_KEY", secrets="API_KEY").wait(60).logs()
    assert log.startswith("22 ")
    assert "placeholder" not in log
    client.remove_secret("API_KEY")
    with pytest.raises(labq.RequestError, match="API_KEY"):
        client.submit("true", secrets=["API_KEY"])


def test_a_drawing_escapes_what_people_wrote(client):
    html = client.submit("<script>a</script>", name='<img src="x">', held=True)._repr_html_()
    assert "&lt;script&gt;a" in html
    assert "&lt;img src=&quot;x&quot;&gt;" in html
    assert "<script" not in html
    assert "<img" not in html


def test_it_says_once_that_labq_yaml_is_not_read(client, tmp_path, capsys):
    (tmp_path / "labq.yaml").write_text("name: from-the-file")
    jobs = [client.submit("true", code=tmp_path) for _ in range(2)]
    assert [job.raw["spec"].get("name") for job in jobs] == [None, None]
    assert capsys.readouterr().err.count(f"{tmp_path / 'labq.yaml'} is read only by the labq command") == 1


def test_a_pipeline_takes_jobs_and_job_sets(client):
    prepare = client.submit("echo 21 > x", outputs="x")
    train = "test $seed != 2 && echo $(( $(cat in/x) * $seed )) > score"
    grid = client.sweep(train, {"seed": [1, 2, 3]}, inputs={"in": prepare}, outputs="score")
    report = client.submit("cat runs/*/score | sort -n", inputs={"runs": grid}, after_any=[prepare, grid])
    doomed = client.submit("true", after=grid)
    assert report.wait().logs() == "21\n63\n"
    assert (
        report.raw["spec"].items() >= {"afterAny": [prepare.id], "afterAnySets": [f"{grid.queue}/{grid.name}"]}.items()
    )
    assert doomed.refresh().state == "cancelled"


def test_a_waiting_job_is_changed_and_a_running_one_requeued(client):
    parent = client.submit("true", held=True, job_set="to-change")
    start_at = datetime(2999, 1, 2, 3, 4, tzinfo=timezone(timedelta(hours=2)))
    job = client.submit("sleep 600", start_at=start_at, after_failure=parent, grace_seconds=1)
    assert job.raw["spec"]["startAt"] == "2999-01-02T01:04:00.000Z"
    job.change(name="new", start_at="2h", after_start=[parent, "set:to-change"])
    assert (job.raw["spec"]["name"], "afterFailure" in job.raw["spec"]) == ("new", False)
    assert job.change(after=[]).reason.startswith("waits until")
    with pytest.raises(labq.LabqError, match="only a running job can be sent a signal"):
        job.signal("sigusr1")
    with pytest.raises(TypeError, match="gpus cannot be changed"):
        job.change(gpus=1)
    with pytest.raises(ValueError, match="give a date"):
        job.change(start_at="2027-02-30")

    job.change(start_at=None)
    job._tracked.wait_until(lambda: job.state == "running", 60)
    assert job.requeue("a test").reason.endswith(": a test")
    job._tracked.wait_until(lambda: job.raw["attempt"] == 2, 60)
    job.cancel().wait(60)
    parent.cancel()
