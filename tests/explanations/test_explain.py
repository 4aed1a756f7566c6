import json
import re
from pathlib import Path

import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from tests import plants
from tests.helpers import tiny

pytest.importorskip("sklearn")


def cloned(env, rule, *words, episodes=150):
    assert main(["record", f"env={env}", "--policy", rule, "--episodes", str(episodes), "--output", "data"]) == 0
    quick = "trainer.total_steps=600", "agent.lr=0.01", "trainer.eval_every=0", "network.hidden=[32]", "compile=false"
    return rltrain.train("agent=bc", f"env={env}", "data.path=data", *quick, *words, "run_dir=run")


def test_two_of_eighty_inputs_rank_first_and_a_small_tree_is_called_poor():
    cloned("tests.plants:Haystack", "tests.plants:needles")
    found = rltrain.explain("run", episodes=20, leaves=2)
    first, second, third, *others = found["importance"]
    assert (first["name"], second["name"], len(others)) == ("observation[17]", "observation[62]", 77)
    assert first["effect"] > second["confidence_interval"][1] > second["confidence_interval"][0] > 3 * third["effect"]
    assert (found["tree"]["leaves"], found["tree"]["is_faithful"]) == (2, False)


def test_the_page_and_the_tree_are_in_the_envs_words(capsys):
    names = "env.observation_names=['<script>$x$',noise]"
    cloned("tests.plants:Heater", "tests.plants:thermostat", names, "trainer.baselines=[tests.plants:always]")
    capsys.readouterr()
    assert main(["explain", "run", "--json", "--episodes", "40", "--leaves", "2"]) == 0
    found = json.loads(capsys.readouterr().out)
    root = found["tree"]["root"]
    assert (root["input"], root["at_most"]) == ("<script>$x$", pytest.approx(20, abs=0.4))
    assert (root["then"]["action"], root["otherwise"]["action"]) == ({"action": "heat"}, {"action": "idle"})
    assert found["importance"][0]["effect"] == pytest.approx(2, abs=0.5)  # It then guesses, and gets half of 4.
    plays = rltrain.evaluate("run", episodes=40, baseline=lambda seen: int(seen[0] <= root["at_most"]))
    assert found["return_mean"] == plays["return_mean"]
    assert found["tree"]["return_mean"] == plays["baselines"]["<lambda>"]["return_mean"]
    assert found["worst_episode"]["return"] == min(plays["returns"])
    page = Path("explain.html").read_text()
    assert not re.search(r"https?:|<script|<link", page)
    assert all(text in page for text in ("tests.plants:always earned", "good stand-in", "&lt;script&gt;$x$"))


@pytest.mark.parametrize(
    ("words", "inputs", "missing"),
    [
        ([*tiny("ppo_lstm", "tests.plants:Heater")], 2, "recurrent memory"),
        ([*tiny("sac", "tests.tasks:Spaced-v0"), "env.kwargs={observations:nested,actions:float64}"], 4, "images"),
        ([*tiny("dqn", "tests.plants:Heater"), "env.restore=reset"], 0, "hardware"),
        ([*tiny("sac", "tests.limited:Tank"), "env.kwargs.form=dict", "env.history=2"], 1, None),
        ([*tiny("dqn", "Taxi-v4"), "env.frame_stack=2"], 1, None),
    ],
)
def test_it_shows_the_parts_that_apply(words, inputs, missing, capsys):
    rltrain.train(*words, "run_dir=run")
    found = rltrain.explain("run", episodes=3, output="page.html")
    assert (len(found["importance"]), found["tree"] is None) == (inputs, missing is not None)
    assert (missing or "stand-in") in Path("page.html").read_text()


def test_a_run_with_no_env_needs_one():
    env = plants.Heater()
    episode = {"observations": [[15, 0], [25, 0]], "actions": [1], "rewards": [1]}
    rltrain.write_data("data", [episode] * 4, env.observation_space, env.action_space)
    rltrain.train("agent=bc", "data.path=data", "trainer.total_steps=2", "run_dir=run")
    with pytest.raises(UsageError, match="Add env=ID"):
        rltrain.explain("run")
    assert rltrain.explain("run", env=plants.Heater, episodes=3)["importance"][0]["name"] in ("inside", "noise")
