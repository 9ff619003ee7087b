"""Waiting on sockets. The link records each request, and breaks as a network does."""

import io
import signal
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace

import pytest
from support import PROJECT, Link, eventually, request_json

import labq
from labq import _waiting, _websocket
from labq._watch import JobSetWatch

SOCKET = "Upgrade: websocket"
# Polling would ask about six times meanwhile.
IDLE_SECONDS = 1.5


@pytest.fixture
def link(cluster, token):
    with Link(cluster.url) as link:
        link.client = labq.Client(link.url, token)
        yield link
        eventually(lambda: not link.open)


@pytest.fixture
def background():
    with ThreadPoolExecutor() as pool:
        yield pool.submit


def listening(link, sockets=1):
    """Returns once that many sockets have been asked for, and the wait has had time to poll if it would."""
    eventually(lambda: len(link.seen(SOCKET)) >= sockets)
    time.sleep(IDLE_SECONDS)


def through(link, job):
    job = link.client.job(job.id)
    link.heads.clear()
    return job


def test_a_wait_is_one_request_and_one_socket(link, client, gate, background, monkeypatch):
    monkeypatch.setattr(_websocket, "PING_INTERVAL_SECONDS", 0.6)
    monkeypatch.setenv("CF_ACCESS_CLIENT_ID", "id")
    monkeypatch.setenv("CF_ACCESS_CLIENT_SECRET", "secret")
    job = through(link, client.submit(gate.wait, env={"A": "mine"}))
    waited = background(job.wait, 60)
    listening(link)
    gate.open()
    assert waited.result().state == "succeeded"
    assert len(link.heads) == 2
    assert "CF-Access-Client-Secret: secret" in link.seen(SOCKET)[0]
    assert job.raw["spec"]["env"] == {"A": "mine"}


@pytest.mark.parametrize("size", [1, 1200])
def test_a_sets_wait_costs_the_same_for_any_size(link, client, background, size):
    runs = client.sweep("true", {"n": range(size)}, held=True)
    watched = link.client.job_set(runs.name)
    link.heads.clear()
    waited = background(watched.wait, 60)
    listening(link)
    runs.cancel()
    assert waited.result().counts["cancelled"] == size
    assert len(link.heads) == 2


def test_a_sets_bar_shows_the_last_of_a_burst_of_changes(link, client, background, monkeypatch):
    screen = io.StringIO()
    screen.isatty = lambda: True
    runs = client.sweep("true", {"n": range(3)}, held=True)
    monkeypatch.setattr(sys, "stderr", screen)
    waited = background(link.client.job_set(runs.name).wait, 60)
    for job in runs.jobs()[:2]:
        job.cancel()
    eventually(lambda: "1 queued, 2 cancelled" in screen.getvalue())
    runs.cancel()
    waited.result()
    assert screen.getvalue().endswith(" \r")


def test_outputs_and_a_long_log_are_awaited_on_the_socket(link, client, gate, background, tmp_path):
    command = f"{gate.wait}; head -c 30000000 /dev/urandom > out; seq 300000"
    job = through(link, client.submit(command, outputs="out"))
    downloaded = background(job.download, tmp_path, timeout=60)
    listening(link)
    gate.open()
    assert downloaded.result()[0].stat().st_size == 30_000_000
    # The job, the socket, the list and the file.
    assert len(link.heads) == 4
    assert job.logs().endswith("\n300000\n")


def test_following_costs_nothing_while_the_job_runs(link, client, gate, background):
    job = client.submit(f"echo one; {gate.wait}; echo two")
    eventually(job.logs)
    screen = io.StringIO()
    followed = background(through(link, job).follow, 60, file=screen)
    listening(link, sockets=2)
    requests = len(link.heads)
    time.sleep(IDLE_SECONDS)
    assert (len(link.heads), screen.getvalue()) == (requests, "one\n")
    gate.open()
    assert (followed.result().state, screen.getvalue()) == ("succeeded", "one\ntwo\n")


def test_following_through_cuts_skips_and_repeats_nothing(link, client, gate, background):
    job = client.submit(f"for i in $(seq 40); do seq ${{i}}000 ${{i}}999; sleep 0.1; done; {gate.wait}")
    screen = io.StringIO()
    followed = background(through(link, job).follow, 60, file=screen)
    for mark in ("\n5000\n", "\n20000\n", "\n40999\n"):
        eventually(lambda mark=mark: mark in screen.getvalue())
        link.drop()
    gate.open()
    followed.result()
    assert screen.getvalue().split() == [str(number) for number in range(1000, 41000)]


@pytest.mark.parametrize("mishap", ["drop", "silence", "sleep"])
def test_an_end_during_a_mishap_is_not_missed(link, client, background, monkeypatch, mishap):
    monkeypatch.setattr(_websocket, "PING_INTERVAL_SECONDS", 0.5 if mishap == "silence" else 1000)
    job = client.submit("true", held=True)
    waited = background(through(link, job).wait, 60)
    listening(link)
    link.silence()
    job.cancel()
    if mishap == "drop":
        link.drop()
    elif mishap == "sleep":
        # Only the wall clock shows that a laptop has slept.
        clock = SimpleNamespace(monotonic=time.monotonic, sleep=time.sleep, time=lambda: time.time() + 3600)
        monkeypatch.setattr(_waiting, "time", clock)
    # Sooner than the wait's own timeout, at which it would look anyway.
    assert waited.result(30).state == "cancelled"


