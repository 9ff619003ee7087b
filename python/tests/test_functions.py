import asyncio
import concurrent.futures as futures
import hashlib
import json
import linecache
import os
import random
import subprocess
import sys
import threading
import time
import traceback
from functools import partial
from types import SimpleNamespace

import cloudpickle
import pytest
from support import PROJECT, eventually, write_files

import labq
from labq._functions import program
from labq._routes import GET_DATA_USAGE

cloudpickle.register_pickle_by_value(sys.modules[__name__])


@pytest.fixture(scope="module")
def bare_path(tmp_path_factory):
    """A PATH whose python3 is this Python with no package installed."""
    folder = tmp_path_factory.mktemp("bin")
    (folder / "python3").write_text(f'#!/bin/sh\nPYTHONPATH= exec {sys.executable} -S "$@"\n')
    (folder / "python3").chmod(0o755)
    return f"{folder}:{os.environ['PATH']}"


@pytest.fixture
def make(client, bare_path):
    return partial(labq.Executor, client, env={"PATH": bare_path})


@pytest.fixture
def pool(make):
    with make() as pool:
        yield pool


@pytest.fixture
def blocked(gate):
    return SimpleNamespace(call=partial(os.system, gate.wait), open=gate.open)


def raise_(error):
    raise error


def stored_bytes(client):
    return client._connection.call(GET_DATA_USAGE)["users"][0]["storedBytes"]


def test_closures_and_classes_run_on_a_worker_with_no_packages(pool):
    class Point:
        def __init__(self, x):
            self.x = x

    scale, shared = 3, []
    point = pool.submit(lambda point, *, fn: Point(point.x * scale + fn), Point(2), fn=1).result()
    assert (type(point), point.x) == (Point, 7)
    assert pool.submit(lambda a, b: a is b, shared, shared).result()
    assert pool.submit(os.chdir, "/").result() is None
    assert isinstance(pool.submit(__import__, "pytest").exception(), ModuleNotFoundError)


def test_an_exception_keeps_its_type_and_its_traceback_and_fails_the_job(pool):
    future = pool.submit(raise_, KeyError("gone"))
    error = future.exception()
    assert (type(error), error.args) == (KeyError, ("gone",))
    assert "in raise_" in "".join(traceback.format_exception(type(error), error, error.__traceback__))
    assert future.job().state == "failed"
    assert "KeyError: 'gone'" in future.job().logs()


def test_a_cells_source_is_in_the_remote_traceback(pool, monkeypatch):
    source = "lambda: 1 / 0\n"
    monkeypatch.setitem(linecache.cache, "<cell>", (len(source), None, [source], "<cell>"))
    error = pool.submit(eval(compile(source, "<cell>", "eval"))).exception()
    assert "in <lambda>\n    lambda: 1 / 0\nZeroDivisionError" in str(error.__cause__)


class TwoPartError(Exception):
    def __init__(self, first, second):
        super().__init__(f"{first} {second}")


class Unloadable:
    def __reduce__(self):
        return __import__, ("no_such_module",)


@pytest.mark.parametrize(
    ("call", "exit_code", "words"),
    [
        (lambda: (print("last words"), os._exit(7)), 7, "failed with exit code 7\nThe end of its log:\n  last words"),
        (lambda: os.kill(os.getpid(), 9), 137, "exit code 137: "),
        (lambda: sys.exit(0), 0, "exited before the function returned"),
        (threading.Lock, 1, "the result cannot be pickled"),
        (lambda: raise_(ValueError(threading.Lock())), 1, "raised ValueError: <unlocked"),
        (lambda: raise_(TwoPartError("a", "b")), 1, "TwoPartError: a b, which cannot be unpickled here"),
        (Unloadable, 0, "its result cannot be unpickled here: ModuleNotFoundError"),
        (partial(print, Unloadable()), 1, "No module named 'no_such_module'; send your own modules with code="),
    ],
)
def test_a_call_with_no_outcome_of_its_own_says_why(pool, call, exit_code, words):
    future = pool.submit(call)
    error = future.exception()
    assert isinstance(error, labq.CallError)
    assert (error.job_id, error.exit_code) == (future.job_id, exit_code)
    assert words in str(error)


