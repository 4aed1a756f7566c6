"""A run owns its config: the same command continues it, whatever the presets and defaults say by then."""

import shutil
from pathlib import Path

import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from rltrain.runs import upgrade
from tests.helpers import ROOT, SIGNAL_AT, assert_same_run, compose, config_of, interrupt, summary, tiny, write

OLDER = ROOT / "tests/fixtures/earlier-preset"  # A run of OLDER_WORDS that was killed before its first snapshot.
OLDER_WORDS = ["agent=d4pg", "env=LunarLanderContinuous-v3", "trainer.actors=0", "trainer.max_updates=3"]
OLDER_WORDS += ["trainer.warmup_steps=20", "trainer.eval_episodes=0"]

PRESET = "conf/preset/dqn/CartPole-v1.yaml"
FIRST = "{agent: {lr: 0.01, n_step: 2}, network: {hidden: [5]}, trainer: {total_steps: 120}}"
WORDS = [word for word in tiny() if not word.startswith(("preset=", "network.hidden=", "trainer.total_steps="))]


def train(*words):
    return rltrain.train(*WORDS, SIGNAL_AT, *words, config_dir="conf")


@pytest.mark.parametrize(
    ("path", "text"),
    [
        (PRESET, "{agent: {lr: 0.5, dueling: true}, network: {hidden: [7]}, trainer: {total_steps: 60}}"),
        (PRESET, "{trainer: {total_steps: 500}}"),
        (PRESET, "{choices: {buffer: prioritized, agent/head: quantile}}"),
        (PRESET, "{agent: {no_such_key: 1}}"),
        ("conf/agent/optimizer/adam.yaml", "{_target_: rltrain.optimizers.SGD, momentum: 0.5, weight_decay: 0}"),
    ],
)
def test_a_preset_or_a_default_changes_under_an_unfinished_run(path, text, monkeypatch, capsys):
    write(PRESET, FIRST)
    undisturbed = train()
    monkeypatch.setenv("SIGNAL_AT", "70")
    with pytest.raises(rltrain.Interrupted):
        train("run_dir=run")
    assert "keeps its stored config" not in capsys.readouterr().out
    write(path, text)
    assert_same_run(undisturbed.run_dir, train("run_dir=run").run_dir)
    assert capsys.readouterr().out.count("keeps its stored config") == 1


def test_a_sweep_says_once_that_its_jobs_keep_their_config(capsys):
    write(PRESET, FIRST)
    for seed in (1, 2):
        train(f"seed={seed}", f"run_dir=sweep/seed={seed}")
    write(PRESET, FIRST.replace("0.01", "0.02"))
    capsys.readouterr()
    assert main(["-m", "--config-dir=conf", *WORDS, SIGNAL_AT, "seed=1,2", "run_dir=sweep"]) == 0
    output = capsys.readouterr().out
    assert "2 of them already finished" in output
    assert output.count("agent.lr: 0.01 -> 0.02") == 1


def test_the_run_records_its_command():
    assert config_of(rltrain.train(*tiny(), "run_dir=run", trust_code=True).run_dir)["command"] == tiny()


@pytest.mark.parametrize(
    ("first", "second"),
    [
        (["agent.lr=1e-2", "seed=1"], ["seed=1", "agent.lr=0.01"]),
        (["agent.head=quantile"], ["agent/head=quantile"]),
        (["agent.epsilon={start:0.5,end:0.1}"], ["agent.epsilon.end=0.1", "agent.epsilon.start=0.5"]),
        ([], ["agent.gamma=0.99", "buffer=uniform"]),
        (["agent.gamma=0.99", "buffer=uniform"], []),
        (["agent.lr=${agent.tau}"], ["agent.lr=${agent.tau}"]),
        (["agent.epsilon.start=0.5", "agent.epsilon=0.2"], ["agent.epsilon=0.2"]),
    ],
)
def test_commands_that_say_the_same_are_the_same(first, second, capsys):
    for words in (first, second):
        rltrain.train(*tiny(steps=30), *words, "run_dir=run")
    output = capsys.readouterr().out
    assert "already finished" in output
    assert "Warning" not in output


