"""What a job tells the user as it starts and ends."""

import errno
import logging
import shlex
import shutil
import sys
from pathlib import Path
from typing import Any

from rltrain import measures
from rltrain.buffers import Buffer
from rltrain.buffers.logged import Mixed
from rltrain.config import candidates, held_out, stored, trees, trust
from rltrain.config.trees import Config
from rltrain.envs import EnvFailure
from rltrain.errors import Interrupted, UsageError, describe_with_place
from rltrain.jobs import accounts
from rltrain.jobs.findings import describe_set
from rltrain.jobs.games.findings import game_lines
from rltrain.jobs.plan import Plan
from rltrain.marks import Budget
from rltrain.measures import RETURN, Objective
from rltrain.measures.limits import Limit
from rltrain.measures.matches import show_matches
from rltrain.runs.scoreboard import MOST_TOLD
from rltrain.spaces import bounds, masks
from rltrain.spaces.games import GameSpaces
from rltrain.text.figures import figure
from rltrain.training import Trainer
from rltrain.training.collector import CollectorLost
from rltrain.training.lessons import Lessons
from rltrain.types import GIVEN_OBJECT, NO_ENV

logger = logging.getLogger(__name__)


def cause(error: BaseException) -> str:
    if isinstance(error, FloatingPointError):
        return f"{error}. Try a lower agent.lr, agent.clip_norm or agent.reward_scale"
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT):
        return f"the disk is full ({error.strerror}). Free some space and resume"
    return str(error) if isinstance(error, EnvFailure | CollectorLost | UsageError) else describe_with_place(error)


def what_is_kept(plan: Plan, error: Exception) -> str:
    newest = next(iter(plan.directory.snapshot_paths()), plan.snapshot and plan.snapshot.path)
    kept = f"The last good snapshot is {newest}" if newest else "There is no snapshot yet"
    text = f"{kept}, and the traceback is in {plan.directory.path / 'train.log'}."
    if isinstance(error, EnvFailure) and error.skippable and plan.config["env"]["on_error"] != "skip":
        text += f" To cut such episodes and go on:\n  {resume_command(plan, 'env.on_error=skip')}"
    return text


def present_step(trainer: Trainer) -> int:
    """The number of the step being taken, or else of the latest."""
    return trainer.clock.run_steps + (trainer.collector.count if trainer.phase == "collecting" else 0)


def waiting(signal_name: str, trainer: Trainer) -> None:
    awaited = {
        "collecting": f"the env to finish step {present_step(trainer):,}",
        "evaluating": "the evaluation's envs to finish a step",
        "saving": "the snapshot to be written",
    }
    logger.warning(
        "Got %s, and will stop with a snapshot. Waiting for %s. Ctrl-C now stops at once, and loses the steps since "
        "the last snapshot.",
        *(signal_name, awaited.get(trainer.phase, "the update or a callback to finish")),
    )


def facts(plan: Plan, trainer: Trainer, summary: dict[str, Any], why_there: str | None) -> dict[str, str]:
    config = plan.config
    choices = plan.config["choices"]
    several = ", ".join(config["candidates"])
    threads = summary["threads"]
    limits = {key.rpartition(".")[2]: trees.get(config, key) for key in plan.declared.keys(Budget)}
    budgets = [f"{name} {value:,}" for name, value in limits.items() if isinstance(value, int | float)]
    pace = trainer.settings
    differences = stored.changes(config, held_out.for_evaluation(config)).items()
    held = [f"{key}={stored.show_value(new)}" for key, (_, new) in differences if new is not trees.ABSENT]
    reasons = dict(plan.reasons)
    copies = f" x {trainer.collector.count}" if trainer.collector.plays and not several else ""
    learner = trainer.learner
    if "chose" in reasons and not (learner.agent.on_policy or several):
        reasons["pace"] = f"update_every {pace.update_every}, updates_per_round {pace.updates_per_round}"
    if learner.agent.units.return_scale is not None:
        reasons["rewards"] = "scaled automatically for learning; all that you see is in the env's units"
    if isinstance(trainer.spaces, GameSpaces):
        reasons = dict(game_lines(trainer.spaces.game, config["env"]["opponents"])) | reasons
    if learner.lessons is not None:
        reasons["data"] = _use_of_data(config, learner.buffer, learner.lessons)
    return {
        "agent": f"{choices['agent']}, " + (f"the best of {several}" if several else _parts(config)),
        **reasons,
        "env": f"{config['env']['id']}{copies}, seed {config['seed']}",
        **{f"set {leaf.key}": describe_set(leaf) for leaf in learner.agent.spaces.sets.values()},
        "masks": masks.describe(learner.agent.spaces),
        **({"bounds": bounds.describe(source)} if (source := learner.agent.spaces.bounds_source) else {}),
        **({"evaluates": " ".join(held)} if held else {}),
        **({"objective": pace.objective} if pace.objective != RETURN else {}),
        **({"limits": "; ".join(map(_show_limit, trainer.limits))} if trainer.limits else {}),
        **({} if several else {"preset": config["preset"]}),
        "budget": ", ".join(budgets),
        "backend": f"{summary['backend']} on {learner.agent.device}" + (f", {threads} threads" if threads > 1 else ""),
        "run": str(plan.directory.path),
        **({"device": f"{learner.agent.device}, because {why_there}"} if why_there else {}),
    }


def _show_limit(limit: Limit) -> str:
    what = {"sum": "summed over an episode", "mean": "averaged over an episode", "last": "at an episode's end"}
    side = "most" if limit.sign > 0 else "least"
    return f"{limit.name}, {what[limit.reduction]}, is at {side} {limit.bound:g} on average"


