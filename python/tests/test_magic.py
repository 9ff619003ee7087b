"""Tests the magic without IPython. The example notebook runs the magic in a real kernel."""

import json
import os
import re
import shlex
import subprocess

import pytest
from support import LABQ_COMMAND

import labq
from labq._notebook.flags import FLAGS, SWITCHES, parse_flags
from labq._notebook.magic import run_cell


def test_a_cell_runs_in_a_copy_of_the_current_folder(client, tmp_path, monkeypatch, capsys):
    (tmp_path / "model.py").write_text("SIZE = 7")
    monkeypatch.chdir(tmp_path)
    assert run_cell(client, "--gpus 1", "import model\nprint(f'{model.SIZE}')\n").state == "succeeded"
    assert capsys.readouterr().out == "7\n"


def test_a_cell_that_fails_raises(client):
    with pytest.raises(labq.LabqError, match=r"job \d+ failed.*3"):
        run_cell(client, "--no-code -- sh -c", "exit 3")


def test_interrupting_a_cell_cancels_its_job(client, gate, monkeypatch):
    followed = []

    def interrupt(job):
        followed.append(job)
        raise KeyboardInterrupt

    monkeypatch.setattr(labq.Job, "follow", interrupt)
    with pytest.raises(KeyboardInterrupt):
        run_cell(client, "--no-code -- sh -c", gate.wait)
    assert followed[0].wait(60).state == "cancelled"


@pytest.mark.parametrize(
    "line", ["--vram 16", "--time-limit 90", "--gpus 1.5", "--env X", "--gpu 1", "--name 'a", "--code . --no-code"]
)
def test_a_doubtful_flag_is_refused(line):
    with pytest.raises(labq.LabqError):
        parse_flags(line)


def test_it_has_the_flags_of_labq_run():
    usage = subprocess.check_output([*LABQ_COMMAND, "run", "--help"], text=True)
    offered = set(re.findall(r"^  (?:-\w, )?(--[\w-]+)", usage, re.MULTILINE))
    assert {*FLAGS, *SWITCHES} == offered - {"--help", "--file", "--interactive", "--no-preemptible", "--no-notify"}


def test_flags_mean_what_they_do_to_labq_run(cluster, client, token):
    client.set_secret("KEY", "placeholder-0123456789")
    line = f"""--gpus 1 --vram 800MB --min-vram '16 GiB' --gpu-models a100,h100 --gpu-models l4 --gpu-backend NVIDIA
        --cpus .5 --memory 1t --nodes 2 --worker-label a=b=c --require-path /a,b --slot-pool p --priority -2
        --tier Evaluation --after {client.submit("true", held=True).id} --held --job-set s --max-parallel 2
        --type Service
        --env A=1 --env B= --secret KEY --time-limit 1h30m --grace 500ms --retries 1 --offline-limit 2min --preemptible
        --name n --label k=v --key k --workdir /project --conda base --output '*.{{a,b}}' --output c -- true"""
    env = {**os.environ, **cluster.env, "LABQ_TOKEN": token}
    printed = subprocess.check_output([*LABQ_COMMAND, "submit", "--json", *shlex.split(line)], env=env)
    options, command = parse_flags(line)
    assert client.submit(command, **options).raw["spec"] == json.loads(printed)["spec"]
