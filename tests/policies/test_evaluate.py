import json
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

import rltrain
from rltrain.cli import main
from tests.helpers import events, same_tensors, snapshots, table, tiny


def evaluate(capsys, *words):
    capsys.readouterr()
    assert main(["evaluate", "--json", *words]) == 0
    return json.loads(capsys.readouterr().out)


def test_fresh_episodes_without_the_buffer(capsys):
    result = rltrain.train(*tiny("sac"), "run_dir=run")
    (snapshots("run")[-1] / "buffer.safetensors").unlink()
    found = evaluate(capsys, "run", "--episodes", "4")
    assert (len(set(found["returns"])), found["step"]) == (4, 120)
    assert (found["return_mean"], found["return_std"]) == (np.mean(found["returns"]), np.std(found["returns"]))
    assert found["confidence_interval"][0] < found["return_mean"] < found["confidence_interval"][1]
    assert np.mean(found["returns"][:2]) != pytest.approx(result.summary["return_mean"])
    assert (
        evaluate(capsys, "run", "--episodes", "4") == found != evaluate(capsys, "run", "--episodes", "4", "--seed", "1")
    )

    best = max(table("run", "evaluations.csv"), key=lambda row: row["return_mean"])["step"]
    for path in ("run", str(snapshots("run")[-1])):
        assert evaluate(capsys, path, "--best", "--episodes", "1")["step"] == best
    assert main(["evaluate", "run", "--episodes", "3"]) == 0
    assert "95% confidence interval" in capsys.readouterr().out


def test_videos_need_no_display(monkeypatch):
    imageio = pytest.importorskip("imageio")
    monkeypatch.delenv("DISPLAY", raising=False)
    rltrain.train(*tiny("sac"), "run_dir=run")
    for name in ("a b.gif", "-é.mp4"):
        assert main(["evaluate", "run", "--episodes", "1", f"--video={name}", "--video-episodes", "2"]) == 0
    with Image.open("a b.gif") as gif:
        assert gif.n_frames > 10
    with imageio.get_reader(Path("-é.mp4").absolute()) as movie:
        assert movie.count_frames() == 30
        assert (movie.get_data(0) != movie.get_data(29)).any()


def test_training_logs_videos_and_learns_the_same():
    words = tiny(env="LunarLander-v3")
    run_dir = rltrain.train(*words, "trainer.eval_video=true").run_dir
    assert [step for step, _ in events(run_dir)["eval/video"]] == [48, 96, 120]
    assert same_tensors(run_dir, rltrain.train(*words).run_dir)


@pytest.mark.parametrize(
    ("line", "advice"),
    [
        ("evaluate run", "add --trust-code"),
        ("evaluate run --trust-code --video a.gif", "cannot be filmed"),
        ("evaluate run --video a.avi", "ends in .mp4 or .gif"),
        ("evaluate run --episodes 0", "at least 1"),
        ("evaluate nowhere", "does not exist"),
        ("export run", "-m pip install 'emx-onnx-cgen"),
        ("env=tests.tasks:Chain-v0 trainer.eval_video=true", "cannot be filmed"),
    ],
)
def test_mistakes(line, advice, capsys, monkeypatch):
    rltrain.train(*tiny(env="tests.tasks:Chain-v0", steps=5), "run_dir=own")
    Path("own").rename("run")
    for module in "graph", "writing":
        monkeypatch.delitem(sys.modules, f"rltrain.exports.{module}", raising=False)
        monkeypatch.delattr(f"rltrain.exports.{module}", raising=False)
    monkeypatch.setitem(sys.modules, "onnx", None)
    assert main(line.split()) == 2
    assert advice in capsys.readouterr().err
    assert [path.name for path in Path().iterdir()] == ["run"]
