"""Envs, configs and callbacks that are handed over in Python."""

import sys
import threading
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest

import rltrain
from rltrain import UsageError
from tests.helpers import assert_same_run, config_of, shop, write
from tests.shops import Shop

WORDS = [word for word in shop() if not word.startswith("env=")]


def local_shop():
    class Local(Shop):
        pass

    return Local


def locked_shop():
    env = Shop()
    env.connection = threading.Lock()
    return env


@pytest.mark.parametrize(
    ("make", "words"),
    [
        (lambda: Shop, []),
        (lambda: "tests.shops:Shop", []),
        (local_shop, ["env.subprocess=true", "trainer.eval_envs=1", "trainer.eval_every=0"]),
        (lambda: partial(Shop, price=1.0), []),
        (lambda: lambda: Shop(), []),
        (lambda: gym.wrappers.RecordEpisodeStatistics(Shop()), ["env.num_envs=2"]),
        (locked_shop, []),
    ],
)
def test_any_form_of_an_env_trains_and_resumes_like_its_id(make, words, capsys):
    expected = rltrain.train(*shop(), *(word for word in words if "subprocess" not in word)).run_dir
    rltrain.train(*WORDS, *words, "trainer.total_steps=48", "trainer.schedule_steps=120", "run_dir=run", env=make())
    Path("run").rename("moved")
    result = rltrain.train("resume=moved", "trainer.total_steps=120", env=make())
    assert (expected / "episodes.csv").read_bytes() == (result.run_dir / "episodes.csv").read_bytes()
    assert (
        rltrain.evaluate("moved", episodes=3, env=make())["returns"]
        == rltrain.evaluate(expected, episodes=3)["returns"]
    )
    assert "code has changed" not in capsys.readouterr().out


def test_a_run_of_an_object_asks_for_it_again(capsys):
    run_dir = rltrain.train(*WORDS, env=local_shop()).run_dir
    assert "'trainer.total_steps=240', env=...)" in capsys.readouterr().out
    assert rltrain.load_policy(run_dir).act(np.zeros(2)) in (0, 1)
    for call in (rltrain.evaluate, lambda path: rltrain.train(f"resume={path}", "trainer.total_steps=130")):
        with pytest.raises(UsageError, match="Local, was a Python object"):
            call(run_dir)
    assert rltrain.evaluate(run_dir, episodes=2, env=lambda: Shop(price=5.0))["metrics"]["stock.price"] == 5


def test_a_dict_says_what_words_would():
    config = {"agent": {"name": "dqn", "lr": np.float32(0.5), "head": "quantile"}, "network.hidden": (4, 4), "seed": 2}
    config |= {"env": {"kwargs": {"price": 1e-5}}, "trainer": {"total_steps": 1e9}, "run_dir": Path("my run, 1")}
    ours = rltrain.train("trainer.total_steps=8", env=Shop, config=config).run_dir
    words = "agent=dqn agent.lr=0.5 agent.head=quantile network.hidden=[4,4] seed=2 env.kwargs.price=1e-5"
    theirs = rltrain.train("env=tests.shops:Shop", *words.split(), "trainer.total_steps=8").run_dir
    assert ours.name == "my run, 1"
    assert config_of(ours) | {"run_dir": 0, "command": 0} == config_of(theirs) | {"run_dir": 0, "command": 0}
    assert_same_run(ours, theirs)


@pytest.mark.parametrize("text", ["a b", "it's", "1", "null", "é,=[\\", "", "x\ny"])
def test_text_in_a_dict_stays_text(text):
    seen = []
    config = {"env.kwargs.label": text}
    rltrain.train(*WORDS, "trainer.total_steps=1", env=lambda label: seen.append(label) or Shop(), config=config)
    assert set(seen) == {text}