@pytest.mark.parametrize(
    ("first", "second", "difference"),
    [
        (["agent.lr=0.5"], [], "agent.lr: 0.5 -> 0.001"),
        (["env.kwargs.sutton_barto_reward=true"], [], "env.kwargs.sutton_barto_reward: true -> .not set"),
        (["buffer=prioritized"], [], "choices.buffer: prioritized -> uniform"),
        ([], ["agent=double_dqn"], "choices.agent: dqn -> double_dqn"),
        ([], ["env=Acrobot-v1"], "choices.env: CartPole-v1 -> Acrobot-v1"),
        ([], ["preset=dqn/CartPole-v1"], "preset: dqn/general -> dqn/CartPole-v1"),
        ([], ["agent.gama=0.5"], "Did you mean agent.gamma"),
    ],
)
def test_another_command_is_refused(first, second, difference):
    rltrain.train(*tiny(steps=30), *first, "run_dir=run")
    with pytest.raises(UsageError, match=difference):
        rltrain.train(*tiny(steps=30), *second, "run_dir=run")


def test_another_config_name_is_another_command(capsys):
    for name, words in {"a": [], "b": ["agent.lr=0.5"]}.items():
        write(f"conf/{name}.yaml", (rltrain.train(*tiny(steps=30), *words).run_dir / "config.yaml").read_text())
    statuses = [main(["--config-dir=conf", f"--config-name={name}", "run_dir=run"]) for name in "aab"]
    assert statuses == [0, 0, 2]
    assert "agent.lr: 0.001 -> 0.5" in capsys.readouterr().err


def test_the_first_command_continues_what_a_resume_has_changed(monkeypatch):
    interrupt(monkeypatch, 50, *tiny(), SIGNAL_AT, "run_dir=run")
    interrupt(monkeypatch, 70, "resume=run", "trust_code=true", "agent.lr=0.5", "trainer.total_steps=140")
    assert rltrain.train(*tiny(), SIGNAL_AT, "run_dir=run").summary["steps"] == 140
    assert config_of("run")["agent"]["lr"] == 0.5


@pytest.fixture
def older(tmp_path):
    (tmp_path / "run/snapshots").mkdir(parents=True)
    return shutil.copytree(OLDER, tmp_path / "run", dirs_exist_ok=True)


@pytest.mark.parametrize("version", ["-v3", "-v2"])
def test_a_run_with_no_record_matches_a_command_whose_values_agree(older, version, capsys):
    before = config_of(OLDER)
    assert compose(*OLDER_WORDS)["trainer"]["update_every"] != before["trainer"]["update_every"]
    rltrain.train(*(word.replace("-v3", version) for word in OLDER_WORDS), f"run_dir={older}")
    after = config_of(older) | {"run_dir": None}
    assert "saturation_penalty" not in before["agent"]
    assert after["agent"]["saturation_penalty"] == 0
    assert after == upgrade.config(before)
    assert summary(older)["updates"] == 3
    assert capsys.readouterr().out.count("Gymnasium has retired") == (version == "-v2")


def test_a_run_with_no_record_refuses_a_command_for_its_own_difference_alone(older):
    with pytest.raises(UsageError, match=r"different config:\n  agent.gamma: 0.993 -> 0.5\nChoose"):
        rltrain.train(*OLDER_WORDS, "agent.gamma=0.5", f"run_dir={older}")


def test_an_older_config_takes_a_newer_setting(older):
    assert compose("agent.saturation_penalty=0.5", config_dir=OLDER)["agent"]["saturation_penalty"] == 0.5
    rltrain.train(f"resume={older}", "agent.saturation_penalty=0.5")
    assert config_of(Path(older))["agent"]["saturation_penalty"] == 0.5
