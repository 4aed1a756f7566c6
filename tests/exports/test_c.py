import re
import shutil
import subprocess
from pathlib import Path

import pytest

import rltrain
from rltrain.cli import main
from tests.helpers import tiny

pytest.importorskip("emx_onnx_cgen")
COMPILERS = [name for name in ("gcc", "clang") if shutil.which(name)]
STRICT = "-std=c99", "-pedantic", "-Wall", "-Wextra", "-Werror"
pytestmark = pytest.mark.skipif(not COMPILERS, reason="There is no C compiler.")


@pytest.mark.parametrize(
    ("words", "declared"),
    [
        (tiny("rainbow", "Taxi-v4"), "const int64_t *observation, const bool *action_mask, int64_t *action"),
        (
            [*tiny("ppo_lstm", "tests.tasks:Spaced-v0"), "env.kwargs={observations:nested,actions:float64}"],
            "const float *observation_body_1_x, const float *memory, double *action, float *next_memory",
        ),
        (
            [*tiny("sac", "tests.limited:Tank"), "env.kwargs.form=dict", "env.history=2", "network.hidden=[19,8]"],
            "const float *action_bounds, const float *memory, int64_t *action_mode, float *action_flow",
        ),
    ],
    ids=["masks", "images and memory", "bounds and history"],
)
def test_it_acts_as_the_policy_does_and_builds_without_a_warning(words, declared, capsys):
    rltrain.train(*words, "agent.lr=0.02", "run_dir=run")
    assert main(["export", "run", "--output", "my-pump.c"]) == 0
    assert re.search(r"25[4-6] of 256 observations from its own episodes", capsys.readouterr().out)
    assert re.search(rf"void my_pump_act\(.*{re.escape(declared)}", Path("my-pump.h").read_text())
    for compiler in COMPILERS:
        subprocess.run([compiler, *STRICT, "-O1", "-c", "my-pump.c"], check=True)
    symbols = [line.split()[-2:] for line in subprocess.check_output(["nm", "-g", "my-pump.o"], text=True).splitlines()]
    assert [name for kind, name in symbols if kind != "U"] == ["my_pump_act"]
    assert not {"malloc", "calloc", "free", "fopen"} & {name for _, name in symbols}
    assert ("double" in Path("my-pump.c").read_text()) == ("double" in declared)


def test_names_stay_comments_and_wrong_code_is_not_written(monkeypatch, capsys):
    from rltrain.exports import c_code

    names = ["*/ int x; /* ??/", "é\\\n#error"]
    rltrain.train(*tiny("dqn", "tests.plants:Heater"), "run_dir=run", config={"env": {"observation_names": names}})
    assert main(["export", "run", "--output", "policy.c"]) == 0
    assert "0 is idle, 1 is heat" in Path("policy.h").read_text()
    code = subprocess.check_output([COMPILERS[0], *STRICT, "-E", "policy.h"], text=True)
    assert "int x" not in code
    source = c_code.source
    monkeypatch.setattr(c_code, "source", lambda *given: source(*given)[:-2] + "*action = 1 - *action; }\n")
    assert main(["export", "run", "--output", "wrong.c"]) == 1
    assert "only 0 of 256" in capsys.readouterr().err
    assert list(Path().glob("wrong*")) == []
    assert main(["export", "run", "--output", "1.c"]) == 2
