"""Metrics, objectives, held-out evaluation and baselines, on an env whose scores are known."""

import json
import re
from pathlib import Path

import pytest

import rltrain
from rltrain import UsageError
from rltrain.cli import main
from rltrain.runs.live import sparkline
from tests.helpers import assert_same_run, check_exact, config_of, events, same_tensors, shop, summary, table, values

BONUS = "env.wrappers=[{_target_:tests.shops.Bonus}]"


@pytest.mark.parametrize("word", ["env.num_envs=3", "env.subprocess=true", "trainer.actors=1"])
def test_metrics_are_recorded_unasked(word, capsys):
    run_dir = rltrain.train(
        *shop(), "env.metrics.sale=sum", "trainer.eval_every=0", "trainer.eval_envs=1", word
    ).run_dir
    training = values(run_dir, "episode_metrics.csv")
    assert set(training) == {"sale", "sold", "is_success", "stock.price", "'=odd,"}
    returns = [(row["step"], row["return"]) for row in table(run_dir, "episodes.csv")]
    assert training["sale"] == training["sold"] == events(run_dir)["episode/metrics/sold"] == returns
    assert 0 < len(training["'=odd,"]) < len(returns)
    found = summary(run_dir)
    assert found["training_metrics"]["sold"] == pytest.approx(sum(value for _, value in returns) / len(returns))
    assert found["metrics"]["sold"] == found["return_mean"] == events(run_dir)["eval/metrics/sold"][-1][1]
    assert values(run_dir, "evaluation_metrics.csv")["sold"] == [(120, found["return_mean"])]
    assert re.search(r"is_success \d+% \([\d.]+% to [\d.]+%\)", capsys.readouterr().out)


def test_metrics_resume_exactly(monkeypatch):
    words = [
        *shop(),
        "env.metrics.sale=mean",
        "trainer.objective=-sold",
        "trainer.baselines=[random]",
        "env.num_envs=3",
    ]
    check_exact(monkeypatch, words, [30, 66])
    (whole,) = Path("runs").iterdir()
    for key in ("metrics", "training_metrics", "baselines", "best_score"):
        assert summary("cut")[key] == summary(whole)[key]
    assert Path("cut/updates.csv").read_bytes() == (whole / "updates.csv").read_bytes()


def test_names_have_a_limit(capsys):
    result = rltrain.train(*shop(), "env.kwargs.names=200", "trainer.objective=extra199")
    assert (len(result.summary["metrics"]), result.summary["best_score"]) == (65, 199)
    assert capsys.readouterr().out.count("more than 64 names") == 1


def test_the_objective_picks_the_best_weights_and_changes_no_training():
    words = [*shop(), "trainer.eval_every=4", "agent.lr=0.05", "trainer.eval_episodes=5"]
    most, least = (rltrain.train(*words, f"trainer.objective={text}").run_dir for text in ("sold", "-sold"))
    sold = [value for _, value in values(most, "evaluation_metrics.csv")["sold"]]
    assert min(sold) < max(sold) == summary(least)["best_return_mean"]
    for run_dir, expected in [(most, max(sold)), (least, min(sold))]:
        assert json.loads((run_dir / "best/manifest.json").read_text())["score"] == expected
    assert rltrain.evaluate(least, best=True)["return_mean"] < rltrain.evaluate(most, best=True)["return_mean"]
    assert same_tensors(most, least)


def test_a_run_hands_over_its_best_policy_by_an_objective_that_learning_makes_worse():
    words = [*shop(), "trainer.eval_every=4", "agent.lr=0.05", "trainer.eval_episodes=5"]
    result = rltrain.train(*words, "trainer.objective=-sold")
    chosen, last = (rltrain.evaluate(result.run_dir, last=last)["metrics"]["sold"] for last in (False, True))
    assert chosen < last
    assert result.summary["chosen"]["step"] < result.summary["steps"]


def test_evaluation_can_have_other_arguments_and_no_wrapper():
    plain = rltrain.train(*shop(), BONUS, "env.kwargs.days=3")
    held = rltrain.train(*shop(), BONUS, "env.kwargs.days=3", "eval_env.kwargs.price=8", "eval_env.wrappers=[]")
    assert same_tensors(plain.run_dir, held.run_dir)
    assert plain.summary["return_mean"] == 300 + plain.summary["metrics"]["sold"]
    assert held.summary["return_mean"] == 8 * plain.summary["metrics"]["sold"] > 0
    for words, price in [((), 8), (("env.kwargs.price=2",), 2)]:
        found = rltrain.evaluate(held.run_dir, *words, episodes=5)
        assert found["return_mean"] == pytest.approx(price * found["metrics"]["sold"])
        assert found["metrics"]["stock.price"] == price


def test_evaluation_can_have_another_env_and_time_limit():
    words = "env.kwargs.price=5", "eval_env.id=tests.shops:dear", "eval_env.max_episode_steps=2"
    result = rltrain.train(*shop(), *words, "trainer.baselines=[tests.shops:always]")
    assert result.summary["baselines"]["tests.shops:always"]["return_mean"] == 200


def test_a_curriculum_is_marked():
    run_dir = rltrain.train(*shop(steps=48)).run_dir
    result = rltrain.train(f"resume={run_dir}", "env.kwargs.price=3", "trainer.total_steps=96")
    assert events(run_dir)["env/stage"] == [(48, 0), (49, 1)]
    assert [text.get_position()[0] for text in result.plot().axes[0].texts] == [48]


