"""Making sure, before any work, that a run's evaluations can measure what its config asks for."""

import contextlib
import dataclasses
import itertools
import time
from collections.abc import Iterator

from rltrain.config import held_out
from rltrain.config.instantiate import build_group
from rltrain.config.trees import Config
from rltrain.envs import EnvBatch, EnvFactory, EnvFailure, probe, video
from rltrain.envs.baselines import Rule, find_rule
from rltrain.envs.batch import Traits
from rltrain.errors import UsageError, did_you_mean
from rltrain.measures import HELD_OUT, RETURN, Objective
from rltrain.spaces import Spaces
from rltrain.training import Settings
from rltrain.training.evaluation import Evaluator

TRIAL_STEPS = 5  # Of a baseline.
TRIAL_EPISODES = 5  # To look for the objective in.
TRIAL_SECONDS = 5.0


def build_evaluator(config: Config, settings: Settings, factory: EnvFactory, envs: EnvBatch, alone: bool) -> Evaluator:
    """`envs` are training's, which have not started. It is for a policy with no memory and no epsilon."""
    spaces = envs.spaces
    traits = envs.traits
    evaluated = held_out.for_evaluation(config)
    is_held_out = evaluated["env"] != config["env"]
    has_trials = factory.restore != "reset" and (settings.baselines or settings.objective != RETURN)
    with _set_aside(envs) if alone and (is_held_out or has_trials or settings.eval_video) else contextlib.nullcontext():
        if is_held_out:
            try:
                factory = build_group(evaluated, "env")
                findings = probe.probe(factory)
                for fault in findings.faults(several=False):
                    raise UsageError(fault)
                spaces, traits = look_at(factory, spaces)
            except (UsageError, EnvFailure) as error:
                raise UsageError(f"With the settings under eval_env: {error}") from error
            alone = alone or findings.alone is not None
        evaluator = Evaluator(
            factory,
            spaces,
            seed=config["seed"],
            episodes=settings.eval_episodes,
            envs=settings.eval_envs,
            max_steps=settings.eval_max_steps,
            epsilon=0.0,
            frame_rate=video.frame_rate(factory) if settings.eval_video else None,
            alone=alone,
            held_out=is_held_out,
            renders=traits.renders,
        )
        if has_trials:
            for name in settings.baselines:
                try_baseline(evaluator, name, find_rule(name))
            _look_for(Objective(settings.objective), evaluator)
    return evaluator


def look_at(factory: EnvFactory, trained: Spaces) -> tuple[Spaces, Traits]:
    """Those of another env than a policy's own, which may differ from that only in its time limit."""
    with probe.trying(), probe.one_copy(factory) as envs:
        if {envs.spaces.mask_source, trained.mask_source} == {"info", "method"}:  # Data has either kind in its infos.
            trained = dataclasses.replace(trained, mask_source=envs.spaces.mask_source)
        for name in ("leaves", "actions", "mask_source", "frames"):
            if getattr(envs.spaces, name) != getattr(trained, name):
                kind = {"actions": "actions or their bounds", "mask_source": "action masks"}.get(name, "observations")
                raise UsageError(
                    f"The {kind} of {factory.id} are not those that the policy trains on. Keep the settings and "
                    "wrappers that shape the spaces as they are in training."
                )
        return envs.spaces, envs.traits


def try_baseline(evaluator: Evaluator, name: str, rule: Rule | None) -> None:
    steps = itertools.count()
    try:
        with probe.trying():
            dataclasses.replace(evaluator, envs=1).baseline(rule, abandon=lambda: next(steps) >= TRIAL_STEPS)
    except (UsageError, EnvFailure) as error:
        cause = error.__cause__ if isinstance(error, UsageError) and error.__cause__ else error
        raise UsageError(f"With the baseline {name}, {cause}.") from error


def _look_for(objective: Objective, evaluator: Evaluator) -> None:
    """An env that is too slow to tell gets the benefit of the doubt."""
    name = objective.name
    if name in (RETURN, HELD_OUT) or name in evaluator.factory.metrics:
        return
    deadline = time.monotonic() + TRIAL_SECONDS
    played = None
    with probe.trying(), contextlib.suppress(EnvFailure):
        trial = dataclasses.replace(evaluator, episodes=TRIAL_EPISODES, envs=1, warned=True)
        played = trial(None, abandon=lambda: time.monotonic() > deadline)
    if played is not None and name not in (names := [RETURN, *played.measures.names()]):
        raise UsageError(
            f"trainer.objective={objective.text}, but the last info of {TRIAL_EPISODES} random episodes had no number "
            f"named {name}.{did_you_mean(name, names)} The choices are {', '.join(names[:20])}. If the env gives it "
            f"only in some steps or episodes, add env.metrics.{name}=mean."
        )


@contextlib.contextmanager
def _set_aside(envs: EnvBatch) -> Iterator[None]:
    envs.close()
    yield
    envs.open()
