import os
import pty
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
import torch
import yaml

from rltrain.cli import main
from tests.helpers import AGENTS, events, tensors, tiny

MISTAKES = {
    "agent=rainbw": "Did you mean rainbow?",
    "agent=Rainbow": "Did you mean rainbow?",
    "agent.head=quantil": "Did you mean quantile?",
    "agnet=dqn": "Did you mean agent?",
    "agent=rainbow preset=rainbow/LunarLandr-v3": "Did you mean rainbow/LunarLander-v3?",
    "env=cartpole-v1": "Did you mean CartPole-v1?",
    "env=CartPole": "Did you mean CartPole-v1?",
    "env=Pendulum-v0": "Use env=Pendulum-v1",
    "env=Hopper-v3": "Use env=Hopper-v5",
    "env=no_such_module:Env-v0": "importing no_such_module failed",
    "env.kwargs.colour=red": "unexpected keyword argument 'colour'",
    "env.wrappers=[{_target_:no.Such}]": "env.wrappers.0._target_=no.Such cannot be imported",
    "env.wrappers=3": "must be a list",
    "agent.gama=0.9": "Did you mean agent.gamma?",
    "+agent.gama=0.9": "Did you mean agent.gamma?",
    "total_steps=5": "Did you mean trainer.total_steps?",
    "trainer.steps=5": "Did you mean trainer.total_steps or",
    "~agent.lr": "needs agent.lr",
    "agent.gamma=1.5": "agent.gamma=1.5 must be less than or equal to 1",
    "agent.lr=0": "must be greater than 0",
    "agent.lr=inf": "must be a finite number",
    "agent.lr=fast": "must be a valid number",
    "agent.epsilon=2": "must be less than or equal to 1",
    "agent.epsilon.start=2": "agent.epsilon must stay between 0 and 1",
    "agent.reduction=meen": "Did you mean mean?",
    "seed=-1": "must be greater than or equal to 0",
    "compile=maybe": "compile=maybe must be",
    "trainer.total_steps=1.5": "must be a whole number",
    "trainer.total_steps=true": "must be a number",
    "trainer.total_steps=100,000": "without commas",
    "trainer.total_steps=null": "would never end",
    "trainer.stop_at_return=5 trainer.eval_every=0": "Set trainer.eval_every",
    "trainer.callbacks=[{_target_:builtins.dict}]": "on_start",
    "network.hidden=[64,0]": "each greater than or equal to 1",
    "network.hidden=[64": "Check its brackets",
    "network=nature_cnn": "the env gives no image",
    "agent=c51 agent.head.v_min=500": "must be below agent.head.v_max",
    "trainer.warmup_steps=500 buffer.capacity=100": "larger than buffer.capacity",
    "buffer.capacity=1e13": "Set buffer.capacity below",
    "env=tests.tasks:Chian": "Did you mean Chain?",
    "agent=dqn env=Pendulum-v1": "fit are auto, frugal, crossq, d3pg, d4pg, ddpg, ppo, ppo_lstm, sac, td3, tqc.",
    "agent=td3": "needs Box actions with finite bounds",
    "agent=td3 env=tests.tasks:Spaced-v0 env.kwargs.actions=unbounded": "that fit are auto, frugal, ppo, ppo_lstm.",
    "agent=sac env=Pendulum-v1 agent.head=implicit": "is for the DQN family",
    "agent=sac env=Pendulum-v1 agent.dropped_quantiles=1": "needs agent.head=quantile",
    "network=residual network.hidden=[8,16]": "all have one width",
    "buffer=rollout": "Use buffer=uniform or buffer=prioritized",
    "agent=ppo buffer=uniform": "Use buffer=rollout",
    "agent=ppo trainer.warmup_steps=9": "trainer.warmup_steps must be 0",
    "agent=ppo agent.batch_size=9999": "larger than a rollout",
    "agent=ppo trainer.actors=2": "Actors are for off-policy agents",
    "trainer.actors=2 trainer.actor_backend=ray": "trainer.ray_address",
    "hydra/launcher=joblib": "Add -m",
    "device=gpu": "Use auto, cpu, cuda",
    "resume=nowhere": "does not exist",
    "init_from=nowhere run_dir=a/b/c": "does not exist",
    "rainbow": "key=value",
    "--fast": "unrecognized arguments: --fast",
    "--config-dir nowhere": "is not a directory",
} | ({} if torch.cuda.is_available() else {"device=cuda": "Use device=cpu"})


