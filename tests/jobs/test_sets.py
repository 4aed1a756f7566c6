"""Sets and graphs through the real command."""

import shlex
import shutil

import numpy as np
import pytest

import rltrain
from rltrain.cli import main
from tests.helpers import ROOT, blocks, check_exact, summary, tiny
from tests.things import Largest

ENV = "tests.things:Largest"
SMALL = "network.set_width=8", "network.set_rounds=1"
QUICK = *SMALL, "compile=false", "buffer.rollout_steps=16", "agent.batch_size=64", "agent.lr=0.01"


def options(form="stacked", **kwargs):
    words = [f"env.kwargs.{key}={value}" for key, value in (kwargs | {"form": form}).items()]
    return [*words, "env.sets=[items]"] if form == "padded" else words


def play(policy, env, episodes=10):
    for episode in range(episodes):
        (observation, info), ends = env.reset(seed=episode), [False]
        policy.reset()
        while not any(ends):
            action = policy.act(observation, info.get("action_mask"))
            yield observation, info, action
            observation, _, *ends, info = env.step(action)


@pytest.mark.parametrize(
    "words", [options("listed", unit=1e-4, offset=1.7e9), options("padded", masked=True), options("graph", unit=1e5)]
)
def test_it_learns_to_pick_in_any_units_and_then_from_larger_sets(words):
    result = rltrain.train(f"env={ENV}", *words, *QUICK, "trainer.total_steps=5000")
    assert result.summary["return_mean"] > 3.6
    assert rltrain.evaluate(result.run_dir, "env.kwargs.most=12", episodes=25)["return_mean"] > 3


@pytest.mark.parametrize(
    ("agent", "words"),
    [
        ("ppo_lstm", options("graph", action="nested", masked=True, least=0)),
        ("rainbow", [*options("listed", least=0), "agent.noise_hold=3"]),
        ("iqn", [*options("padded"), "agent.dueling=true"]),
        ("drqn", options("box")),
        ("sac", options("graph", action="amount")),
        ("pqn", ["env=tests.things:Pickers"]),
        ("ppo", [*options(), "env.metrics.cost=sum", "trainer.constraints.cost.max=2"]),
    ],
)
def test_a_resume_is_exact(agent, words, monkeypatch):
    check_exact(monkeypatch, [*tiny(agent, ENV), *SMALL, *words], stops=[39])


def test_a_graph_compiles():
    words = *tiny("ppo", ENV, steps=30), *SMALL, *options("graph"), "compile=true"
    assert rltrain.train(*words).summary["backend"] == "compiled"


def test_a_set_that_outgrows_its_room_stops_the_run_and_the_advice_works():
    words = *tiny("dqn", ENV), *SMALL, "env.kwargs.flood=60", "trainer.callbacks=[{_target_:tests.things.Flood}]"
    with pytest.raises(rltrain.TrainingError, match=r"step 61: the set items has 3\d elements.* resume with") as error:
        rltrain.train(*words, "env.on_error=skip", "run_dir=run")
    advice = next(word for word in str(error.value).split() if word.startswith("env.set_room")).rstrip(".")
    assert rltrain.train("resume=run", advice).summary["steps"] == 120


def test_an_evaluation_makes_room_by_itself():
    words = *tiny("dqn", ENV), *SMALL, "env.kwargs.flood=48", "trainer.callbacks=[{_target_:tests.things.Flood}]"
    assert rltrain.train(*words, "trainer.total_steps=48").summary["return_mean"] is not None


