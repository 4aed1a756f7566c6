"""Using what a game's run has trained."""

import json
from pathlib import Path

import numpy as np
import pytest

import rltrain
from rltrain.cli import main
from tests.helpers import jobs_in_this_process, tiny

pyspiel = pytest.importorskip("pyspiel")


@pytest.fixture(scope="module")
def poker(tmp_path_factory):
    words = *tiny("mmd", "open_spiel:kuhn_poker"), "env.max_episode_steps=null", "agent.lr=0.05"
    return rltrain.train(*words, f"run_dir={tmp_path_factory.mktemp('poker')}").run_dir


def test_evaluate_plays_each_seat_against_a_function_and_a_run(poker, capsys):
    rule = "tests.multiagent:first_legal"  # It always passes.
    words = "--trust-code", "--episodes=20", "--against", rule, "--against", str(poker), "--video=game.gif"
    assert main(["evaluate", str(poker), *words, "--json"]) == 0
    found = json.loads(capsys.readouterr().out)
    pairs = [(name, f"player_{seat}", 20) for name in ("random", rule, str(poker)) for seat in (0, 1)]
    assert [(x["against"], x["seat"], x["episodes"]) for x in found["matches"]] == pairs
    assert all(x["return_mean"] == (x["wins"] - x["losses"]) / 20 for x in found["matches"][2:4])
    assert Path("game.gif").stat().st_size
    assert main(["evaluate", str(poker), "--trust-code", "--episodes=2"]) == 0
    assert "Against random: as player_0 won" in capsys.readouterr().out


def test_the_exploitability_is_that_of_the_loaded_policy(poker):
    from open_spiel.python import policy as policies
    from open_spiel.python.algorithms import exploitability

    game, policy = rltrain.load_env(poker, trust_code=True), rltrain.load_policy(poker)
    table = policies.tabular_policy_from_callable(game, lambda state: dict(enumerate(policy.probabilities(state))))
    found = rltrain.evaluate(poker, episodes=1, trust_code=True)["metrics"]["exploitability"]
    assert found == pytest.approx(exploitability.exploitability(game, table), abs=1e-5)
    assert abs(found - 11 / 24) > 0.01


def test_an_export_draws_with_the_policys_probabilities(poker):
    onnxruntime = pytest.importorskip("onnxruntime")
    assert main(["export", str(poker), "--output=poker.onnx"]) == 0
    state = pyspiel.load_game("kuhn_poker").new_initial_state().child(0).child(2).child(1)
    inputs = {
        "observation.random_numbers": np.linspace(0, 1, 500, dtype=np.float32)[:, None],
        "observation.agent_number": np.ones(500, np.int64),
        "observation.observation": np.tile(np.float32(state.information_state_tensor()), (500, 1)),
        "action_mask": np.ones((500, 2), bool),
    }
    (actions,) = onnxruntime.InferenceSession("poker.onnx").run(None, inputs)
    assert actions.mean() == pytest.approx(rltrain.load_policy(poker).probabilities(state)[1], abs=0.004)
    assert main(["export", str(poker), "--output=poker.c"]) == 0
    assert "agent_number is 0 for player_0, 1 for player_1" in Path("poker.h").read_text()


def test_each_team_is_exported_and_played_without_its_critics_view():
    pytest.importorskip("onnxruntime")
    run_dir = rltrain.train(*tiny("ppo", "tests.multiagent:Signal")).run_dir
    assert main(["export", str(run_dir)]) == 0
    assert sorted(path.name for path in Path().glob("*.onnx")) == ["policy_agent_0.onnx", "policy_agent_1.onnx"]
    found = rltrain.evaluate(run_dir, episodes=8, baseline=lambda observation: observation % 2)
    assert found["baselines"]["<lambda>"]["return_mean"] == 1
    policy = rltrain.load_policy(run_dir)
    assert policy.act(2, agent="agent_1") in (0, 1)
    for call, message in (
        (lambda: policy.act(0), "say whose turn"),
        (lambda: policy.values(0, agent="agent_0"), "critic"),
    ):
        with pytest.raises(rltrain.UsageError, match=message):
            call()


def test_a_loaded_policy_with_memory_plays_as_the_evaluation_does():
    run_dir = rltrain.train(*tiny("ppo_lstm", "mpe2:simple_spread_v4"), "agent.lr=0.03").run_dir
    seeds = []

    def note(env):
        seeds.append(env.np_random.bit_generator.seed_seq.entropy)
        return 0

    found = rltrain.evaluate(run_dir, episodes=1, baseline=note)
    policy, env, total = rltrain.load_policy(run_dir), rltrain.load_env(run_dir), 0
    observations, _ = env.reset(seed=seeds[-1])
    for _ in range(15):
        observations, rewards, *_ = env.step(
            {agent: policy.act(observations[agent], agent=agent) for agent in env.agents}
        )
        total += np.mean(list(rewards.values()))
    assert total == pytest.approx(found["return_mean"])


@pytest.mark.parametrize(
    ("words", "name"),
    [
        (["explain"], "rltrain explain"),
        (["record", "-o=data"], "rltrain record"),
        (["evaluate", "--trace=a.csv"], "--trace"),
    ],
)
def test_commands_for_one_agent_refuse_by_name(poker, words, name, capsys):
    assert main([*words, str(poker), "--trust-code"]) == 2
    assert f"{name} is for one agent" in capsys.readouterr().err


def test_a_sweep_and_its_report_rank_by_exploitability(monkeypatch, capsys):
    jobs_in_this_process(monkeypatch)
    words = *tiny("mmd", "open_spiel:kuhn_poker"), "env.max_episode_steps=null", "hydra.sweep.dir=sweep"
    assert main(["-m", *words, "agent.lr=1e-6,0.02"]) == 0
    rows = [line.split(",") for line in Path("sweep/results.csv").read_text().splitlines()]
    scores = [float(row[rows[0].index("score")]) for row in rows[1:]]
    assert scores[0] < scores[1]
    assert main(["report", "sweep"]) == 0
    assert "by -exploitability" in capsys.readouterr().out
