import csv
import json
from pathlib import Path

import numpy as np
import pytest

import rltrain
from rltrain.choosing.finals import Finalist, Finals, Scores
from rltrain.choosing.screening import Screening
from rltrain.cli import main
from rltrain.errors import UsageError
from rltrain.measures import Measures
from rltrain.measures.limits import Limit, limits_of
from rltrain.training.limits.costs import of_logged
from rltrain.training.limits.spreading import sparse_fit
from tests.helpers import check_exact, events, jobs_in_this_process, make_trainer, tensors, tiny, values

SUM = "env.metrics.used=sum"
THREE = "trainer.constraints.used.max=3"
ON_POLICY = "agent=ppo", "env.num_envs=16", "buffer.rollout_steps=20", "agent.batch_size=160", "agent.epochs=4"


def offers(agent="dqn", env="Offers", steps=120):
    return tiny(agent, f"tests.limited:{env}", steps)


@pytest.mark.parametrize(
    ("words", "most", "best", "price"),
    [
        (["env=tests.limited:Offers", SUM, "trainer.total_steps=24000"], 3, 2.55, 0.7),
        (["env=tests.limited:Throttle", "env.metrics.used=mean", "trainer.total_steps=12000"], 0.6, 5.1, 7),
        (
            ["env=tests.limited:Offers", "env.kwargs.told=at_the_end", *ON_POLICY, "trainer.total_steps=64000"],
            3,
            2.55,
            0.7,
        ),
    ],
)
def test_it_finds_the_best_policy_within_a_limit_and_its_price(words, most, best, price):
    result = rltrain.train(*words, f"trainer.constraints.used.max={most}")
    fresh = rltrain.evaluate(result.run_dir, episodes=1000)
    assert (result.summary["constraints_met"], fresh["constraints_met"]) == (True, True)
    assert fresh["return_mean"] > 0.85 * best
    assert result.summary["constraints"]["used"]["price"] == pytest.approx(price, rel=0.2)


def test_a_limit_that_cannot_be_met_is_told_last_with_the_closest(capsys):
    result = rltrain.train(
        "env=tests.limited:Offers", SUM, "trainer.constraints.used.min=11", "trainer.total_steps=4000"
    )
    *_, value, verdict = capsys.readouterr().out.splitlines()
    assert value == "used 10 (10 to 10) BREAKS its limit of at least 11."
    assert verdict.startswith("NO POLICY MET THE LIMITS")
    assert (result.summary["constraints_met"], result.summary["constraints"]["used"]["met"]) == (False, False)


@pytest.mark.parametrize(
    ("agent", "env", "words"),
    [
        ("rainbow", "Offers", [SUM, "env.metrics.spare=mean", "trainer.constraints.spare={min:0.8,max:0.9}"]),
        ("drqn", "Offers", ["env.kwargs.told='so far'"]),
        ("td3", "Throttle", ["env.kwargs.told=at_the_end", "trainer.total_steps=300"]),
        ("ppo_lstm", "Throttle", [SUM, "env.num_envs=1"]),
    ],
)
def test_it_resumes_exactly(agent, env, words, monkeypatch):
    check_exact(monkeypatch, [*offers(agent, env), THREE, "agent.lr=1e-6", *words], stops=[36, 94])
    assert any(
        value for _, value in values("cut", "updates.csv")["price/" + ("spare" if agent == "rainbow" else "used")]
    )


def test_other_units_change_no_action():
    words = *offers("sac", "Throttle", 400), "env.kwargs.told=at_the_end"
    plain = rltrain.train(*words, THREE)
    scaled = rltrain.train(*words, "env.kwargs={pay:1024,unit:0.125}", "trainer.constraints.used.max=0.375")
    first, second = tensors(plain.run_dir), tensors(scaled.run_dir)
    assert all(first[name].equal(second[name]) for name in first if name.startswith("policy."))
    prices = [run.summary["constraints"]["used"]["price"] for run in (plain, scaled)]
    assert prices[1] == 8192 * prices[0] > 0


@pytest.mark.parametrize("with_data", [False, True])
def test_replayed_steps_are_charged_the_present_price(with_data):
    main(["record", "env=tests.limited:Offers", "--policy", "random", "--episodes", "3", "--output", "set"])
    with make_trainer(*offers(), SUM, THREE, *["data.path=set"] * with_data) as trainer:
        for _ in range(30):
            trainer.learner.store(trainer.collector.collect(trainer.clock))
        for price in (0.25, 2.0):
            trainer.learner.buffer.reprice(np.array([price]))
            batch = trainer.learner.buffer.sample(trainer.clock)
            assert batch.action.any()
            assert batch.reward == pytest.approx((batch.action * (batch.obs.leaves[0] - price)).ravel(), abs=1e-6)


@pytest.mark.parametrize(
    "words",
    [
        ["env=tests.limited:offers", "env.vector=true", "env.max_episode_steps=null", "env.num_envs=3"],
        ["trainer.actors=1", "env.num_envs=2"],
    ],
)
def test_vector_envs_and_actors_find_a_price(words):
    summary = rltrain.train(*offers(steps=300), SUM, "trainer.constraints.used.max=-1", *words).summary
    assert summary["constraints"]["used"]["price"] > 0


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["trainer.constraints.usd.max=1", "env.metrics.usd=sum"], "no info .* Did you mean used"),
        ([SUM, "trainer.constraints.used={min:2,max:1}"], "min of 2, above its max of 1"),
        (["trainer.constraints.used=3"], r"as in trainer\.constraints\.used\.max=3"),
        (["trainer.constraints.used.max=1%"], "must be a finite number"),
        ([THREE], r"Say what to limit: env\.metrics\.used=sum"),
        ([SUM, THREE, "trainer.eval_episodes=0"], "eval_episodes above 0"),
    ],
)
def test_a_mistake_is_refused_at_the_start(words, message):
    with pytest.raises(UsageError, match=message):
        rltrain.train(*offers(), *words, "run_dir=run")
    assert not Path("run").exists()