@pytest.mark.parametrize(
    ("agent", "kwargs"),
    [
        ("ppo", {"form": "listed", "action": "nested", "masked": True, "offset": 1.7e9}),
        ("rainbow", {"form": "graph"}),
        ("ppo_lstm", {"form": "padded", "masked": True}),
    ],
)
def test_an_export_and_a_loaded_policy_agree_on_larger_and_empty_sets(agent, kwargs):
    onnxruntime = pytest.importorskip("onnxruntime")
    run_dir = rltrain.train(*tiny(agent, ENV), *SMALL, *options(**kwargs), "agent.lr=0.02").run_dir
    assert main(["export", str(run_dir)]) == 0
    session, policy = onnxruntime.InferenceSession("policy.onnx"), rltrain.load_policy(run_dir)
    picks, counts, memory = set(), set(), None
    for observation, info, action in play(policy, Largest(**kwargs, most=20, least=0), episodes=15):
        items, mask = observation["items"], info.get("action_mask")
        if kwargs["form"] == "listed":
            sizes, kinds = np.reshape([x["size"] for x in items], (-1, 2)), np.int64([x["kind"] for x in items])
            inputs = {"items.size": sizes, "items.kind": kinds, "items_count": len(items)}
            mask = np.concatenate([[True] * 2, mask["item"], [True] * 3])
        elif kwargs["form"] == "graph":
            inputs = {f"items.{name}": getattr(items, name) for name in items._fields}
            inputs |= {"items.nodes_count": len(items.nodes), "items.edges_count": len(items.edges)}
        else:
            inputs, mask = {"items": items}, np.pad(mask, (0, 20 - len(mask)))
        inputs = {f"observation.{name}": np.array([x]) for name, x in (inputs | {"time": observation["time"]}).items()}
        inputs |= {} if mask is None else {"action_mask": mask[None].astype(bool)}
        if agent == "ppo_lstm":
            inputs["memory"] = memory if observation["time"][0] else np.zeros((1, 16), np.float32)
        found = dict(zip([port.name for port in session.get_outputs()], session.run(None, inputs), strict=True))
        memory = found.get("next_memory")
        pick = action["item"] if isinstance(action, dict) else action
        assert found.get("action.item", found.get("action")).item() == pick
        picks.add(pick)
        counts.add(
            len(items.nodes if kwargs["form"] == "graph" else [x for x in items if isinstance(x, dict) or x.any()])
        )
    assert max(picks) > 10 and 0 in counts


def test_probabilities_and_samples_follow_the_size_of_the_set():
    policy = rltrain.load_policy(rltrain.train(*tiny("ppo", ENV), *SMALL, *options("box")).run_dir, seed=0)
    for count in 2, 40:
        observation = {"items": np.random.default_rng(0).random((count, 2)), "time": [0.0]}
        chances = policy.probabilities(observation)
        assert (len(chances), chances.sum()) == (count, pytest.approx(1))
        assert set(policy.act_batch([observation] * 500, sample=True)) == set(range(count))


def test_a_team_picks_from_larger_sets():
    run_dir = rltrain.train("env=tests.things:Pickers", *QUICK, "env.num_envs=8", "trainer.total_steps=3000").run_dir
    assert rltrain.evaluate(run_dir, "env.kwargs.most=12", episodes=20)["return_mean"] > 3


def test_an_explanation_finds_the_column_that_matters():
    run_dir = rltrain.train(f"env={ENV}", *QUICK, "trainer.total_steps=3000").run_dir
    facts = rltrain.explain(run_dir, episodes=20, output="page.html")
    assert [x["name"] for x in facts["importance"] if x["effect"] > 1] == ["items.size[0]"]


def test_check_describes_the_set(capsys):
    assert main(["check", f"env={ENV}", *options("graph")]) == 0
    assert "; the action picks one" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("agent=sac", "agent=sac cannot pick"),
        ("agent=mmd", "agent=mmd cannot pick"),
        ("env.frame_stack=2", "env.frame_stack does not go with sets"),
        ("env.history=2", "env.history does not go with sets"),
        ("env.action_picks=itms", "Did you mean items"),
        ("env.action_picks=items env.kwargs.action=nested", r"Say which, as in env.action_picks={early:items}"),
        ("env.kwargs.form=padded", "also list it in env.sets"),
        ("env.sets=[things]", "the observation's arrays are items, time"),
        ("env.set_room.items=2", "env.set_room.items is too small"),
        ("env.set_room.jobs=9", "names no set"),
        ("env.restore=reset", "Set env.set_room.items"),
        ("env.kwargs.most=5000 env.kwargs.least=5000 env.kwargs.form=box", "5,000 elements, and the limit is 4,096"),
    ],
)
def test_what_does_not_go_with_sets_is_refused_by_name(words, message):
    with pytest.raises(rltrain.UsageError, match=message):
        rltrain.train(f"env={ENV}", "trainer.total_steps=2", *words.split())


def test_the_docs_example_in_a_fifth_of_its_steps(capsys):
    shutil.copy(ROOT / "docs/examples/things.py", ".")
    for line in blocks("sets.md", "sh")[0].splitlines()[1:]:
        assert main(shlex.split(line.replace("200000", "40000"))[1:]) == 0
    assert "Against the baseline things:nearest_city" in capsys.readouterr().out
    assert summary("runs/tour")["return_mean"] > -4.4  # Nearest neighbour has -4.49.
    assert main(["export", "runs/tour", "--output=tour.c"]) == 2
