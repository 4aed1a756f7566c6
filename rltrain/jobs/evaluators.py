"""Making sure, before any work, that a run's evaluations can measure what its config asks for."""

import dataclasses
import itertools
import logging

from rltrain.agents import Agent
from rltrain.config import held_out
from rltrain.config.instantiate import build_group
from rltrain.config.surveys import Surveys
from rltrain.config.trees import Config
from rltrain.envs import EnvFactory, EnvFailure, video
from rltrain.envs.making.baselines import Rule, find_rule
from rltrain.envs.survey import Ask, Survey
from rltrain.envs.trials.copies import trying
from rltrain.errors import UsageError
from rltrain.jobs import findings
from rltrain.measures import RETURN, Objective, limits
from rltrain.runs.console import ONCE
from rltrain.spaces import Spaces
from rltrain.training import Settings
from rltrain.training.evaluation import Evaluator

logger = logging.getLogger(__name__)

TRIAL_STEPS = 5  # Of a baseline.


def questions(config: Config) -> Ask:
    """For the env that trains."""
    metric = RETURN if held_out.differs(config) else Objective(config["trainer"]["objective"]).name
    return Ask(metric=metric, limited=limits.names_of(limits.of_config(config)))


def build_evaluator(config: Config, settings: Settings, agent: Agent, trained: Survey, surveys: Surveys) -> Evaluator:
    """`trained` is the survey of training's env, of which no copy may be open yet."""
    objective = Objective(settings.objective)
    evaluated = held_out.for_evaluation(config)
    survey = trained
    try:
        factory: EnvFactory = build_group(evaluated, "env")
        if held_out.differs(config):
            survey = surveys.of(evaluated["env"], dataclasses.replace(questions(config), metric=objective.name))
            findings.require_limited(survey, limits.of_config(config), factory.metrics)
            for fault in findings.faults(survey, several=False):
                raise UsageError(fault)
            require_same_spaces(factory.id, survey.spaces, trained.spaces)
    except (UsageError, EnvFailure) as error:
        raise UsageError(f"With the settings under eval_env: {error}") from error
    is_one_machine = factory.restore == "reset" and factory.num_envs == 1 and not held_out.differs(config)
    evaluator = Evaluator(
        factory,
        survey.spaces.with_origins_of(trained.spaces),
        seed=config["seed"],
        episodes=settings.eval_episodes,
        envs=settings.eval_envs,
        max_steps=settings.eval_max_steps,
        epsilon=agent.eval_epsilon,
        memory_size=agent.policy.memory_size,
        frame_rate=video.frame_rate(factory) if settings.eval_video else None,
        alone=trained.company.alone or survey.company.alone or is_one_machine,
        in_turn=survey.carries_over,
        translators=survey.traits.translators,
        held_out=held_out.differs(config),
        renders=survey.traits.renders,
    )
    for name in settings.baselines if factory.restore != "reset" else ():
        try_baseline(evaluator, name, find_rule(name))
    findings.require_metric(survey, objective)
    return evaluator


def require_same_spaces(env_id: str, spaces: Spaces, trained: Spaces) -> None:
    """Another env than a policy's own may differ from that only in its time limit."""
    if {spaces.mask_source, trained.mask_source} == {"info", "method"}:  # Data has either kind in its infos.
        trained = dataclasses.replace(trained, mask_source=spaces.mask_source)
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