@pytest.mark.parametrize(
    ("words", "arguments", "message"),
    [
        ([Shop], {}, "Give an env as env="),
        ([["seed=1"]], {}, r"with a \* before it"),
        ([], {"env": 3}, "env= takes an id"),
        ([], {"env": lambda: 3}, "Could not make"),
        ([], {"env": gym.vector.SyncVectorEnv([Shop])}, "a vector env that is already made"),
        (["env=CartPole-v1"], {"env": Shop}, "given twice"),
        (["env.kwargs.price=2"], {"env": Shop()}, "already made"),
        (["env.num_envs=2"], {"env": locked_shop()}, "cannot be copied.*env.num_envs=1"),
        ([], {"config": "a.yaml"}, "takes a dict"),
        ([], {"config": {"env": Shop}}, "give objects as env="),
        ([], {"config": {"agent": {"gama": 1}}}, "Did you mean agent.gamma"),
        ([], {"callbacks": rltrain.Callback()}, "takes a list"),
        ([], {"callbacks": [rltrain.Callback]}, r"Write Callback\(\)"),
        ([], {"callbacks": [print]}, "needs one of the methods"),
        ([], {"callback": []}, "Did you mean callbacks"),
        ([], {"seed": 1}, "Settings go in config="),
    ],
)
def test_a_wrong_argument_is_a_usage_error(words, arguments, message):
    with pytest.raises(UsageError, match=message):
        rltrain.train(*WORDS, *words, **arguments)
    assert not list(Path().iterdir())


def test_a_wrong_argument_of_evaluate_is_a_usage_error():
    result = rltrain.train(*shop(steps=8))
    for arguments in ({"episodes": 0}, {"seed": "a"}, {"baseline": 3}, {"episode": 1}, {"video": "a.txt"}):
        with pytest.raises(UsageError):
            rltrain.evaluate(result.run_dir, **arguments)
    with pytest.raises(UsageError, match=r"result\.run_dir"):
        rltrain.evaluate(result)


SOURCE = """
from tests.shops import Shop
RATES = {"tax": 1}
calls = []
def fee(): return 2
class Mine(Shop):
    def step(self, action):
        calls.append(1)
        observation, reward, *rest = super().step(action)
        return observation, reward - RATES["tax"] - fee(), *rest
"""


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [("calls = []", "# A comment.\ncalls = [1]", False), ('": 1', '": 2', True), ("return 2", "return 3", True)],
)
@pytest.mark.parametrize("in_notebook", [False, True])
def test_a_finished_run_notices_new_env_code(old, new, changed, in_notebook, monkeypatch, capsys):
    monkeypatch.syspath_prepend(".")
    for number, source in enumerate([SOURCE, SOURCE.replace(old, new)]):
        exec(source, names := {"__name__": "__main__"})
        write("edited.py", source + "\n" * number)
        rltrain.train(
            *WORDS, "trainer.total_steps=8", "run_dir=run", env=names["Mine"] if in_notebook else "edited:Mine"
        )
        sys.modules.pop("edited", None)
    assert ("The env's code has changed" in capsys.readouterr().out) == changed


@pytest.mark.parametrize("form", [lambda price: lambda: Shop(price), Shop])
def test_it_notices_another_object_of_the_same_name(form, capsys):
    for price, changed in [(1, False), (1, False), (2, True)]:
        rltrain.train(*WORDS, "trainer.total_steps=8", "run_dir=run", env=form(price))
        assert ("The env's code has changed" in capsys.readouterr().out) == changed


def test_a_result_has_curves_and_a_plot():
    result = rltrain.train(*shop(), "trainer.baselines=[tests.shops:always]")
    assert result.curves["eval/return_mean"].steps.tolist() == [48, 96, 120]
    assert result.curves["eval/metrics/sold"].values[-1] == result.curves["eval/return_mean"].values[-1]
    assert {"episode/return", "episode/metrics/=odd,", "train/loss"} <= result.curves.keys()
    figure = result.plot()
    assert [axes.get_ylabel() for axes in figure.axes] == ["return", "is_success"]
    assert [line.get_label() for line in figure.axes[0].lines] == ["training", "evaluation", "tests.shops:always: 4"]
    assert result.plot("train/loss")._repr_png_().startswith(b"\x89PNG")
    with pytest.raises(UsageError, match="Did you mean sold"):
        result.plot("solt")
