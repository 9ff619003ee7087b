import json
import subprocess

import pytest
from support import PROJECT

import labq
from labq._jobs.globs import compile_glob


def test_a_rerun_keeps_the_code_and_commit_unless_given_new_code(client, tmp_path):
    def git(*arguments):
        identity = ["-c", "user.name=a", "-c", "user.email=a@example.com"]
        return subprocess.check_output(["git", *identity, *arguments], cwd=tmp_path, text=True).strip()

    (tmp_path / "run.sh").write_text("echo first $A $B")
    for arguments in [("init", "-q"), ("add", "."), ("commit", "-m", "first")]:
        git(*arguments)
    old = client.submit("sh run.sh", code=tmp_path, env={"A": 1, "B": 2}, name="old")
    commit = git("rev-parse", "HEAD")
    (tmp_path / "run.sh").write_text("echo second $A $B")

    same = old.rerun(env={"A": None}, name=None).wait(60)
    assert (same.logs(), same.raw["spec"]["git"]) == ("first 2\n", {"commit": commit, "isDirty": False})
    assert "name" not in same.raw["spec"]
    fixed = old.rerun("sh run.sh; echo done", code=tmp_path).wait(60)
    assert (fixed.logs(), fixed.raw["spec"]["git"]) == ("second 1 2\ndone\n", {"commit": commit, "isDirty": True})
    saved = client.submit("touch $LABQ_CHECKPOINT_DIR/step").wait(60)
    assert saved.rerun(resume=True, held=True).raw["spec"]["resume"] == saved.id


def test_code_is_downloaded_without_replacing_a_file_or_following_a_link(client, tmp_path):
    sent, copy, linked = tmp_path / "sent", tmp_path / "copy", tmp_path / "linked"
    (sent / "lib").mkdir(parents=True)
    (sent / "lib/a.py").write_text("old")
    (sent / "link").symlink_to("lib/a.py")
    job = client.submit("true", code=sent)
    for _ in range(2):
        assert (job.download_code(copy) / "link").read_text() == "old"

    (copy / "lib/a.py").write_text("new")
    (copy / "link").unlink()
    linked.mkdir()
    (linked / "lib").symlink_to(tmp_path)
    for folder in (copy, linked):
        with pytest.raises(labq.LabqError, match=r"differ.*lib"):
            job.download_code(folder)
        assert [path.name for path in folder.iterdir()] == ["lib"]
    assert (copy / "lib/a.py").read_text() == "new"


def test_only_some_outputs_of_a_set_are_downloaded(client, tmp_path, capsys):
    runs = client.sweep("mkdir out; touch out/a.txt out/b.txt out/c.bin", {"n": [1, 2]}, outputs="out")
    paths = runs.download(tmp_path, only=iter(["**/*.txt", "!out/b*", "*.pt"]), timeout=60)
    assert [path.name for path in paths] == ["a.txt", "a.txt"]
    assert "*.pt matches no output" in capsys.readouterr().err


def test_globs_match_what_the_agents_do():
    globs = ["*", "**", ".", "./out/", "out/**", "out/*.txt", "**/*.txt", "*.txt", "out/**/c", "o?t", "out/[a-b].txt"]
    globs += ["out/[!a].txt", "{out,run}/{a,b}.txt", "{out/x,a.txt}", "run (1)/**", r"\*", "[d]", "{a}", "a+b", "ou"]
    paths = ["a.txt", ".hid", "out/a.txt", "out/b.txt", "out/c", "out/x/y/c", "out/x/.d.txt", "run (1)/é", "*"]
    paths += ["[d]/f", "d", "{a}", "a", "a+b"]
    script = """
        const { matcherOf, patternOf } = await import("./src/node/globs.ts");
        const [globs, paths] = JSON.parse(process.argv[1]);
        console.log(JSON.stringify(globs.map((glob) => paths.filter(matcherOf(patternOf(glob))))));
    """
    command = ["node", "--input-type=module", "-e", script, json.dumps([globs, paths])]
    expected = dict(zip(globs, json.loads(subprocess.check_output(command, cwd=PROJECT))))
    assert {glob: list(filter(compile_glob(glob).match, paths)) for glob in globs} == expected