@pytest.mark.parametrize("answer", [b"HTTP/1.1 403 No\r\nContent-Length: 0\r\n\r\n", b"not HTTP\r\n", b""])
def test_it_polls_where_sockets_are_blocked(link, client, background, monkeypatch, capsys, answer):
    monkeypatch.setattr(_waiting, "GREETING_SECONDS_MAX", 0.3)
    link.upgrade_answer = answer
    job = client.submit("echo hello > out; cat out", held=True, outputs="out", job_set="blocked")
    screen = io.StringIO()
    watch = JobSetWatch(link.client._connection, job.raw["spec"]["queue"], "blocked")
    waits = [
        background(link.client.job(job.id).follow, 60, file=screen),
        background(link.client.job_set("blocked").wait, 60),
        background(next, (change for change in watch if change.is_settled)),
    ]
    eventually(lambda: len(link.seen(SOCKET)) >= 6)
    job.release()
    followed, runs, change = (each.result(30) for each in waits)
    assert (followed.state, runs.counts["succeeded"], change.state) == ("succeeded", 1, "succeeded")
    assert screen.getvalue() == "hello\n"
    assert "carries on" not in capsys.readouterr().err


def test_the_socket_goes_through_the_proxy(link, client, token, background, monkeypatch):
    job = client.submit("true", held=True)
    monkeypatch.setenv("http_proxy", link.url)
    waited = background(labq.Client("http://labq.test", token).job(job.id).wait, 60)
    eventually(lambda: link.seen("^CONNECT labq.test:80 "))
    time.sleep(IDLE_SECONDS)
    job.cancel()
    assert (waited.result().state, len(link.heads)) == ("cancelled", 3)


def test_waits_that_time_out_leave_nothing_open(link, client):
    job = through(link, client.submit("true", held=True))
    # A token may have 100 sockets on one job.
    for _ in range(110):
        with pytest.raises(labq.WaitTimeoutError, match="is still queued"):
            job.wait(0.05)
    socket = _websocket.WebSocket(client._connection, f"/v1/jobs/{job.id}/watch", time.monotonic() + 60)
    assert '"queued"' in socket.receive(socket.deadline)
    socket.leave()


def test_an_interrupt_ends_a_wait_on_a_socket(link, client, token):
    job = client.submit("true", held=True)
    script = f"import labq; labq.Client({link.url!r}, {token!r}).job({job.id}).wait()"
    with subprocess.Popen([sys.executable, "-c", script], cwd=PROJECT / "python", stderr=subprocess.PIPE) as waiter:
        listening(link)
        waiter.send_signal(signal.SIGINT)
        assert b"KeyboardInterrupt" in waiter.stderr.read()
    assert job.refresh().state == "queued"


def test_a_wait_ends_when_its_token_is_revoked(cluster, link, background):
    person = request_json(cluster, "/v1/tokens", {"name": "leaver", "role": "user"})
    waited = background(labq.Client(link.url, person["token"]).submit("true", held=True).wait, 60)
    listening(link)
    request_json(cluster, f"/v1/tokens/{person['id']}", method="DELETE")
    assert waited.exception(30).status == 401


@pytest.fixture
def watched(link):
    """Follows the set of a job in a thread, and gives the latest change of each of its jobs."""
    latest, stops = {}, []

    def start(job):
        watch = JobSetWatch(link.client._connection, job.raw["spec"]["queue"], job.raw["spec"]["jobSet"])
        thread = threading.Thread(target=lambda: latest.update((change.id, change) for change in watch))
        thread.start()
        stops.extend([watch.close, thread.join])
        return latest

    yield start
    for stop in stops:
        stop()


def count_settled(latest):
    return sum(change.is_settled for change in list(latest.values()))


def test_one_socket_follows_a_growing_set_until_its_files_are_stored(link, client, watched):
    first = client.submit("true", held=True, job_set="growing")
    latest = watched(first)
    eventually(lambda: first.id in latest)
    jobs = [client.submit(f"echo {code} > out; exit {code}", outputs="out", job_set="growing") for code in range(8)]
    for job in jobs:
        eventually(lambda job=job: job.id in latest and latest[job.id].is_settled)
        assert job.refresh().raw["outputsState"] == "complete"
        assert latest[job.id] == (job.id, job.state, job.reason, True)
    assert latest[first.id] == (first.id, "queued", None, False)
    first.cancel()
    eventually(lambda: count_settled(latest) == 9)
    assert len(link.heads) == 1


def test_a_sets_watch_finds_the_files_that_were_stored_while_it_was_away(link, client, watched, tmp_path):
    def finish():
        job = client.submit("touch out", outputs="out", job_set="away")
        job.download(tmp_path, timeout=60)
        return job

    latest = watched([finish(), finish()][0])
    eventually(lambda: count_settled(latest) == 2)
    assert len(link.heads) == 2
    link.silence()
    finish()
    link.drop()
    eventually(lambda: count_settled(latest) == 3)


def test_a_sets_watch_raises_a_refusal(client):
    with pytest.raises(labq.RequestError, match="has no job set absent"):
        list(JobSetWatch(client._connection, "nobody", "absent"))