def test_data_must_have_the_metric():
    main(["record", "env=tests.limited:Offers", "env.kwargs.told=at_the_end", "--policy", "random", "-o", "set"])
    with pytest.raises(UsageError, match=r"names spare, but .* has no such number"):
        rltrain.train(*offers(), "env.metrics.spare=sum", "trainer.constraints.spare.min=1", "data.path=set")


def test_the_costs_of_a_logged_episode():
    limits = limits_of({"a": {"max": 1}, "b": {"min": 2}, "c": {"d": {"max": 4}}}, {"a": "mean"})
    infos = {"a": [np.nan, 0, 3], "b": [5, 6, 9], "c": {"d": [np.nan, np.nan, 7]}}
    assert np.nan_to_num(of_logged(limits, infos, 2)).tolist() == [[-1, 0, 0], [2, -3, 3]]


def test_only_real_causes_get_a_weight():
    columns = np.random.default_rng(0).normal(size=(200, 30))
    weights = sparse_fit(columns, 3 + 2 * columns[:, 4] - columns[:, 9])
    assert {index: round(weights[index], 6) for index in np.flatnonzero(weights)} == {4: 2, 9: -1}
    assert sparse_fit(columns[:, 1:], columns[:, 0]) is None


@pytest.mark.parametrize(
    ("rates", "winner", "is_proven"), [((0.3, 0.101, 0.04, 0), 2, True), ((0.5, 0.2, 0.9), 1, False)]
)
def test_a_lucky_evaluation_proves_nothing(rates, winner, is_proven):
    """None of them crashed in its evaluation, and the riskier earn more."""

    def scores(rate, count):
        return Scores(np.full(count, rate), np.full(count, rate), np.zeros(count))

    def play(finalist, count):
        rate = rates[finalist.step]
        finalist.fresh = scores(rate, count)
        return Measures([rate] * count, [{"crash": float(x < rate)} for x in np.random.default_rng(0).random(count)])

    finalists = [Finalist(None, step, False, scores(rate, 10), 1.0) for step, rate in enumerate(rates)]
    evaluated = dict.fromkeys(finalists, Measures([0.0] * 10, [{"crash": 0.0}] * 10))
    screening = Screening([Limit("crash", "max", 0.1)], evaluated, Finals(finalists, 0, 1))
    assert (screening.hold(play, 4000).step, bool(screening.proven)) == (winner, is_proven)


def test_a_target_return_counts_only_within_the_limits():
    words = *offers(), SUM, "trainer.stop_at_return=-1"
    steps = [rltrain.train(*words, f"trainer.constraints.used.max={most}").summary["steps"] for most in (10, -1)]
    assert steps == [48, 120]


def test_limits_are_shown_and_rank_first_in_sweeps_and_reports(monkeypatch, capsys):
    jobs_in_this_process(monkeypatch)
    words = *offers(), SUM, "trainer.baselines=[tests.limited:take_all]", "hydra.sweep.dir=sweep"
    assert main(["-m", *words, "trainer.constraints.used.max=-1,99"]) == 0
    rows = list(csv.DictReader(Path("sweep/results.csv").read_text().splitlines()))
    assert [(row["setting"][-2:], row["limits_met"]) for row in rows] == [("99", "1"), ("-1", "0")]
    assert main(["report", "sweep", "--plots", "plots", "--csv", "table.csv"]) == 0
    assert "misses its limits" in Path("table.csv").read_text().splitlines()[2]
    assert len(list(Path("plots").glob("*-limits.png"))) == 1
    run = next(path.parent for path in Path("sweep").rglob("summary.json") if "-1" in str(path))
    assert {f"constraints/used/{key}" for key in ("value", "low", "max", "price")} <= events(run).keys()
    assert json.loads((run / "summary.json").read_text())["baselines"]["tests.limited:take_all"]["constraints"]
    capsys.readouterr()
    assert main(["evaluate", str(run), "--baseline", "tests.limited:take_all", "--episodes", "3"]) == 0
    output = capsys.readouterr().out
    assert "its price was" in output
    assert "The baseline's used 10 (10 to 10) BREAKS its limit of at most -1" in output


def test_tuning_prefers_a_trial_that_meets_its_limits(monkeypatch):
    jobs_in_this_process(monkeypatch)
    words = *offers("sac", "Throttle"), SUM, THREE, "hydra/sweeper=optuna", "hydra.sweep.dir=study"
    sweeper = (f"hydra.sweeper.{word}" for word in ("n_trials=4", "seeds=1", "confirm_seeds=1", "prune_after=0"))
    assert main(["-m", *words, *sweeper, "env.kwargs.unit=choice(0.01,100)"]) == 0
    rows = list(csv.DictReader(Path("study/results.csv").read_text().splitlines()))
    assert (rows[0]["limits_met"], rows[-1]["limits_met"]) == ("True", "False")
