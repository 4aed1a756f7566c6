"""`rltrain evaluate`: a policy's scores on episodes that neither training nor its evaluations have seen."""

import contextlib
import re
import statistics
import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any

import torch
from annotated_types import Le

from rltrain.config import trees
from rltrain.config.compose import Composer
from rltrain.config.overrides import Overrides
from rltrain.config.values import validate
from rltrain.envs import EnvFailure, video
from rltrain.envs.making.baselines import Rule
from rltrain.envs.survey import Ask, survey
from rltrain.errors import TrainingError, UsageError
from rltrain.jobs import findings
from rltrain.jobs.evaluators import require_same_spaces, try_baseline
from rltrain.jobs.running import one_at_a_time
from rltrain.marks.ranges import MOST_EPISODES, Count, PositiveInt
from rltrain.measures import RETURN, Measures, Names, Objective, limits
from rltrain.policies.loading import Trained
from rltrain.randomness import seeds
from rltrain.system.paths import check_output
from rltrain.training.evaluation import Evaluator, Played


@dataclass(frozen=True, kw_only=True)
class Request:
    words: Sequence[str]  # Settings of the env.
    episodes: int
    seed: int
    sample: bool
    baselines: dict[str, Rule | None]
    video: Path | None
    video_episodes: int


def evaluate_policy(trained: Trained, request: Request) -> dict[str, Any]:
    episodes = validate("episodes", request.episodes, [Annotated[PositiveInt, Le(MOST_EPISODES)]])
    seed = validate("seed", request.seed, [Count])
    given = env_settings(request.words)
    if request.video is not None:
        check_output(request.video, (".mp4", ".gif"))
    actor = trained.actor(seed=seed)
    factory, is_changed = trained.evaluation_factory(given)
    trainer = trained.config["trainer"]
    held = limits.limits_of(validate("trainer.constraints", trainer["constraints"], [dict]), factory.metrics)
    names = Names([Objective(str(trainer["objective"])).name, *factory.metrics, *limits.names_of(held)])

    def measures_of(played: Played | None) -> Measures:
        assert played is not None
        return Measures(played.returns, list(map(names.admit, played.measures.metrics)))

    with one_at_a_time(), on_one_thread():
        try:
            found = survey(factory, Ask())
            for fault in findings.faults(found, several=False):
                print(f"Warning: {fault}", file=sys.stderr)
            if is_changed:
                require_same_spaces(factory.id, found.spaces, trained.spaces)
            evaluator = Evaluator(
                factory,
                found.spaces.with_origins_of(trained.spaces) if is_changed else trained.spaces,
                seed=seed,
                episodes=episodes,
                envs=trainer["eval_envs"],
                max_steps=trainer["eval_max_steps"],
                epsilon=0.0,
                memory_size=actor.policy.memory_size,
                stream=seeds.Stream.FRESH_EPISODES,
                alone=found.company.alone,
                in_turn=found.carries_over,
                translators=found.traits.translators,
            )
            for name, rule in request.baselines.items() if factory.restore != "reset" else ():
                try_baseline(evaluator, name, rule)
            if request.video is not None:
                twin = trained.chooser(trained.actor(seed=seed), request.sample)  # It draws the same numbers.
                with video.writer(request.video, video.frame_rate(factory)) as add_frame:
                    evaluator.film(twin, add_frame, request.video_episodes)
            own = measures_of(evaluator(trained.chooser(actor, request.sample)))
            baselines = {name: measures_of(evaluator.baseline(rule)) for name, rule in request.baselines.items()}
        except EnvFailure as error:
            raise TrainingError(f"The evaluation stopped: {error}.") from error
    return own.summary() | {
        **limits.standing(held, own, trained.prices),
        "return_std": statistics.pstdev(own.returns),
        "confidence_interval": own.interval(RETURN),
        "returns": own.returns,
        "metric_intervals": {name: own.interval(name) for name in own.names()},
        "baselines": {name: limits.against(held, own, baseline) for name, baseline in baselines.items()},
        "env_id": factory.id,
        "step": trained.step,
    }


def env_settings(words: Sequence[str], composer: Composer | None = None) -> Overrides:
    given = (composer or Composer()).parse([re.sub(r"^eval_env\.", "env.", word) for word in words])
    keys = [*given.choices, *given.paths, *(override.key_or_group for override in given.values)]
    for key in keys:
        if not trees.within(key, "env"):
            raise UsageError(f"This command can change only the env, as with env.kwargs.NAME=VALUE, and not {key}.")
    return given


@contextlib.contextmanager
def on_one_thread() -> Iterator[None]:
    before = torch.get_num_threads()
    torch.set_num_threads(1)
    try:
        yield
    finally:
        torch.set_num_threads(before)
