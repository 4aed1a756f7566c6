"""Games through the real command."""

import shlex
import shutil

import numpy as np
import pytest

import rltrain
from rltrain.cli import main
from rltrain.measures.matches import rating
from tests.helpers import ROOT, blocks, check_exact, events, same_tensors, tiny

pytest.importorskip("pettingzoo")

KUHN = "open_spiel:kuhn_poker"
TIC_TAC_TOE = "pettingzoo:classic/tictactoe-v3"


def own(name):
    return f"tests.multiagent:{name}"


def matrix(payoff, *words):
    return [f"env={own('Matrix')}", f"env.kwargs.payoff={payoff}", *words]


@pytest.mark.parametrize(
    ("agent", "env", "words"),
    [
        ("mmd", KUHN, []),
        ("ppo", TIC_TAC_TOE, ["trainer.sparring=0.5", "network.memory=gru"]),
        ("ppo", own("Scripted"), []),
        ("rainbow", own("Relay"), ["env.kwargs.fault=crash", "env.on_error=skip"]),
        ("drqn", own("Matrix"), ["env.opponents.player_1=tests.multiagent:coin"]),
        ("pqn", own("Counting"), ["env.kwargs.payoff=apart"]),
        ("dqn", "lbforaging:Foraging-5x5-2p-1f-v3", []),
        ("sac", "mpe2:simple_spread_v4", ["env.kwargs.continuous_actions=true"]),
    ],
)
def test_a_resume_is_exact(agent, env, words, monkeypatch):
    check_exact(monkeypatch, [*tiny(agent, env), "env.num_envs=3", *words], stops=[9, 48, 102])


def test_subprocesses_and_evaluations_change_no_weight():
    words = tiny("ppo", TIC_TAC_TOE)
    apart = rltrain.train(*words, "env.subprocess=true", "env.workers=1", "trainer.eval_episodes=0")
    assert same_tensors(rltrain.train(*words).run_dir, apart.run_dir)


@pytest.mark.parametrize(
    ("words", "kind", "sides", "samples", "agent"),
    [
        (matrix("pennies"), "competition", 2, True, "MMD"),
        (matrix("pennies", "env.kwargs.unit=1e-12"), "competition", 2, True, "MMD"),
        (matrix("pennies", "env.opponents.player_1=random"), "competition", 2, True, "PPO"),
        (matrix("apart"), "cooperation", 1, False, "PPO"),
        (matrix("dilemma"), "mixture", 2, True, "PPO"),
        (matrix("strangers"), "mixture", 1, False, "PPO"),
        (matrix("silent", "env.game=competition"), "competition", 2, True, "MMD"),
        ([f"env={TIC_TAC_TOE}"], "competition", 2, False, "MMD"),
        (["env=open_spiel:matrix_rps"], "competition", 2, True, "MMD"),
    ],
)
def test_auto_tells_kinds_of_games_apart(words, kind, sides, samples, agent):
    result = rltrain.train(*words, "trainer.total_steps=2", "env.num_envs=2", "trainer.eval_episodes=0")
    game = result.summary["game"]
    assert (game["kind"], len(game["sides"]), game["samples"]) == (kind, sides, samples)
    assert f"rltrain.agents.{agent}" in (result.run_dir / "config.yaml").read_text()
    assert kind in (result.run_dir / "train.log").read_text()


QUICK = "compile=false", "env.num_envs=16", "network.hidden=[16]", "agent.batch_size=128", "agent.lr=1e-2"


@pytest.mark.parametrize(
    ("words", "best"), [(matrix("apart", "env.kwargs.unit=1e6"), 1e6), ([f"env={own('Signal')}"], 1)]
)
def test_a_team_learns_to_cooperate(words, best):
    result = rltrain.train(*words, *QUICK, "buffer.rollout_steps=16", "trainer.total_steps=6000")
    assert result.summary["return_mean"] == best
    assert not result.summary["diagnosis"]


