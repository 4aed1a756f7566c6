"""Making sure, before any work, that a run's evaluations can measure what its config asks for."""

import dataclasses
from functools import partial

from rltrain.agents import Agent
from rltrain.config import held_out
from rltrain.config.instantiate import build_group
from rltrain.config.surveys import Surveys
from rltrain.config.trees import Config
from rltrain.envs import EnvFactory, EnvFailure, video
from rltrain.envs.survey import Ask, Survey
from rltrain.errors import UsageError
from rltrain.jobs import findings
from rltrain.jobs.baselines import ready_baseline, require_same_spaces
from rltrain.jobs.trained import Trained
from rltrain.measures import RETURN, Objective, limits
from rltrain.training import Settings
from rltrain.training.evaluation import Evaluator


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
    load = partial(Trained, which="chosen", trust_code=config["trust_code"], permission="trust_code=true")
    evaluator.baselines = {name: ready_baseline(evaluator, name, name, load) for name in settings.baselines}
    findings.require_metric(survey, objective)
    return evaluator
