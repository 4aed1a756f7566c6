"""Instantiating the parts that train a game."""

import logging
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import replace
from functools import partial

import numpy as np
import torch

from rltrain.agents import PPO, Agent
from rltrain.buffers import Buffer, Rollout
from rltrain.buffers.uneven import UnevenRollout
from rltrain.config import held_out
from rltrain.config.signatures import find_target
from rltrain.config.surveys import Surveys
from rltrain.config.trees import Config
from rltrain.envs import Episodes, make_batch, video
from rltrain.envs.games.roster import MOST_OVERVIEW
from rltrain.envs.games.survey import GameSurvey, survey_copies
from rltrain.envs.survey import Ask
from rltrain.errors import UsageError
from rltrain.games.bench import Bench
from rltrain.games.collector import GameCollector
from rltrain.games.league import League
from rltrain.games.lineup import Understudies, rules_in
from rltrain.games.monitor import Jury, weights_of_all
from rltrain.games.sparring import Sparring
from rltrain.games.trainer import GameTrainer
from rltrain.jobs import experience, findings
from rltrain.jobs.agents import build_agent
from rltrain.jobs.games import casting
from rltrain.jobs.games.findings import doubt
from rltrain.jobs.trained import Trained
from rltrain.kernels.devices import CPU
from rltrain.measures import RETURN, Objective
from rltrain.measures.matches import EXPLOITABILITY, RATING, SCORE
from rltrain.randomness import seeds
from rltrain.spaces.games import Game, GameSpaces, Team, joint_spaces
from rltrain.training import Settings
from rltrain.training.learner import Learner

logger = logging.getLogger(__name__)


@contextmanager
def build_game_trainer(
    config: Config, settings: Settings, device: torch.device, surveys: Surveys, begun: bool
) -> Iterator[GameTrainer]:
    _refuse_what_is_for_one(config, settings)
    found = surveys.of_game(config["env"], settings.schedule_steps or np.inf)
    factory = found.factory
    findings.heed(found.copies, several=factory.num_envs > 1, begun=begun)
    game = _game(config, found, surveys, begun)
    jury = _jury(config, settings, game, surveys)
    if settings.eval_episodes:
        settings = replace(settings, objective=_objective(config, jury))
    learners, benches = {}, []
    for number, team in enumerate(game.learners):
        agent = _agent(config, game, team, device, seeds.sequence(config["seed"], seeds.Stream.AGENT, number))
        benches.append(Bench(game, team, agent, factory.num_envs))
        learners[game.prefix(team)] = Learner(agent, _buffer(config, benches[-1], number), settings, None)
    if game.samples and game.is_self_play and not agent.is_stochastic:
        logger.warning("This agent's policy is greedy, which a rival can exploit here. agent=mmd and ppo sample.")
    sparring = None
    if game.is_self_play and settings.sparring:
        partners = Understudies(game, partial(_agent, config, game), always_samples=True)
        sparring = Sparring(game, settings.sparring, partners, partial(weights_of_all, learners))
    opponents = jury.referee.opponents
    sides = {game.roster.name_of(side): side for side in jury.referee.sides} if game.is_self_play else {}
    factory = factory.seated(rules=rules_in(opponents), reported={**factory.seating.reported, **sides})
    episodes = Episodes(config["seed"], keep_info=bool(settings.callbacks))
    rng = np.random.default_rng(seeds.sequence(config["seed"], seeds.Stream.OPPONENTS))
    with closing(make_batch(factory, factory.num_envs, episodes, joint_spaces(game.roster))) as envs:
        yield GameTrainer(settings, learners, GameCollector(envs, game, benches, opponents, sparring, rng), jury)