def test_a_time_limit_and_another_python_are_named(make, monkeypatch):
    with make(time_limit_seconds=1) as pool:
        assert "time limit" in str(pool.submit(time.sleep, 60).exception())
    monkeypatch.setattr(program.runner, "python_version", lambda: "3.1")
    with make() as pool, pytest.raises(labq.CallError, match=r"pickled by Python 3\.1, and the worker's python3 is"):
        pool.submit(print).result()


def test_what_cannot_work_is_refused_at_once(make, pool, client):
    for options in [{"workdir": "/tmp"}, {"key": "once"}, {"type": "service"}, {"deps": "uv.lock"}]:
        with pytest.raises(labq.LabqError, match=next(iter(options))):
            make(**options)
    with pytest.raises(labq.RequestError, match="gpus"):
        make(gpus=-1).submit(print)
    with pytest.raises(labq.LabqError, match="cannot pickle"):
        pool.map(print, [1, threading.Lock()])
    pool.shutdown()
    for late in (partial(pool.submit, print), partial(pool.map, print, [1])):
        with pytest.raises(RuntimeError, match="after shutdown"):
            late()
    assert client.jobs(job_set=pool.job_set) == []


def test_only_a_call_that_has_not_started_is_cancelled(make, blocked):
    with make(max_parallel=1) as pool:
        running, first, second, third = [pool.submit(blocked.call) for _ in range(4)]
        called = []
        for future in (running, first):
            future.add_done_callback(called.append)
        eventually(running.running)
        with pytest.raises(futures.TimeoutError):
            running.result(timeout=0.01)
        assert (running.cancel(), first.cancel(), first.cancel()) == (False, True, True)
        assert futures.wait([running, first], return_when=futures.FIRST_COMPLETED).done == {first}
        second.job().cancel()
        assert next(futures.as_completed([running, second])).cancelled()
        pool.shutdown(wait=False, cancel_futures=True)
        assert third.cancelled()
        blocked.open()
    assert (running.result(timeout=0), called) == (0, [first, running])
    assert [each.job().state for each in (first, second, third)] == ["cancelled"] * 3


def test_a_running_call_is_stopped_through_its_job(pool, blocked):
    future = pool.submit(blocked.call)
    eventually(future.running)
    future.job().cancel()
    with pytest.raises(labq.CallError, match="was cancelled"):
        future.result()


def test_a_map_that_times_out_cancels_the_rest(make, client):
    with make(held=True) as pool, pytest.raises(futures.TimeoutError):
        list(pool.map(abs, range(5), timeout=0.1))
    assert client.job_set(pool.job_set).counts["cancelled"] == 5


@pytest.mark.parametrize(("options", "jobs"), [({}, 5), ({"chunksize": 2}, 3), ({"buffersize": 2}, 5)])
def test_a_map_keeps_its_order(pool, client, options, jobs):
    assert list(pool.map(pow, range(9), [2] * 5, **options)) == [0, 1, 4, 9, 16]
    assert list(pool.map(pow, [], **options)) == []
    assert len(client.jobs(job_set=pool.job_set)) == jobs


def test_a_thousand_items_are_one_request_and_small_results_are_gathered(proxy, bare_path, cluster, token):
    pool = labq.Executor(proxy.client, held=True)
    pool.map(abs, range(1000))
    assert len(proxy.seen("^POST")) == 1
    assert labq.Client(cluster.url, token).job_set(pool.job_set).cancel().counts["succeeded"] == 0
    pool.shutdown()
    with labq.Executor(proxy.client, env={"PATH": bare_path}) as pool:
        assert list(pool.map(abs, range(-24, 0))) == list(range(24, 0, -1))
    assert proxy.seen(r"/v1/jobs/\d+/outputs|/v1/payloads") == []


