"""Finding what a baseline's name stands for, and making sure that it can play."""

import dataclasses
import itertools
import logging
import re
from collections.abc import Callable
from pathlib import Path

from rltrain.config.overrides import Overrides
from rltrain.envs import EnvFactory, EnvFailure
from rltrain.envs.making.baselines import Rule, find_rule
from rltrain.envs.trials.copies import spaces_of, trying
from rltrain.envs.trials.touching import touching
from rltrain.errors import UsageError
from rltrain.jobs.trained import Trained
from rltrain.measures import RANDOM
from rltrain.runs.console import ONCE
from rltrain.spaces import Spaces
from rltrain.system.paths import absolute
from rltrain.training.evaluation import Baseline, Evaluator, Rival

logger = logging.getLogger(__name__)

TRIAL_STEPS = 5


def ready_baseline(evaluator: Evaluator, name: str, given: str | Rule, load: Callable[[Path], Trained]) -> Baseline:
    """`given` is a function, or text for random play, a function or a run."""
    if isinstance(given, str) and given != RANDOM and absolute(given).is_dir():
        try:
            return _rival(evaluator, load(absolute(given)))
        except (UsageError, EnvFailure) as error:
            raise UsageError(f"With the baseline {name}: {error}") from error
    rule = find_rule(given) if isinstance(given, str) else given
    if not evaluator.is_hardware:
        try_baseline(evaluator, name, rule)
    return rule


def require_same_spaces(env_id: str, spaces: Spaces, trained: Spaces) -> None:
    """Another env than a policy's own may differ from that only in its time limit and the sizes of its sets."""
    if {spaces.mask_source, trained.mask_source} == {"info", "method"}:  # Data has either kind in its infos.
        trained = dataclasses.replace(trained, mask_source=spaces.mask_source)
    trained = trained.with_rooms(spaces.rooms)
    for name in ("leaves", "actions", "mask_source", "frames"):
        if getattr(spaces, name) != getattr(trained, name):
            kind = {"actions": "actions or their bounds", "mask_source": "action masks"}.get(name, "observations")
            raise UsageError(
                f"The {kind} of {env_id} are not those that the policy trains on. Keep the settings and "
                "wrappers that shape the spaces as they are in training."
            )


def try_baseline(evaluator: Evaluator, name: str, rule: Rule | None) -> None:
    steps = itertools.count()
    try:
        with trying():
            dataclasses.replace(evaluator, envs=1).baseline(rule, abandon=lambda: next(steps) >= TRIAL_STEPS)
    except (UsageError, EnvFailure) as error:
        cause = error.__cause__ if isinstance(error, UsageError) and error.__cause__ else error
        raise UsageError(f"With the baseline {name}, {cause}.") from error
    if rule is not None and (depth := evaluator.depth_of(rule)):
        wrapper = evaluator.translators[depth - 1]
        logger.warning("The baseline %s suits the env without %s, so it plays beneath that.", name, wrapper, extra=ONCE)


def _rival(evaluator: Evaluator, trained: Trained) -> Rival:
    policy, spaces = trained.policy(), trained.spaces.plain
    settings = {
        key: trained.config["env"][key]
        for key in ("frame_stack", "action_mask", "action_bounds", "sets", "action_picks")
    }
    settings |= {"history": 0, "clock": None} | trained.snapshot.overlooked
    factory = evaluator.factory.changed(**settings)
    if not evaluator.is_hardware:
        require_same_spaces(factory.id, found := spaces_of(factory), spaces)
        spaces = found.with_rooms(evaluator.spaces.rooms).with_origins_of(spaces)
        has_wrappers = trained.config["env"]["wrappers"] or trained.config["eval_env"]["wrappers"]
        wrappers = trained.evaluation_factory(Overrides())[0].wrappers if has_wrappers else []
        if _shaping(factory) != _shaping(factory.changed(wrappers=wrappers)):
            raise UsageError(
                "Its wrappers of observations or actions are not this env's, so it would not play as it was trained "
                "to. Write a function that calls rltrain.load_policy, and give that as the baseline."
            )
    return Rival(policy.greedy, policy.memory_size, spaces, settings)


def _shaping(factory: EnvFactory) -> list[str]:
    return [re.sub(r" at 0x\w+", "", repr(factory.wrappers[index])) for index in touching(factory)]