def _refuse_what_is_for_one(config: Config, settings: Settings) -> None:
    causes = {
        "trainer.actors": (settings.actors, "Set env.num_envs and env.subprocess=true instead."),
        "trainer.constraints": (settings.constraints, "Charge for the cost in the rewards."),
        "data.path": (config["data"]["path"], "Leave it out."),
        "buffer=hindsight": (experience.relabels(config), "Use buffer=uniform."),
        "agent.eval_epsilon": (config["agent"].get("eval_epsilon"), "Set it to 0."),
    }
    for name, (is_set, advice) in causes.items():
        if is_set:
            raise UsageError(f"{name} is for one agent, and {config['env']['id']} has several. {advice}")


def _game(config: Config, found: GameSurvey, surveys: Surveys, begun: bool) -> Game:
    """A run that has `begun` keeps what it found out then."""
    game = found.game
    if begun and isinstance(before := surveys.trained_on, GameSpaces):
        game = replace(before.game, roster=game.roster, learners=game.learners)
    elif text := doubt(found):
        logger.warning("%s", text)
    kind = find_target("agent", config["agent"]["_target_"])
    has_own_critic = (
        isinstance(kind, type)
        and issubclass(kind, PPO)
        and not (config["agent"]["shared_torso"] or config["network"]["memory"])
    )
    has_allies = game.kind == "cooperation" or game.is_contest
    is_central = (
        config["trainer"]["central_critic"] and has_own_critic and has_allies and max(map(len, game.own_sides)) > 1
    )
    size = game.roster.overview_size
    return replace(game, overview=size if is_central and size <= MOST_OVERVIEW else 0)


def _agent(
    config: Config,
    game: Game,
    team: Team,
    device: torch.device | None = None,
    seed: np.random.SeedSequence | None = None,
) -> Agent:
    """With no `device`, it only acts."""
    return build_agent(config, team.policy_spaces(game.overview), device or CPU, device is not None, seed=seed)


def _buffer(config: Config, bench: Bench, number: int) -> Buffer:
    kind = find_target("buffer", config["buffer"]["_target_"])
    if kind is Rollout:
        config = config | {"buffer": config["buffer"] | {"_target_": f"{UnevenRollout.__module__}.UnevenRollout"}}
    elif getattr(kind, "on_policy", False) and bench.agent.on_policy:
        raise UsageError("In a game, an on-policy agent needs buffer=rollout itself, and no class of your own.")
    make = experience.buffer_maker(config, bench.agent, bench.lanes, None)
    return make(seed=seeds.sequence(config["seed"], seeds.Stream.BUFFER, number))


def _jury(config: Config, settings: Settings, game: Game, surveys: Surveys) -> Jury:
    found = surveys.of_game(held_out.for_evaluation(config)["env"], settings.schedule_steps or np.inf)
    load = partial(Trained, which="chosen", trust_code=config["trust_code"], permission="trust_code=true")
    sizes = {
        "episodes": max(settings.eval_episodes, 1),
        "envs": settings.eval_envs,
        "max_steps": settings.eval_max_steps,
    }
    referee = casting.referee_for(game, found.factory, found.copies, load, seed=config["seed"], **sizes)
    referee.evaluator.frame_rate = video.frame_rate(found.factory) if settings.eval_video else None
    baselines = casting.rivals_for(referee, {name: name for name in settings.baselines}, load)
    build = partial(_agent, config, game)
    return Jury(
        referee, Understudies(game, build), baselines, League(Understudies(game, build)) if game.is_self_play else None
    )


def _objective(config: Config, jury: Jury) -> str:
    """In self-play, the return says little."""
    objective = Objective(config["trainer"]["objective"])
    referee = jury.referee
    known = [RATING] if jury.league else []
    if referee.tree is not None and not config["network"]["memory"] and not referee.opponents:
        known.insert(0, f"-{EXPLOITABILITY}")
    if objective.text == RETURN:
        return next(iter(known), RETURN)
    known += [f"{SCORE}.{name}" for name in jury.baselines if referee.game.is_contest]
    known += [f"{RETURN}.{referee.game.roster.name_of(side)}" for side in referee.sides if referee.game.is_contest]
    if objective.name not in [Objective(text).name for text in known]:
        findings.require_metric(survey_copies(referee.factory, Ask(metric=objective.name)), objective)
    return objective.text
