"""The table at the end of a sweep."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltrain.jobs.job import Job
from rltrain.measures import FAILED, RETURN, Measures, Objective, foremost, often_fails
from rltrain.measures.limits import shortfall
from rltrain.reports.tables import print_table, write_csv
from rltrain.runs.directory import RunDirectory
from rltrain.types import State

COLUMNS = ("env", "rank", "setting", "seeds", "finished", "return_mean", "return_std", "return_min", "train_seconds")
MOST_PRINTED_METRICS = 4


def final_scores(jobs: Sequence[Job], sign: int) -> list[float]:
    """By their objective, of those that finished with an evaluation that had it, and whose env seldom failed.

    Self-play picks an objective itself. If that has the other `sign`, its scores are negated.
    """
    sound = [summary for summary in _evaluated(_summaries(jobs)) if not often_fails(summary["metrics"])]
    scores = [(Objective.of_run(summary), Objective.of_run(summary).score(summary)) for summary in sound]
    return [sign * objective.sign * score for objective, score in scores if score is not None]


def worst_shortfall(jobs: Sequence[Job]) -> float:
    """0 if each meets its limits."""
    return max(map(shortfall, _evaluated(_summaries(jobs))), default=0.0)


def report(jobs: Sequence[Job], directory: Path) -> None:
    """Settings are ranked by their mean final score, apart for each env and objective. A failed seed puts one last, and
    before those come the ones with a seed that does not meet its limits."""
    by_setting: dict[tuple[str, ...], list[Job]] = {}
    for job in jobs:
        by_setting.setdefault(job.setting, []).append(job)
    ranked = [(_row(setting, own), worst_shortfall(own)) for setting, own in by_setting.items()]
    rows = [row for row, _ in sorted(ranked, key=lambda pair: _order(*pair))]
    for i, row in enumerate(rows):
        if row["score"] is not None:
            row["rank"] = 1 + sum(_order(earlier)[:2] == _order(row)[:2] for earlier in rows[:i])
    write_csv(directory / "results.csv", rows)
    metrics = list(dict.fromkeys(name for row in rows for name in row if name.startswith("metrics.")))
    hidden = metrics[MOST_PRINTED_METRICS:]
    if all(row["objective"] == RETURN for row in rows):
        hidden += ["objective", "score"]
    print_table([{name: value for name, value in row.items() if name not in hidden} for row in rows], key="rank")


def _row(setting: tuple[str, ...], jobs: list[Job]) -> dict[str, Any]:
    summaries = _summaries(jobs)
    evaluated = _evaluated(summaries)
    objective = Objective.of_run(summaries[0]) if summaries else Objective()
    row: dict[str, Any] = dict.fromkeys(COLUMNS) | {"setting": " ".join(setting) or "(all)", "seeds": len(jobs)}
    row["env"] = summaries[0]["env_id"] if summaries else ""
    row["finished"] = sum(summary["status"] == "finished" for summary in summaries)
    if returns := [summary["return_mean"] for summary in evaluated if summary["return_mean"] is not None]:
        row |= {"return_mean": statistics.fmean(returns), "return_min": min(returns)}
        row["return_std"] = statistics.stdev(returns) if len(returns) > 1 else None
    if evaluated:
        row["train_seconds"] = statistics.fmean(summary["train_seconds"] for summary in summaries)
    metrics = Measures(returns, [summary["metrics"] for summary in evaluated]).means()
    row |= {"objective": objective.text, "score": objective.score(row | {"metrics": metrics})}
    if any(summary["constraints"] for summary in evaluated):
        row["limits_met"] = sum(bool(summary["constraints_met"]) for summary in evaluated)
    return row | {f"metrics.{name}": metrics[name] for name in foremost(metrics, objective)}


def _order(row: dict[str, Any], off_limits: float = 0.0) -> tuple[Any, ...]:
    scores = -Objective(row["objective"]).merit(row["score"]), -(row["return_mean"] or 0)
    is_unsound = row["finished"] < row["seeds"] or often_fails({FAILED: row.get(f"metrics.{FAILED}", 0.0)})
    return row["env"], row["objective"], row["score"] is None, is_unsound, off_limits, *scores


def _summaries(jobs: Sequence[Job]) -> list[State]:
    return [summary for job in jobs if (summary := RunDirectory(job.run_dir).read_summary())]


def _evaluated(summaries: list[State]) -> list[State]:
    return [s for s in summaries if s["status"] == "finished" and (s["return_mean"] is not None or s["metrics"])]
