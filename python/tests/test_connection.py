import json
import subprocess
import time

import pytest
from support import LABQ_COMMAND

import labq
from labq._connection import Connection
from labq._waiting import Waiter

OVERLOADED = json.dumps({"error": {"code": "overloaded", "message": "busy"}}).encode()


@pytest.fixture
def pauses(monkeypatch):
    """Sleeping moves the clock on, and takes no time."""
    pauses, clock = [], [1]

    def sleep(seconds):
        pauses.append(seconds)
        clock[0] += seconds

    monkeypatch.setattr(time, "sleep", sleep)
    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    return pauses


def test_a_submit_whose_answer_is_lost_makes_one_job(proxy):
    proxy.spoil("POST /v1/jobs", cut=-1)
    proxy.spoil("POST /v1/jobs", cut=10)
    job = proxy.client.submit("true", held=True)
    assert len(proxy.seen("POST")) == 3
    assert [each.id for each in proxy.client.jobs(owner=job.raw["owner"])] == [job.id]


def test_a_retry_is_not_sent_twice(proxy):
    job = proxy.client.submit("true", held=True).cancel()
    proxy.spoil("/retry", cut=-1)
    with pytest.raises(labq.RequestError, match="cannot reach"):
        job.retry()
    assert len(proxy.seen("/retry")) == 1


def test_it_waits_as_long_as_it_is_told_and_then_gives_up(proxy, pauses):
    proxy.spoil("GET", times=100, status=503, body=OVERLOADED, headers={"Retry-After": "4"})
    with pytest.raises(labq.RequestError, match=r"^busy$"):
        proxy.client.jobs()
    assert len(pauses) == 3
    assert min(pauses) >= 4


def test_a_wait_outlasts_an_outage_and_says_so_once(proxy, pauses, capsys):
    job = proxy.client.submit("true", held=True).cancel()
    proxy.spoil("GET", times=80, status=502, body=b"<html>")
    assert job.wait().state == "cancelled"
    assert sum(pauses) > 120
    assert capsys.readouterr().err.count("carries on") == 1


@pytest.mark.parametrize(
    ("status", "page", "named"),
    [
        (429, b"error code: 1027", "daily limit on Worker requests (error 1027) is used up until 00:00 UTC"),
        (503, b'<span>Error</span> <span class="code">1102</span>', "(error 1102) at its limit on CPU time"),
    ],
)
def test_a_wait_names_cloudflares_limit_and_asks_again_within_minutes(proxy, pauses, capsys, status, page, named):
    job = proxy.client.submit("true", held=True).cancel()
    proxy.spoil("GET", status=502, body=b"<html>")
    proxy.spoil("GET", times=3, status=status, body=page, headers={"Retry-After": "40000"})
    assert job.wait().state == "cancelled"
    assert named in capsys.readouterr().err
    assert sum(pauses) < 3 * 300


def test_loopback_never_goes_through_a_proxy(cluster, token, proxy, monkeypatch):
    monkeypatch.setenv("http_proxy", proxy.url)
    labq.Client(cluster.url, token).jobs()
    labq.Client(cluster.url.replace("127.0.0.1", "localhost"), token).jobs()
    assert proxy.requests == []
    proxy.spoil("GET http://labq.test", status=407, body=b"")
    with pytest.raises(labq.RequestError, match=r"password \(407\); set HTTP_PROXY"):
        labq.Client("http://labq.test", token).jobs()


def test_a_long_wait_without_a_socket_asks_seldom(pauses):
    looks, listens = [], []
    with pytest.raises(labq.WaitTimeoutError):
        Waiter(Connection("", ""), 3600).until_true(
            lambda _: [looks.append(time.monotonic())], lambda: [listens.append(time.monotonic())]
        )
    assert len(looks) < 220
    assert 10 < len(listens) < 25
    assert max(later - earlier for earlier, later in zip(looks, looks[1:])) == pytest.approx(30)


def test_a_redirect_is_not_followed(proxy):
    proxy.spoil("GET", status=302, body=b"", headers={"Location": f"{proxy.url}/elsewhere"})
    with pytest.raises(labq.RequestError, match=r"answered 302.*CF_ACCESS_CLIENT_ID"):
        proxy.client.jobs()
    assert len(proxy.requests) == 1


def test_a_page_that_is_not_labq_is_said_to_be(proxy):
    proxy.spoil("GET", body=b"<html>")
    with pytest.raises(labq.RequestError, match="check the URL"):
        proxy.client.jobs()


def test_it_sends_its_own_name_and_the_access_headers(proxy, monkeypatch):
    monkeypatch.setenv("CF_ACCESS_CLIENT_ID", "id")
    monkeypatch.setenv("CF_ACCESS_CLIENT_SECRET", "secret")
    proxy.client.jobs()
    sent = [
        proxy.requests[0].headers[name] for name in ("User-Agent", "CF-Access-Client-Id", "CF-Access-Client-Secret")
    ]
    assert sent == [f"labq-python/{labq.__version__}", "id", "secret"]


def test_a_saved_token_goes_only_to_its_own_deployment(cluster, proxy, token, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CONFIG_HOME", str(tmp_path))
    with pytest.raises(labq.LabqError, match="not signed in"):
        labq.Client()
    subprocess.run([*LABQ_COMMAND, "login", cluster.url, token], check=True)
    assert labq.Client().secret_names() == labq.Client(f"{cluster.url}/").secret_names() == []
    monkeypatch.setenv("LABQ_URL", proxy.url)
    with pytest.raises(labq.LabqError, match=f"not signed in to {proxy.url}"):
        labq.Client()
    monkeypatch.setenv("LABQ_TOKEN", "wrong")
    with pytest.raises(labq.RequestError) as caught:
        labq.Client().jobs()
    assert caught.value.status == 401


@pytest.mark.parametrize(
    ("url", "given", "message"),
    [
        ("127.0.0.1", "t", "not a URL"),
        ("http://127.0.0.1:x", "t", "not a URL"),
        ("http://127.0.0.1", "a\nb", "copy it"),
    ],
)
def test_a_mistyped_login_is_refused(url, given, message):
    with pytest.raises(labq.LabqError, match=message):
        labq.Client(url, given)