def test_baselines_play_the_agents_episodes(capsys):
    rules = "trainer.baselines=[random,tests.shops:always,tests.shops:never]"
    result = rltrain.train(*shop(), "env.frame_stack=2", rules)
    found = result.summary
    always, never = (found["baselines"][f"tests.shops:{name}"] for name in ("always", "never"))
    assert (always["return_mean"], always["metrics"]["is_success"], never["return_mean"]) == (4, 1, 0)
    assert always["differences"]["return"]["mean"] == found["return_mean"] - 4
    assert ("=odd," in never["metrics"]) == ("=odd," in found["metrics"])
    assert events(result.run_dir)["baseline/tests.shops:always/return_mean"] == [(48, 4), (96, 4), (120, 4)]
    assert "Against the baseline tests.shops:never" in capsys.readouterr().out
    assert_same_run(result.run_dir, rltrain.train(*shop(), "env.frame_stack=2").run_dir)


def test_the_agent_as_its_own_baseline_differs_by_nothing():
    run_dir = rltrain.train(*shop(), "env=tests.quirks:Lamps").run_dir
    found = rltrain.evaluate(run_dir, episodes=20, baseline=rltrain.load_policy(run_dir).act)
    assert found["return_std"] > 0
    assert found["baselines"]["act"]["differences"]["return"] == {"mean": 0, "confidence_interval": [0, 0]}


def test_a_single_copy_simulator_takes_baselines_and_an_eval_env():
    words = "env=tests.quirks:Exclusive", "trainer.baselines=[random]", "eval_env.max_episode_steps=3"
    assert rltrain.train(*shop(), *words).summary["baselines"]["random"]["return_mean"] <= 3


def test_the_evaluate_command(capsys):
    run_dir = str(rltrain.train(*shop("ppo")).run_dir)
    words = ["evaluate", run_dir, "--episodes", "30", "env.kwargs.price=2", "--baseline", "tests.shops:always"]
    found = []
    for extra in ([], ["--sample"], ["--sample"]):
        capsys.readouterr()
        assert main([*words, *extra, "--json"]) == 0
        found.append(json.loads(capsys.readouterr().out))
    assert found[0]["returns"] != found[1]["returns"] == found[2]["returns"]
    assert found[0] == rltrain.evaluate(run_dir, "env.kwargs.price=2", episodes=30, baseline="tests.shops:always")
    assert main(words) == 0
    assert "return: the baseline has 8, and the agent differs by" in capsys.readouterr().out
    for word, message in [("agent.lr=1", "only the env"), ("env=Acrobot-v1", "observations of Acrobot-v1 are not")]:
        assert main(["evaluate", run_dir, word]) == 2
        assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("word", "message"),
    [
        ("trainer.objective=is_succes", "Did you mean is_success?"),
        ("trainer.objective=note", "had no number named note"),
        ("trainer.baselines=[always]", "must be random, a run's directory, or MODULE:FUNCTION"),
        ("trainer.baselines=[tests.shops:allways]", "Did you mean always?"),
        ("trainer.baselines=[tests.shops:lost]", r"its function raised IndexError.*shops.py, line"),
        ("trainer.baselines=[tests.shops:illegal]", r"returned 2, but the actions are Discrete\(2\)"),
        ("trainer.trackers=[mlfow]", "Did you mean mlflow?"),
        ("eval_env.kwargs.prize=2", "under eval_env.*prize"),
        ("eval_env.id=CartPole-v1", "observations of CartPole-v1 are not"),
        ("eval_env=CartPole-v1", "write eval_env.id=ID"),
        ("eval_env.wrappers=3", "must be a list"),
        ("+eval_env.frame_stack=2", "Its keys are id, kwargs"),
    ],
)
def test_mistakes_are_refused_before_any_work(word, message):
    with pytest.raises(UsageError, match=message):
        rltrain.train(*shop(), word)
    assert not list(Path().iterdir())


def test_callbacks_read_info_metrics_and_the_config():
    seen = {}

    class Reader(rltrain.Callback):
        def on_step(self, run):
            seen["note"] = run.infos[0]["note"]

        def on_end(self, run):
            seen.update(config=run.config, metrics=run.evaluation_metrics)

    result = rltrain.train(*shop(), callbacks=[Reader()])
    config = {key: value for key, value in config_of(result.run_dir).items() if key != "command"}
    latest = {name: result.curves[f"eval/metrics/{name}"].values[-1] for name in result.summary["metrics"]}
    assert seen == {"note": "text", "config": config, "metrics": latest}


def test_ppos_speed_covers_whole_rollouts():
    found = events(rltrain.train(*shop("ppo"), "trainer.log_every=4").run_dir)
    assert [step for step, _ in found["time/steps_per_second"]] == [28, 56, 84, 112]
    assert all(share > 0 for _, share in found["time/share_updating"])


@pytest.mark.parametrize(("env", "offered"), [("CartPole-v1", True), ("tests.shops:Shop", False)])
def test_video_is_offered_only_if_the_env_renders(env, offered, capsys):
    for _ in range(2):
        rltrain.train(*shop(steps=8), f"env={env}", "run_dir=run")
        assert ("--video" in capsys.readouterr().out) == offered


def test_the_live_display_has_a_curve_the_objective_and_the_losses(monkeypatch, capsys):
    monkeypatch.setenv("TTY_COMPATIBLE", "1")
    monkeypatch.setenv("COLUMNS", "200")
    rltrain.train(*shop(), "trainer.objective=is_success")
    assert re.search(r"[▁-█]{3}.*evaluation is_success \d+%, recent is_success [\d.]+%, loss", capsys.readouterr().out)
    assert (sparkline([0, 7, 3]), sparkline([5, 5]), len(sparkline(range(99)))) == ("▁█▄", "▁▁", 16)
