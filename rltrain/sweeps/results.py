"""The table at the end of a sweep."""

import statistics
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from rltrain.jobs.job import Job
from rltrain.reports.tables import print_table, write_csv
from rltrain.runs import RunDirectory

COLUMNS = ("env", "rank", "setting", "seeds", "finished", "return_mean", "return_std", "return_min", "train_seconds")


def final_returns(jobs: Sequence[Job]) -> list[float]:
    """Of those that finished with an evaluation."""
    summaries = [RunDirectory(job.run_dir).read_summary() for job in jobs]
    return [s["return_mean"] for s in summaries if s.get("status") == "finished" and s["return_mean"] is not None]


def report(jobs: Sequence[Job], directory: Path) -> None:
    """Settings are ranked by their mean final return, apart for each env. Any with a failed seed come last."""
    rows: list[dict[str, Any]] = []
    for setting in dict.fromkeys(job.setting for job in jobs):
        own = [job for job in jobs if job.setting == setting]
        summaries = [summary for job in own if (summary := RunDirectory(job.run_dir).read_summary())]
        row: dict[str, Any] = dict.fromkeys(COLUMNS) | {"setting": " ".join(setting) or "(all)", "seeds": len(own)}
        row["env"] = summaries[0]["env_id"] if summaries else ""
        row["finished"] = sum(summary["status"] == "finished" for summary in summaries)
        if returns := final_returns(own):
            row |= {"return_mean": statistics.fmean(returns), "return_min": min(returns)}
            row["return_std"] = statistics.stdev(returns) if len(returns) > 1 else None
            row["train_seconds"] = statistics.fmean(summary["train_seconds"] for summary in summaries)
        rows.append(row)
    rows.sort(key=lambda r: (r["env"], r["return_mean"] is None, r["finished"] < r["seeds"], -(r["return_mean"] or 0)))
    for i, row in enumerate(rows):
        if row["return_mean"] is not None:
            row["rank"] = 1 + sum(earlier["env"] == row["env"] for earlier in rows[:i])
    write_csv(directory / "results.csv", rows)
    print_table(rows)