def test_self_play_finds_a_mixed_equilibrium_and_the_policy_samples_it():
    result = rltrain.train(
        *matrix("pennies"), *QUICK, "buffer.rollout_steps=8", "agent.batch_size=32", "trainer.total_steps=16000"
    )
    policy = rltrain.load_policy(result.run_dir, seed=0)
    for agent in policy.agents:
        assert policy.probabilities(0, agent=agent)[0] == pytest.approx(1 / 3, abs=0.08)
    assert np.mean(policy.act_batch([0] * 1000, agent="player_0")) == pytest.approx(2 / 3, abs=0.1)
    assert policy.act(0, agent="player_0", sample=False) == 1


def test_a_tie_with_random_play_is_not_blamed_on_the_observations(capsys):
    rltrain.train(
        "env=pettingzoo:classic/rps-v2", "env.num_envs=4", "trainer.total_steps=5000", "trainer.eval_episodes=4"
    )
    assert "even an equilibrium only ties with random play" in capsys.readouterr().out


def test_it_learns_the_best_reply_to_a_function_and_another_run_learns_the_reply_to_that():
    quick = *QUICK, "buffer.rollout_steps=16", "trainer.total_steps=3000"
    first = rltrain.train(*matrix("pennies", "env.opponents.player_1=tests.multiagent:by_name"), *quick)
    assert first.summary["return_mean"] == 1
    assert first.summary["matches"][0] | {"episodes": 0, "wins": 0} == {
        **{"against": "its opponents", "seat": "player_0", "checkpoint": None, "return_mean": 1.0},
        **{"episodes": 0, "wins": 0, "draws": 0, "losses": 0},
    }
    second = rltrain.train(*matrix("pennies", f"env.opponents.player_0={first.run_dir}"), *quick)
    assert rltrain.load_policy(second.run_dir).act(0, sample=False) == 0
    with pytest.raises(rltrain.UsageError, match="no policy for player_1"):
        rltrain.train(*matrix("pennies", f"env.opponents.player_1={first.run_dir}"), *quick)


def test_the_exploitability_of_an_untrained_policy_is_that_of_random_play():
    result = rltrain.train(*tiny("mmd", KUHN, steps=2), "env.max_episode_steps=null", "trainer.eval_every=0")
    assert result.summary["objective"] == "-exploitability"
    assert result.summary["metrics"]["exploitability"] == pytest.approx(11 / 24, abs=0.01)


def test_a_rating_is_where_the_points_are_expected():
    assert rating([100.0] * 9, [0.5] * 9) == pytest.approx(100)
    assert rating([0.0] * 10, [1.0] * 9 + [0.5]) == pytest.approx(400)  # 10 points of 11, with the extra draw.


def test_self_play_is_shown_from_each_seat_against_every_rival():
    result = rltrain.train(*tiny("ppo", own("Matrix")), "trainer.baselines=[tests.multiagent:always_one]")
    rows = result.summary["matches"]
    rivals = {"random", "tests.multiagent:always_one"}
    assert {(x["against"], x["seat"]) for x in rows} > {(name, f"player_{i}") for name in rivals for i in (0, 1)}
    assert all(x["wins"] + x["draws"] + x["losses"] == x["episodes"] for x in rows)
    assert result.summary["objective"] == "rating"
    assert len(events(result.run_dir)["eval/metrics/rating"]) == 3
    assert {"matches/random/player_1/losses", "episode/metrics/return.player_1"} <= events(result.run_dir).keys()


def test_teams_follow_the_ids_and_the_settings():
    def teams(*words):
        return rltrain.train(*tiny("dqn", own("Relay"), steps=2), *words).summary["game"]["teams"]

    assert teams("env.teams.first=[runner_0]") == {"first": ["runner_0"], "runner": ["runner_1", "runner_2"]}
    assert teams("env.opponents.runner_1=random") == {"runner": ["runner_0", "runner_2"], "runner_1": ["runner_1"]}


