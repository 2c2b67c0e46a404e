"""One writer for a folder, and results that are replaced whole."""

import subprocess
import sys
from pathlib import Path

import pytest

from streetdiff_core.cli.main import main
from streetdiff_core.errors import InputError
from streetdiff_core.formats.folders import claimed, replacing
from tools.run import ROOT
from training import evaluate, paint, prepare, render_streets, train_camera, train_refiner, train_reward

from .scripts import run

HOLDS = """
import sys
from pathlib import Path
from streetdiff_core.formats.folders import claimed

with claimed(Path(sys.argv[1])):
    print("held", flush=True)
    input()
"""


def texts(folder):
    return {path.relative_to(folder).as_posix(): path.read_text() for path in folder.rglob("*") if path.is_file()}


def replace_with(folder, files, overwrite=True):
    with replacing(folder, lambda folder: folder.glob("*/*.ours"), overwrite=overwrite) as staging:
        for name, text in files.items():
            (staging / name).parent.mkdir(exist_ok=True)
            (staging / name).write_text(text)


def test_a_second_run_is_refused_and_a_killed_one_leaves_no_lock(tmp_path, capsys):
    line = ["bev", "alley", "--structure-only", "--size", "32", "--frames", "1", "--out", str(tmp_path)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDS, tmp_path], cwd=ROOT, text=True, **pipes) as first:
        assert first.stdout.readline() == "held\n"
        assert main(line) == 1 and "Another run is writing" in capsys.readouterr().err
        first.kill()
    assert main(line) == 0
    assert sorted(path.name for path in tmp_path.iterdir()) == ["00000", "coco.json", "settings.json"]


@pytest.mark.parametrize(
    ("script", "options"),
    [
        (prepare, ["."]),
        (render_streets, ["--scenes", 0]),
        (paint, ["--data", "d"]),
        (evaluate, ["d"]),
        (train_refiner, ["--steps", 1]),
        (train_camera, ["--data", "d"]),
        (train_reward, ["--data", "d", "--start", "s"]),
    ],
)
def test_scripts_keep_out_of_a_folder_in_use(tmp_path, tmp_path_factory, monkeypatch, script, options):
    monkeypatch.chdir(tmp_path_factory.mktemp("empty"))
    with claimed(tmp_path), pytest.raises(SystemExit, match="Another run is writing"):
        run(script, *options, "--out", tmp_path)
    assert not list(tmp_path.iterdir())


def test_only_the_earlier_results_files_go_and_only_on_request(tmp_path):
    replace_with(tmp_path, {"a/1.ours": "old", "b/2.ours": "old", "c/3.ours": "old", "c/notes": "mine"})
    for names in (["d/4.ours"], []):
        with pytest.raises(InputError, match="add --overwrite"):
            replace_with(tmp_path, dict.fromkeys(names, "new"), overwrite=False)
    replace_with(tmp_path, {"a/1.ours": "new"})
    assert texts(tmp_path) == {"a/1.ours": "new", "c/notes": "mine"} and not (tmp_path / "b").exists()


def test_a_file_that_nobody_listed_is_not_replaced_unasked(tmp_path):
    (tmp_path / "notes").write_text("mine")
    with pytest.raises(InputError, match="notes exists"):
        replace_with(tmp_path, {"notes": "new"}, overwrite=False)
    assert texts(tmp_path) == {"notes": "mine"}


@pytest.mark.parametrize("failing", range(4))
def test_a_swap_that_fails_halfway_is_undone(tmp_path, monkeypatch, failing):
    replace_with(tmp_path, before := {"a/1.ours": "old", "a/2.ours": "old"})
    real, calls = Path.replace, []

    def move_or_fail(source, target):
        calls.append(source)
        if len(calls) == failing + 1:
            raise PermissionError("Another program has it open")
        return real(source, target)

    monkeypatch.setattr(Path, "replace", move_or_fail)
    with pytest.raises(PermissionError):
        replace_with(tmp_path, {"a/1.ours": "new", "a/3.ours": "new"})
    assert texts(tmp_path) == before
