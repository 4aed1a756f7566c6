import ast
import json
import pkgutil

import numpy as np
import pytest

import rltrain
from tests.helpers import events, same_tensors, snapshots, table, tiny
from tests.tasks import Witness


def witness(**settings):
    return "trainer.callbacks=[{_target_:tests.tasks.Witness" + "".join(f",{k}:{v}" for k, v in settings.items()) + "}]"


def test_the_run_directory():
    result = rltrain.train(*tiny("rainbow"), "trainer.histogram_every=60", "trainer.keep_snapshots=2")
    run_dir, summary = result.run_dir, result.summary
    names = {"config.yaml", "summary.json", "episodes.csv", "evaluations.csv", "train.log", "tensorboard", "best"}
    assert {path.name for path in run_dir.iterdir()} - {".lock"} == names | {"snapshots", "updates.csv"}
    assert [path.name for path in snapshots(run_dir)] == ["step-000000096", "step-000000120"]
    assert summary == json.loads((run_dir / "summary.json").read_text())
    expected = {"status": "finished", "env_id": "CartPole-v1", "steps": 120, "updates": 24, "backend": "eager"}
    assert summary.items() >= expected.items()

    episodes, evaluations = table(run_dir, "episodes.csv"), table(run_dir, "evaluations.csv")
    assert [row["step"] for row in episodes] == np.cumsum([row["length"] for row in episodes]).tolist()
    assert [row["return"] for row in episodes] == [row["length"] for row in episodes]
    assert len(episodes) == summary["episodes"]
    assert [row["step"] for row in evaluations] == [48, 96, 120]
    assert summary["best_return_mean"] == max(row["return_mean"] for row in evaluations)
    best = json.loads((run_dir / "best/manifest.json").read_text())
    assert best["counters"]["steps"] == summary["chosen"]["step"]

    tags = events(run_dir)
    trained = "loss q_mean gradient_norm epsilon beta buffer_size updates lr td_errors value_distribution"
    others = "episode/return episode/length eval/return_mean time/steps_per_second config/text_summary"
    assert set(tags) >= {f"train/{name}" for name in trained.split()} | set(others.split())
    assert set(tags) >= {"_hparams_/session_start_info", "weights/policy.net.output.weight"}
    assert tags["train/updates"] == [(24, 0), (48, 6), (72, 12), (96, 18), (120, 24)]


@pytest.mark.parametrize(
    ("agent", "names"),
    [
        ("sac", "actor_loss critic_loss temperature entropy q1_mean q1_std q2_mean q2_std q_difference"),
        ("d4pg", "actor_loss critic_loss q1_mean q1_std noise edge_mass value_distribution"),
        ("ppo_lstm", "actor_loss critic_loss entropy kl clip_fraction explained_variance value_distribution"),
        ("drqn", "loss td_errors value_distribution"),
    ],
)
def test_each_agents_metrics(agent, names):
    tags = events(rltrain.train(*tiny(agent), "trainer.histogram_every=100").run_dir)
    assert set(tags) >= {f"train/{name}" for name in names.split()}


@pytest.mark.parametrize(
    ("slow", "activity"),
    [
        ("rltrain.envs.stepping.simulator.Simulator.step", "env"),
        ("rltrain.agents.DQN.act", "acting"),
        ("rltrain.buffers.UniformReplay.sample", "sampling"),
        ("rltrain.agents.DQN.improve", "updating"),
        ("rltrain.buffers.UniformReplay.add", "other"),
    ],
)
def test_the_shares_of_time_name_the_slow_part(slow, activity, monkeypatch):
    """On a clock that only the slow part and evaluations move."""
    now = [0.0]

    def slowed(function):
        def call(*args, **kwargs):
            now[0] += 1
            return function(*args, **kwargs)

        return call

    monkeypatch.setattr("rltrain.training.laps.perf_counter", lambda: now[0])
    for name in (slow, "rltrain.agents.Policy.greedy"):
        monkeypatch.setattr(name, slowed(pkgutil.resolve_name(name)))
    tags = events(rltrain.train(*tiny()).run_dir)
    shares = {tag: dict(values)[72] for tag, values in tags.items() if tag.startswith("time/share_")}
    assert len(shares) == 5
    assert shares == dict.fromkeys(shares, 0) | {f"time/share_{activity}": 1}