@pytest.mark.parametrize(("line", "advice"), MISTAKES.items(), ids=list(MISTAKES))
def test_a_mistake_gets_one_line_and_leaves_nothing(line, advice, capsys):
    assert main(line.split()) == 2
    (message,) = capsys.readouterr().err.splitlines()
    assert advice in message
    assert not list(Path().iterdir())


@pytest.mark.parametrize("words", [["--help"], ["agent=rainbow", "env=LunarLander-v2", "--cfg", "job"]])
def test_answers_without_torch(words):
    program = f"import sys; from rltrain.cli import main; assert main({words}) == 0; assert 'torch' not in sys.modules"
    output = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True, check=True).stdout
    if words == ["--help"]:
        assert all(name in output for name in [*AGENTS, "prioritized", "LunarLander-v3", "resume="])
    else:
        assert yaml.safe_load(output)["preset"] == "rainbow/LunarLander-v3"


def test_the_retired_lander_says_so_once_and_records_the_real_id(capsys):
    assert (
        main(["agent=rainbow", "env=LunarLander-v2", "trainer.total_steps=9", "trainer.eval_episodes=1", "run_dir=r"])
        == 0
    )
    output = capsys.readouterr().out
    assert output.count("LunarLander-v2") == 1
    assert "preset: rainbow/LunarLander-v3" in output
    assert "\x1b" not in output
    assert "LunarLander-v2" not in Path("r/config.yaml").read_text() + Path("r/summary.json").read_text()


@pytest.mark.parametrize("name", ["2026", "a b=c", "é~#[1],x", "~nobody-has-this-name", "~/in home"])
def test_plain_paths(name, monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    assert main([*tiny(steps=5), f"run_dir={name}"]) == main([f"resume={name}", "trainer.total_steps=6"]) == 0
    assert Path(name.removeprefix("~/"), "snapshots/step-000000006").is_dir()


@pytest.mark.parametrize("agent", ["dqn", "ppo"])
def test_the_suggested_longer_run_learns_though_its_schedules_had_reached_zero(agent, capsys):
    decaying = ["agent.lr_schedule=linear"] + ["agent.clip_range.kind=linear"] * (agent == "ppo")
    assert main([*tiny(agent), *decaying, "run_dir=run"]) == 0
    before, words = tensors("run"), shlex.split(capsys.readouterr().out.partition("Train for longer:")[2])
    assert main(words[words.index(f"resume={Path('run').absolute()}") :]) == 0
    assert any(not torch.equal(x, before[name]) for name, x in tensors("run").items() if name.startswith("policy."))
    assert agent != "ppo" or max(value for step, value in events("run")["train/clip_range"] if step > 150) >= 0.02


def test_a_terminal_gets_a_panel_and_a_bar():
    reader, writer = pty.openpty()
    words = [sys.executable, "-m", "rltrain", *tiny(steps=1500), "run_dir=[bold]run"]
    with subprocess.Popen(words, stdout=writer, env=os.environ | {"TERM": "xterm", "COLUMNS": "200"}):
        os.close(writer)
        output = b""
        with os.fdopen(reader, "rb", buffering=0) as terminal:
            while b"Train for longer" not in output:
                output += terminal.read(65536)
            while b"total_steps=3000" not in output:
                output += terminal.read(65536)
    for text in ("╭─ rltrain", "━", "1,500 steps (100%)", "/s", " left", "recent return", "[bold]run"):
        assert text in output.decode(errors="replace")
