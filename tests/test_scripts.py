"""The scripts that score agents and compare commits."""

import json
from dataclasses import replace
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from safetensors.numpy import save_file

import rltrain

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(Path(__file__).parents[1] / "scripts")
    import scores
    from benchmarks import page
    from comparison import cases, outcomes
    from scoring import peers, results, tables, tasks
    from scoring.rows import Result, Row, Table, faults

ROW = Row("task", "agent", "agent=dqn", target=100)
TABLE = Table("env", (1, 2, 3), ("each seed", "average", "target"), [ROW])
RESULT = Result(
    command="agent=dqn", cpu="a CPU", seeds=[1, 2, 3], scores=[70, 100, 120], score=100, seconds=1, steps=50
)


def test_the_score_tables_are_what_the_results_give():
    """If not, run scripts/scores.py --write."""
    assert tables.written(page.PAGE.read_text(), results.load()) == page.PAGE.read_text()


def test_every_stored_result_belongs_to_a_row_as_it_is_now():
    names = [name for name, _, _ in tasks.all_rows()]
    assert len(set(names)) == len(names)
    assert list(json.loads(results.PATH.read_text())) == list(results.load())


def test_the_page_has_a_place_for_each_benchmark_that_writes_a_table():
    for name in ("speed", "profile", "data", "vector", "learning", "stored", "envs", "threads", "memory"):
        assert "| new |" in page.with_table(page.PAGE.read_text(), name, ["| new |"])


def test_a_table_replaces_only_what_is_between_its_markers():
    text = "a\n<!-- table: x -->\nold\n<!-- end -->\nb\n<!-- table: y -->\n<!-- end -->\n"
    assert page.with_table(text, "x", ["new"]) == text.replace("old", "\nnew\n")
    with pytest.raises(SystemExit, match="table: z"):
        page.with_table(text, "z", [])


@pytest.mark.parametrize(
    ("row", "strict", "result", "expected"),
    [
        ({}, False, {}, []),
        ({}, False, {"score": 99.9}, ["missed"]),
        ({"stays_under": True}, False, {}, ["missed"]),
        ({"stays_under": True}, False, {"score": 99.9}, []),
        ({"every_seed": 71, "within_steps": 49}, False, {}, ["a seed is too low", "too many steps"]),
        ({"target": lambda folder: 0}, False, {"target": 101}, ["missed"]),
        ({}, True, {"random": -50}, []),  # A fifth of the way down is 70.
        ({}, True, {"random": -45, "diagnoses": ["one_action"]}, ["a seed is too low", "one_action"]),
    ],
)
def test_how_a_result_falls_short(row, strict, result, expected):
    assert faults(replace(TABLE, strict=strict), replace(ROW, **row), replace(RESULT, **result)) == expected


def test_only_rows_that_are_named_or_have_no_valid_result_are_run(tmp_path, monkeypatch):
    runnable = [(name, table, row) for name, table, row in tasks.all_rows() if table.seeds_of(row)]
    known = {name: replace(RESULT, command=row.command, seeds=table.seeds_of(row)) for name, table, row in runnable}
    absent, other_command, other_seeds = list(known)[:3]
    del known[absent]
    known[other_command] = replace(known[other_command], command="agent=dqn")
    known[other_seeds] = replace(known[other_seeds], seeds=[0])
    monkeypatch.setattr(results, "PATH", tmp_path / "results.json")
    results.save(known)
    assert [name for name, _, _ in scores.choose([])] == [absent, other_command, other_seeds]
    assert [name for name, _, _ in scores.choose(["Taxi"])] == ["auto: Taxi-v4: auto", "presets: Taxi-v4: dqn"]