def turn(plan: Plan, name: str, trainer: Trainer, goes_on: bool) -> str:
    if goes_on:
        return f"The winner, {name}, trains on."
    order = list(plan.config["candidates"])
    config = candidates.config_of(plan.config, name)
    return (
        f"Candidate {order.index(name) + 1} of {len(order)} is {name}: preset {config['preset']}, {_parts(config)}, "
        f"{trainer.collector.count} envs, until step {trainer.until.total_steps:,}."
    )


def _parts(config: Config) -> str:
    hidden = config["network"]["hidden"]
    actor, critic = (config["agent"].get(f"{part}_hidden") or hidden for part in ("actor", "critic"))
    widths = f"hidden {actor}" if actor == critic else f"hidden {actor} in the actor and {critic} in the critic"
    is_table = config["agent"]["_target_"] == "rltrain.agents.Table"
    return f"{config['choices']['buffer']} buffer, {'no network' if is_table else widths}"


def tell_stop(plan: Plan, summary: dict[str, Any], signal: Interrupted) -> None:
    logger.info("Stopped by %s at step %s, with a snapshot. To go on:", signal, f"{summary['steps']:,}")
    logger.info("  %s", resume_command(plan))


def tell_end(plan: Plan, summary: dict[str, Any]) -> None:
    steps = f"{summary['steps']:,}"
    seconds = summary["train_seconds"]
    path = plan.directory.path
    logger.info("Finished by %s, after %s steps in %.0f s. The run is in %s", summary["reason"], steps, seconds, path)
    _tell_scores(summary)
    suggest_next_steps(plan, summary)
    for line in accounts.limit_lines(summary) if summary["constraints"] else ():
        logger.info("%s", line, extra={} if summary["constraints_met"] else {"style": "yellow"})


def _use_of_data(config: Config, buffer: Buffer, lessons: Lessons) -> str:
    words = [f"{lessons.episode_count:,} episodes with a mean return of {figure(lessons.return_mean)}"]
    if lessons.clone_updates:
        words.append("it starts from a clone of their policy")
    if isinstance(buffer, Mixed):
        words.append(f"they fill {config['data']['share']:.0%} of each batch")
    if lessons.imitation:
        words.append("it imitates them while it plays worse")
    return "; ".join(words)


def _tell_scores(summary: dict[str, Any]) -> None:
    """Those that no other line had room for."""
    objective = Objective.of_run(summary)
    metrics = summary["metrics"]
    names = measures.foremost(metrics, objective)
    if others := [name for name in names if name != objective.name] if summary["chosen"] else names[MOST_TOLD:]:
        logger.info(
            "Its other metrics: %s", ", ".join(f"{name} {measures.show(name, metrics[name])}" for name in others)
        )
    for name, baseline in summary["baselines"].items():
        logger.info("%s", "\n".join(measures.show_baseline(name, baseline, objective)))
    for line in show_matches(summary["matches"]):
        logger.info("%s", line)


def suggest_next_steps(plan: Plan, summary: dict[str, Any]) -> None:
    logger.info(
        "See its curves:\n  %s --logdir %s",
        program("tensorboard", "tensorboard.main"),
        shlex.quote(str(plan.directory.path)),
    )
    path = plan.directory.path
    if _has_given_env(plan):
        logger.info("Score it:\n  rltrain.evaluate(%r, env=...)", str(path))
    else:
        names = trust.foreign_code(plan.config, ("agent", "network", "env", "eval_env"))
        command = f"{program('rltrain', 'rltrain')} evaluate {shlex.quote(str(path))}"
        if trust.is_needed(names, path, plan.config):
            command += " --trust-code"
        if plan.config["env"]["id"] == NO_ENV:
            logger.info("Score it on an env:\n  %s env=ID", command)
        elif summary["renders"]:
            logger.info("Score and watch it:\n  %s --video agent.gif", command)
        else:
            logger.info("Score it:\n  %s", command)
    if summary["chosen"] and (winner := summary["chosen"]["candidate"]):
        folder = str(plan.directory.winner)
        command = f"{program('rltrain', 'rltrain')} --config-dir {shlex.quote(folder)}"
        call = f"rltrain.train(config_dir={folder!r}, env=...)"
        logger.info(
            "Train %s by itself, with its plain settings:\n  %s", winner, call if _has_given_env(plan) else command
        )
    if summary["reason"] == "trainer.total_steps":
        logger.info("Train for longer:\n  %s", resume_command(plan, f"trainer.total_steps={2 * summary['steps']}"))


def resume_command(plan: Plan, *words: str) -> str:
    path = plan.directory.path
    if trust.is_needed(trust.foreign_code(plan.config), path, plan.config):
        words = ("trust_code=true", *words)
    if _has_given_env(plan):
        return f"rltrain.train({', '.join(map(repr, (f'resume={path}', *words)))}, env=...)"
    return " ".join([program("rltrain", "rltrain"), f"resume={shlex.quote(str(path))}", *words])


def _has_given_env(plan: Plan) -> bool:
    return plan.config["env"]["id"].startswith(f"{GIVEN_OBJECT}:")


def program(name: str, module: str) -> str:
    """What starts this environment's copy of a program, even if the environment is not activated."""
    script = Path(sys.executable).with_name(name)
    if not script.exists():
        return shlex.join([sys.executable, "-m", module])
    return name if shutil.which(name) == str(script) else shlex.quote(str(script))