@pytest.mark.parametrize(
    ("name", "fault", "rule"),
    [
        ("Relay", "old_reset", "reset returns two dicts"),
        ("Relay", "old_step", "step returns five dicts"),
        ("Relay", "unpaid", "rewards have an entry for each agent that acted, but lack 'runner_1'"),
        ("Relay", "stays", "leaves env.agents in the step that ends it"),
        ("Relay", "vanishes", "only once terminated or truncated"),
        ("Relay", "stranger", "possible_agents lists every agent"),
        ("Relay", "shape", r"has shape \(3,\)"),
        ("Scripted", "never_adds", "_accumulate_rewards"),
        ("Scripted", "lingers", "_was_dead_step"),
        ("Scripted", "walks_off", "gets one last turn"),
    ],
)
def test_a_broken_rule_is_named(name, fault, rule):
    with pytest.raises(rltrain.UsageError, match=rule):
        rltrain.train(f"env={own(name)}", f"env.kwargs.fault={fault}")


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("env.frame_stack=2", "env.frame_stack is for one agent"),
        ("env.restore=reset", "env.restore is for one agent"),
        ("agent=frugal", "agent=frugal is for one agent"),
        ("agent=dqn trainer.actors=1", "trainer.actors is for one agent"),
        ("trainer.constraints.cost.max=1", "trainer.constraints is for one agent"),
        ("agent=dqn buffer=hindsight", "buffer=hindsight is for one agent"),
        ("agent=td3", "agent=td3 needs"),
        ("env.opponents.player=random", "leaves no team to learn"),
        ("env.opponents.playr_1=random", "Did you mean player_1"),
        ("env.opponents.player_1=tests.multiagent:first_legal", "With the opponent .* its function raised"),
        ("env.teams.red=[nobody]", "the game's agents are player_0, player_1"),
        ("env.teams={a:[player_0],b:[player_0]}", "player_0 in two teams"),
        ("trainer.objective=wins", "no number named wins"),
        (f"env={own('Scripted')} env.teams.all=[a,b]", "whose spaces differ"),
        ("env=CartPole-v1 agent=dqn env.teams.red=[a]", "env.teams is for several agents"),
        ("env=open_spiel:kuhn_pokr", "Did you mean kuhn_poker"),
        ("env=open_spiel:kuhn_poker env.kwargs.cards=3", "no parameter cards"),
        ("env=pettingzoo:classic/tictacto-v3", "Did you mean classic/tictactoe-v3"),
    ],
)
def test_what_does_not_apply_is_refused_by_name(words, message):
    with pytest.raises(rltrain.UsageError, match=message):
        rltrain.train(f"env={own('Matrix')}", "trainer.total_steps=2", *words.split())


def test_check_describes_a_game(capsys):
    assert main(["check", f"env={own('Signal')}"]) == 0
    text = capsys.readouterr().out
    assert all(line in text for line in ("in cooperation", "team agent_1", "resume: will be exact", "agent=auto: ppo"))


def test_a_run_starts_from_another_games_weights():
    first = rltrain.train(*tiny("ppo", own("Signal")))
    second = rltrain.train(*tiny("ppo", own("Signal"), steps=2), f"init_from={first.run_dir}", "seed=1")
    chances = [rltrain.load_policy(run.run_dir).probabilities(1, agent="agent_1") for run in (first, second)]
    assert chances[0].tolist() == chances[1].tolist()


def test_the_docs_game_as_it_is_written(capsys):
    pytest.importorskip("onnxruntime")
    shutil.copy(ROOT / "docs/examples/sticks.py", ".")
    for line in blocks("games.md", "sh")[0].splitlines()[1:]:
        assert main(shlex.split(line)[1:]) == 0
    assert blocks("games.md", "text")[0] in capsys.readouterr().out
    exec(blocks("games.md", "python")[0], {})
    policy = rltrain.load_policy("runs/sticks")
    for sticks in (count for count in range(1, 22) if count % 4):
        observation = {"sticks": sticks, "action_mask": np.arange(1, 4) <= sticks}
        assert policy.act(observation, agent="player_0") == sticks % 4