def test_a_row_is_trained_scored_and_written(tmp_path, monkeypatch):
    words = "agent=dqn env=tests.tasks:Paid-v0 env.kwargs.pay=0.5 env.max_episode_steps=4 trainer.total_steps=20"
    row = Row("paid", "dqn", words, target=3, reward_factor=0.5, episodes=2)
    monkeypatch.setattr(tasks, "TABLES", {"tiny": replace(TABLE, seeds=(1,), rows=[row], strict=True)})
    monkeypatch.setattr(tables, "TABLES", tasks.TABLES)
    monkeypatch.setattr(results, "PATH", tmp_path / "results.json")
    monkeypatch.setattr(page, "PAGE", tmp_path / "page.md")
    monkeypatch.setenv("PYTHONPATH", str(scores.ROOT))  # So that the script's additions are undone.
    monkeypatch.setattr("sys.argv", ["scores.py"])
    results.PATH.write_text("{}")
    page.PAGE.write_text("<!-- table: tiny scores -->\n<!-- end -->")
    assert scores.main() == 0
    assert "| paid | dqn | 4 | **4** | 3 |" in page.PAGE.read_text()
    result = results.load()["tiny: paid: dqn"]
    assert (result.steps, result.random, result.cpu) == (20, 4, page.cpu())
    assert scores.choose([]) == []


class PaysItsSeed(gym.Env):
    observation_space, action_space = gym.spaces.Discrete(1), gym.spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        self.pay = seed % 1000
        return 0, {}

    def step(self, action):
        return 0, self.pay, True, False, {}


def test_a_peer_is_scored_on_the_episodes_of_rltrain_evaluate():
    run_dir = rltrain.train("agent=dqn", "trainer.total_steps=5", "trainer.eval_episodes=0", env=PaysItsSeed).run_dir
    returns = rltrain.evaluate(run_dir, episodes=5, env=PaysItsSeed)["returns"]
    assert returns == [seed % 1000 for seed in peers.episode_seeds(5)]


def ending(folder, episode=1.0, **files):
    """The outcome of a run whose last snapshot has these tensors."""
    (snapshot := Path(folder, "snapshots/step-1")).mkdir(parents=True)
    for name, tensors in files.items():
        save_file({key: np.float32(value) for key, value in tensors.items()}, snapshot / f"{name}.safetensors")
    Path(folder, "summary.json").write_text('{"updates": 1}')
    Path(folder, "episodes.csv").write_text(f"step,return\n1,{episode}\n")
    return outcomes.outcome(Path(folder))


@pytest.mark.parametrize(
    ("here", "expected"),
    [
        ({"agent": {"x": [2], "y": [1], "z": [1], "empty": []}}, []),
        ({"agent": {"a": [1], "b": [1]}, "state": {"moved": [2], "other": [9]}}, []),
        ({"agent": {"a": [1], "b": [1]}, "best": {"c": [2]}}, ["only there: c"]),
        ({"agent": {"a": [1], "c": [2]}}, ["only there: b"]),
        ({"agent": {"a": [1], "b": [1], "c": [[2]]}}, ["only there: c", "only here: c"]),
        ({"agent": {"a": [1], "b": [1], "c": [2.000001]}}, ["only there: c", "only here: c"]),
        ({"agent": {"a": [1], "b": [1], "c": [2]}, "episode": 2.0}, ["the episodes differ"]),
    ],
)
def test_tensors_may_move_between_commits_but_not_change(here, expected):
    there = ending("there", agent={"a": [1], "b": [1], "c": [2]})
    assert outcomes.differences(there, ending("here", **here)) == expected


def test_a_failure_is_a_difference():
    assert outcomes.differences({"unfit": True}, {"unfit": True}) == []
    assert outcomes.differences(ending("there", agent={}), {"unfit": True})
    assert outcomes.differences({"error": "no"}, {"error": "no"})


def test_every_command_names_its_agent_once():
    commands = [row.command.split() for _, _, row in tasks.all_rows() if not row.her_peer]
    for words in [*commands, *cases.cases(["auto", "bc", "ppo", "dqn"]).values()]:
        assert sum(word.startswith("agent=") for word in words) == 1