def test_asyncio_awaits_and_cancels(make, client):
    async def main(pool, held):
        loop = asyncio.get_running_loop()
        assert await asyncio.gather(*(loop.run_in_executor(pool, pow, 2, n) for n in range(3))) == [1, 2, 4]
        with pytest.raises(asyncio.TimeoutError):
            await asyncio.wait_for(loop.run_in_executor(held, print), 0.05)

    with make() as pool, make(held=True) as held:
        asyncio.run(main(pool, held))
    assert client.job_set(held.job_set).counts["cancelled"] == 1


def test_large_values_pass_the_scheduler_by_and_go_with_their_jobs(make, client):
    data = random.Random(1).randbytes(40 * 2**20)
    with make(held=True) as pool:
        future = pool.submit(lambda data: data[::-1], data)
        assert len(json.dumps(future.job().raw)) < 5000
        assert stored_bytes(client) > len(data)
        assert client.datasets() == []
        future.job().release()
        assert future.result() == data[::-1]
    eventually(lambda: stored_bytes(client) == 0)

    items = [b"small", data[: 33 * 2**20], data[-50_000:], b""]
    with make() as pool:
        salted = partial(lambda salt, item: hashlib.sha256(salt + item).digest(), data[:100_000])
        assert list(pool.map(salted, items)) == list(map(salted, items))
    eventually(lambda: stored_bytes(client) == 0)


def test_options_of_the_users_own_are_kept(make, client, tmp_path):
    write_files(tmp_path, {"data/a.txt": "one"})
    client.push_dataset(name := f"d{os.urandom(4).hex()}", tmp_path / "data")

    def work(_):
        if os.environ["LABQ_ATTEMPT"] == "1":
            raise OSError("not yet")
        os.system("cp data/a.txt kept.txt")
        return os.environ["CUDA_VISIBLE_DEVICES"]

    with make(gpus=1, retries=1, inputs={"data": f"data:{name}"}, outputs="kept.txt") as pool:
        future = pool.submit(work, os.urandom(10_000))
    assert future.result() == "0"
    future.job().download(tmp_path)
    assert (tmp_path / "kept.txt").read_text() == "one"


def test_a_gang_gives_rank_zeros_value_or_any_ranks_exception(make):
    def work(failing_rank):
        rank = os.environ["LABQ_NODE_RANK"]
        return raise_(OSError(rank)) if rank == failing_rank else rank

    with make(nodes=2) as pool:
        assert pool.submit(work, None).result() == "0"
        assert pool.submit(work, "1").exception().args == ("1",)


def test_a_result_outlives_its_program_and_is_its_owners_alone(cluster, client, token, bare_path, gate, tmp_path):
    write_files(tmp_path, {"src/model.py": "def fit(x): return x + 1"})
    script = f"""import os, sys; sys.path.insert(0, "src")
import labq, model
pool = labq.Executor(code=".", env={{"PATH": {bare_path!r}}})
print(pool.submit(lambda: os.system({gate.wait!r}) + model.fit(41)).job_id)"""
    env = {**os.environ, **cluster.env, "LABQ_TOKEN": token, "PYTHONPATH": str(PROJECT / "python")}
    job_id = int(subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, env=env, timeout=60))
    with pytest.raises(labq.WaitTimeoutError):
        client.result(job_id, timeout=0.05)
    gate.open()
    assert client.result(job_id) == 42

    admin = labq.Client(cluster.url, cluster.token)
    with pytest.raises(labq.LabqError, match="would run their code"):
        admin.result(job_id)
    assert labq._functions.results.gather(admin._connection, [job_id]) == {}
    with pytest.raises(labq.LabqError, match="is not a call"):
        client.result(client.submit("true"))


def test_a_result_survives_an_outage_and_a_server_that_cannot_gather(proxy, bare_path):
    proxy.spoil("/gather", status=503, body=b"")
    proxy.spoil("/gather", status=404, body=b"")
    with labq.Executor(proxy.client, env={"PATH": bare_path}) as pool:
        assert pool.submit(abs, -1).result() == 1
    assert len(proxy.seen("/gather")) == 2
