"""Checking what `explain` is asked for, and writing its page."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Annotated

from annotated_types import Le

from rltrain.config.values import validate
from rltrain.envs.making.baselines import Rule
from rltrain.explanations.explaining import USUAL_EPISODES, explain_policy
from rltrain.explanations.page import write_page
from rltrain.jobs.trained import Trained
from rltrain.marks.ranges import PositiveInt
from rltrain.policies.stage import Episodes, Setup
from rltrain.system.paths import check_output
from rltrain.types import State

MOST_LEAVES = 64


def write_explanation(
    trained: Trained,
    output: Path | None,
    *,
    words: Sequence[str],
    episodes: Episodes | None,
    seed: int,
    baselines: Mapping[str, str | Rule],
    leaves: int,
) -> State:
    trained.require_one_agent("rltrain explain")
    leaves = validate("leaves", leaves, [Annotated[PositiveInt, Le(MOST_LEAVES)]])
    if output is not None:
        check_output(output, (".html", ".htm"))
    count = USUAL_EPISODES[0] if episodes is None else episodes
    setup = Setup(words=words, episodes=count, seed=seed, baselines=baselines)
    explanation = explain_policy(trained, setup, episodes is not None, leaves)
    if output is not None:
        write_page(output, explanation)
    return explanation.facts
