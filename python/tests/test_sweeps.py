import json
import os
import subprocess

import pytest
from support import LABQ_COMMAND, write_files

import labq


def test_a_sweep_uploads_once_and_gives_rows_and_outputs(proxy, tmp_path):
    write_files(tmp_path, {"work/train.sh": 'echo "$1 $seed" > result'})
    grid = {"lr": [0.1, 1e-5], "seed": range(2)}
    runs = proxy.client.sweep("sh train.sh {lr}", grid, code=tmp_path / "work", outputs="result", name="lr-{lr}")
    assert runs.wait(60).counts["succeeded"] == 4
    assert len(proxy.seen("/v1/snapshots")) == 2
    rows = runs.rows()
    assert [(row["lr"], row["seed"], row["name"], row["exit_code"]) for row in rows] == [
        (0.1, 0, "lr-0.1", 0),
        (0.1, 1, "lr-0.1", 0),
        (1e-5, 0, "lr-1e-05", 0),
        (1e-5, 1, "lr-1e-05", 0),
    ]
    assert len(runs.download(tmp_path, timeout=60)) == 4
    assert (tmp_path / str(rows[3]["id"]) / "result").read_text() == "1e-05 1\n"
    assert proxy.client.job_set(runs.name).rows()[3]["lr"] == "1e-05"
    assert "4 succeeded" in runs._repr_html_()


def test_no_value_becomes_shell_syntax(client):
    value = 'a b\'; echo "$(echo no)" *'
    [job] = client.sweep("""printf '%s\\n' {state} "{state}" '{state}'""", [{"state": value}]).wait(60)
    assert job.logs() == f"{value}\n" * 3


def test_metrics_reach_a_job_its_series_and_the_rows(client):
    script = """printf '{"step": %s, "loss": %s, "lr": 7}\\n' 1 9 2 {lr} >>"$LABQ_METRICS" """
    runs = client.sweep(script, {"lr": [0.5, 0.25]}).wait(60)
    assert [(row["lr"], row["loss"], row["metric_lr"]) for row in runs.rows()] == [(0.5, 0.5, 7), (0.25, 0.25, 7)]
    job = runs.jobs()[0]
    assert job.metrics == {"step": 2, "loss": 0.5, "lr": 7}
    assert [(line["step"], line["loss"]) for line in job.metric_series()] == [(1, 9), (2, 0.5)]


def test_a_swept_name_does_not_hide_a_column(client):
    [row] = client.sweep("true", {"state": "ohio"}, held=True).rows()
    assert (row["state"], row["label_state"]) == ("queued", "ohio")


@pytest.mark.parametrize(
    "command",
    [
        ["train", "--lr={lr}", "${lr}", "{other}", "{{seed}}"],
        ["env", "/bin/bash", "-e", "-lc", "--", "echo {lr} \\{lr} ${lr} # it's {lr}\n(echo '{seed}')", "{lr}"],
        ["sh", "-c", """echo "$(echo {lr} "{lr}") \\" {seed}" a#'{lr}' ) {lr}"""],
        ["bash", "script.sh", "{lr}"],
        ["bash", "script.sh", "-c", "{lr}"],
        ["bash", "-c", "-o", "pipefail", "echo {lr}"],
    ],
)
def test_a_sweep_is_the_same_as_the_command_lines(cluster, client, token, command, tmp_path):
    flags = ["--no-code", "--held", "--key", "é", "--name", "{lr}", "--env", "OUT=x/{seed}", "--label", "a=b"]
    axes = ["--sweep", "lr=1e-3,a b", "--sweep", f"seed=1,{'9' * 200}"]
    env = {**os.environ, **cluster.env, "LABQ_TOKEN": token}
    printed = subprocess.check_output([*LABQ_COMMAND, "submit", "--json", *flags, *axes, "--", *command], env=env)
    # A repeated key gives the same job only if the spec is the same.
    options = {"held": True, "key": "é", "name": "{lr}", "env": {"OUT": "x/{seed}"}, "labels": {"a": "b"}}
    runs = client.sweep(command, {"lr": ["1e-3", "a b"], "seed": [1, "9" * 200]}, **options)
    assert [{"id": job.id} for job in runs] == json.loads(printed)["results"]


def test_paths_are_filled_in_and_a_typo_is_pointed_out(client, tmp_path, capsys):
    script = "mkdir {layers} && echo {layer} > {layers}/out"
    [job] = client.sweep(script, {"layers": [[64, 64]]}, outputs="{layers}/*").wait(60)
    assert job.download(tmp_path) == [tmp_path / "[64, 64]/out"]
    assert "{layer} is not swept, so it stays as it is; did you mean {layers}?" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("command", "grid", "options"),
    [
        ("echo $(({n}))", {"n": [1, "x"]}, {}),
        ("echo {n}", [{"n": 1}, {"m": 2}], {}),
        ("true", {"n": 1}, {"gpus": "{n}"}),
    ],
)
def test_a_placeholder_that_cannot_be_filled_in_is_refused_before_any_request(proxy, tmp_path, command, grid, options):
    with pytest.raises(labq.LabqError, match=r"^\{n\} cannot"):
        proxy.client.sweep(command, grid, code=tmp_path, **options)
    assert proxy.requests == []


def test_a_large_sweep_goes_in_batches_and_is_cancelled_whole(proxy):
    runs = proxy.client.sweep("true", {"index": range(1001)}, held=True)
    assert len(proxy.seen("/v1/jobs/batch")) == 2
    assert [row["index"] for row in runs.rows()] == list(range(1001))
    with pytest.raises(labq.WaitTimeoutError, match="1,001 queued"):
        runs.wait(0)
    assert runs.cancel().wait(60).counts["cancelled"] == 1001


def test_refusals_say_what_became_of_the_rest(client):
    with pytest.raises(labq.RequestError, match=r"^gpus"):
        client.sweep("true", {"seed": [1, 2]}, gpus=-1)
    with pytest.raises(labq.RequestError, match="1 of 2 jobs were refused, and the others are in job set half"):
        client.sweep("true", {"text": ["fine", "\0"]}, job_set="half", held=True)
    assert client.job_set("half").counts["queued"] == 1


@pytest.mark.parametrize("grid", [{}, {"lr": []}, {"learning-rate": [1]}, {"a": range(1000), "b": range(1000)}])
def test_a_grid_that_cannot_be_swept_is_refused_before_any_request(proxy, grid):
    with pytest.raises(labq.LabqError, match="sweep"):
        proxy.client.sweep("true", grid)
    assert proxy.requests == []
