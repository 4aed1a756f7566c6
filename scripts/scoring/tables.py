"""The score tables of docs/benchmarks.md, as text."""

from collections import Counter

from benchmarks import page

from scoring.rows import Result, Row, Table, faults, target_of
from scoring.tasks import TABLES, name_of

FOOTNOTE = "‡"


def written(text: str, results: dict[str, Result]) -> str:
    """The page's text, with these results in its tables."""
    for name, table in TABLES.items():
        rows = [(row, results.get(name_of(name, row))) for row in table.rows]
        lines = [*page.head(header(table)), *(line(table, row, result) for row, result in rows)]
        text = page.with_table(text, f"{name} scores", lines + _notes([pair for pair in rows if pair[1]]))
    return text


def header(table: Table) -> list[str]:
    return [table.heading, "agent", *(table.average if column == "average" else column for column in table.columns)]


def line(table: Table, row: Row, result: Result | None) -> str:
    cells = {"target": _target(table, row, result), "published": row.published}
    if row.limit:
        cells["limit"] = "`{}` {} {:g}".format(*row.limit)
    if result:
        cells |= _measured(row, result)
    else:
        cells["each seed"] = "not measured" if table.seeds_of(row) else "never run to its end"
    return page.line([row.task, row.agent, *(cells.get(column, "") for column in table.columns)])


def _measured(row: Row, result: Result) -> dict[str, str]:
    cells = {
        "seconds": f"{result.seconds:.0f}",
        "each seed": ", ".join(map(_figure, result.scores)),
        "average": f"**{_figure(result.score)}**",
    }
    if result.steps is not None:
        cells["steps"] = f"{result.steps:,.0f}"
    if result.random is not None:
        cells["random"] = _figure(result.random)
    if result.rule is not None:
        cells["the rule"] = _figure(result.rule)
    if result.limited:
        sets = zip(*result.limited, strict=True)
        cells["its value"] = "; year 2: ".join(", ".join(f"{value:.4g}" for value in own) for own in sets)
    if row.races:
        first = result.first_reached
        cells["first reached"] = f"{first[0]:,.0f} steps, {first[1]:.0f} s" if first else "never"
    if row.ppo_peer:
        peer = "not run" if result.peer_score is None else _figure(result.peer_score)
        cells["SB3's PPO"] = f"{peer} {FOOTNOTE}" if result.peer_note else peer
    return cells


def _target(table: Table, row: Row, result: Result | None) -> str:
    if (target := target_of(row, result)) is None:
        return ", ".join(faults(table, row, result) if result else [])
    wanted = _figure(target).removesuffix(".0")
    return ", ".join(
        [f"under {wanted}" if row.stays_under else wanted, *(faults(table, row, result) if result else [])]
    )


def _notes(rows: list[tuple[Row, Result]]) -> list[str]:
    """The CPU of most rows, the rows that had another, and the footnotes."""
    if not rows:
        return []
    usual, *others = (cpu for cpu, _ in Counter(result.cpu for _, result in rows).most_common())
    sentences = [f"CPU: {usual}."]
    for cpu in others:
        names = [f"{row.task} ({row.agent})" for row, result in rows if result.cpu == cpu]
        sentences.append(f"For {' and '.join(names)}: {cpu}.")
    lines = ["", f"*{' '.join(sentences)}*"]
    for note in dict.fromkeys(result.peer_note for _, result in rows if result.peer_note):
        lines += ["", f"{FOOTNOTE} {note}"]
    return lines


def _figure(value: float) -> str:
    """With one decimal, or with three significant digits where that would show fewer."""
    return f"{value:.1f}" if abs(value) >= 10 or value == 0 else f"{value:.3g}"