@pytest.mark.parametrize("envs", [1, 3, 8])
def test_the_number_of_envs_changes_neither_pace_nor_schedules(envs):
    words = f"env.num_envs={envs}", "trainer.updates_per_round=2", "agent.epsilon.steps=192"
    result = rltrain.train(*tiny(), *words)
    assert result.summary["updates"] == (120 - 24) // 4 * 2
    assert events(result.run_dir)["train/epsilon"][-1] == (120, pytest.approx(0.525))
    steps = [row["step"] for row in table(result.run_dir, "episodes.csv")]
    assert steps == sorted(set(steps))


@pytest.mark.parametrize(
    ("words", "steps", "updates", "evaluated"),
    [
        (["trainer.max_updates=5", "trainer.updates_per_round=2"], 36, 5, [36]),
        (["trainer.stop_at_return=1"], 48, 6, [48]),
        (["trainer.max_minutes=1e-9", "trainer.total_steps=null"], 1, 0, [1]),
        (["trainer.eval_every=0"], 120, 24, [120]),
        (["trainer.total_steps=96"], 96, 18, [48, 96]),
        ([witness(stop_in="step", after=30)], 30, 1, [30]),
        ([witness(stop_in="update", after=30)], 32, 2, [32]),
        ([witness(stop_in="evaluation")], 48, 6, [48]),
        ([witness(stop_in="start")], 0, 0, []),
    ],
)
def test_what_ends_a_run(words, steps, updates, evaluated):
    result = rltrain.train(*tiny(), *words)
    assert [result.summary[key] for key in ("status", "steps", "updates")] == ["finished", steps, updates]
    assert [row["step"] for row in table(result.run_dir, "evaluations.csv")] == evaluated
    assert rltrain.train(f"resume={result.run_dir}", trust_code=True).summary == result.summary


def test_callbacks_are_called_and_keep_their_state():
    run_dir = rltrain.train(*tiny(), witness()).run_dir
    rltrain.train(f"resume={run_dir}", "trainer.total_steps=140", trust_code=True)
    calls = {"start": 2, "step": 140, "update": 29, "evaluation": 4}
    assert ast.literal_eval((run_dir / "witness.txt").read_text()) == ("finished", calls)
    assert [step for step, _ in events(run_dir)["witness/best"]] == [48, 96, 120, 140]


@pytest.mark.parametrize("agent", ["rainbow", "sac", "ppo_lstm"])
def test_periodic_work_does_not_change_the_weights(agent):
    def run(every):
        periods = (f"trainer.{name}_every={every}" for name in ("eval", "log", "snapshot", "histogram"))
        return rltrain.train(*tiny(agent), "agent.eval_epsilon=0.3", "agent.normalize_observations=true", *periods)

    assert same_tensors(run(0).run_dir, run(17).run_dir)


def test_observations_are_copied_and_no_two_episodes_share_a_seed():
    starts = []
    for seed in (0, 1):
        rltrain.train(*tiny(env="tests.tasks:Walk-v0"), f"seed={seed}", "env.num_envs=2", witness())
        assert all((step.obs.leaves[0] != step.next_obs.leaves[0]).all() for step in Witness.seen)
        starts += [tuple(row) for step in Witness.seen[::15] for row in step.obs.leaves[0]]
    assert len(set(starts)) == len(starts) == 16


def test_evaluation_is_capped_when_the_env_has_no_time_limit(capsys):
    words = "env.max_episode_steps=null", "trainer.eval_max_steps=7"
    assert rltrain.train(*tiny(env="tests.tasks:Treadmill-v0"), *words).summary["return_mean"] == 7
    assert capsys.readouterr().out.count("no time limit") == 1


def test_the_evaluation_epsilon_is_separate():
    def returns(epsilon):
        words = f"agent.eval_epsilon={epsilon}", "trainer.eval_episodes=40"
        return rltrain.train(*tiny(env="tests.tasks:Chain-v0", steps=30), *words).summary["return_std"]

    assert returns(0) == 0 < returns(1)


def test_runs_that_start_together_get_their_own_directories(monkeypatch):
    monkeypatch.setattr("time.strftime", lambda *_: "now")
    assert len({rltrain.train(*tiny(steps=5)).run_dir for _ in range(3)}) == 3
