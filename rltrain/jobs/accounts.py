"""How a run's policy was chosen, as fields of its summary and in words."""

import math

from rltrain import measures
from rltrain.choosing.finals import Finalist, Finals
from rltrain.measures import Measures, Objective
from rltrain.measures.comparing import gap
from rltrain.measures.matches import EXPLOITABILITY
from rltrain.randomness.seeds import Stream
from rltrain.runs.turns import Turns
from rltrain.text.figures import counted, figure
from rltrain.types import State

KEPT_SCORES = 100  # With these, a report can compare runs on the episodes that they share.


def of_choice(
    winner: Finalist, finals: Finals, scored: Measures, played_on: Stream, objective: Objective, turns: Turns
) -> State:
    """`scored` are the winner's episodes that had no part in the choice."""
    leaders = {name: finals.leader(name) for name in turns.taken if finals.has(name)}
    if winner.candidate is not None:
        leaders[winner.candidate] = winner
    chosen = {
        "step": winner.step,
        "candidate": winner.candidate,
        "episodes": len(scored.returns),
        "confidence_interval": scored.interval(objective.name) if len(scored.present(objective.name)) else None,
        "episodes_are": played_on.name.lower().removesuffix("_episodes"),
        "scores": [None if math.isnan(x) else x for x in scored.values(objective.name)[:KEPT_SCORES].tolist()],
        "reason": " ".join(filter(None, [_why_it(winner, finals, leaders), _why_then(winner, finals)])),
    }
    rows = [
        {
            "name": name,
            "steps": turns.taken[name]["steps"],
            "score": _comparable_score(winner, leader, finals, objective),
            "episodes": len(leader.scores.merits),
        }
        for name, leader in leaders.items()
    ]
    return {"chosen": chosen, "candidates": rows}


def with_limits(account: State, is_proven: bool, is_met: bool, finalists: int) -> State:
    why = "scored best among those that proved to meet the limits" if is_proven else "came closest to the limits"
    reason = f"Of {counted(finalists, 'finalist')}, it {why}."
    return account | {"chosen": account["chosen"] | {"reason": reason}, "constraints_met": is_met}


def limit_lines(summary: State) -> list[str]:
    """The last that a run with limits says."""
    lines = []
    for name, own in summary["constraints"].items():
        price = f" Its price: each unit of slack would buy about {figure(own['price'] or 0)} of return."
        lines.append(f"{measures.show_limit(name, own)}.{price if own['met'] and own['price'] is not None else ''}")
    if summary["constraints_met"]:
        return [*lines, "The chosen policy meets its limits, with a margin for chance."]
    if all(own["met"] for own in summary["constraints"].values()):
        return [
            *lines,
            "NO POLICY PROVED TO MEET THE LIMITS. This one seems to, but that may be chance. Train for longer.",
        ]
    return [*lines, "NO POLICY MET THE LIMITS, and this one came closest. Loosen them, or train for longer."]


def _comparable_score(winner: Finalist, leader: Finalist, finals: Finals, objective: Objective) -> float | None:
    """One that dropped out early played only some of the winner's episodes. So it gets the winner's score, less the
    winner's lead on those."""
    lead = gap((winner.fresh if len(leader.fresh.merits) else winner.evaluated).merits, leader.scores.merits)
    merit = winner.merit - lead.mean if math.isfinite(lead.mean) else leader.merit
    return objective.sign * merit if math.isfinite(merit) else None


def panel(summary: State) -> dict[str, str]:
    objective = Objective.of_run(summary)
    chosen = summary["chosen"]

    def score(value: float | None, episodes: int, interval: list[float] | None = None) -> str:
        shown = "none" if value is None else measures.show(objective.name, value, interval)
        return f"{objective.name} {shown} on {counted(episodes, 'episode')}"

    lines = {
        row["name"]: f"{score(row['score'], row['episodes'])}, after {row['steps']:,} steps"
        for row in summary["candidates"]
    }
    whose = f"{chosen['candidate']}, with the" if chosen["candidate"] else "the"
    own = score(objective.score(summary), chosen["episodes"], chosen["confidence_interval"])
    is_exact = bool(summary["game"]) and objective.name == EXPLOITABILITY
    return lines | {
        "chosen": f"{whose} weights from step {chosen['step']:,}",
        "why": chosen["reason"],
        "it scores": own.partition(" on ")[0] + ", exactly" if is_exact else f"{own} that had no part in the choice",
    }


def _why_it(winner: Finalist, finals: Finals, leaders: dict[str, Finalist]) -> str:
    rivals = [leader for leader in leaders.values() if leader is not winner]
    if not rivals:
        return ""
    # The one that went furthest. A rival that played only the few evaluation episodes is unclear, but not close.
    second = min(rivals, key=lambda rival: (-len(rival.fresh.merits), finals.lead(winner, rival).lowest))
    lead = finals.lead(winner, second)
    where = f"on the same {counted(lead.episodes, 'episode')}"
    if winner.scores.is_sound > second.scores.is_sound:
        return f"The env often failed under {second.candidate}."
    if lead.lowest > 0:
        return f"It clearly beat {second.candidate}, by {figure(lead.mean)} {where}."
    if lead.mean > 0:
        return f"It led {second.candidate} by {figure(lead.mean)} {where}, which is within the noise."
    tie = "its policy keeps no state" if second.remembers > winner.remembers else "it trained first"
    return f"It was level with {second.candidate} {where}, and {tie}."


def _why_then(winner: Finalist, finals: Finals) -> str:
    newest = finals.newest(winner.candidate)
    if winner is newest:
        return "These are its newest weights, and no earlier ones proved better."
    lead = finals.lead(winner, newest)
    if not 0 < lead.mean < math.inf:
        return "These weights evaluated better than its newest."
    return f"These weights led its newest by {figure(lead.mean)} on {counted(lead.episodes, 'episode')}."
