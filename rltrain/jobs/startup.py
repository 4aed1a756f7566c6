"""Getting a built trainer ready: its state from a snapshot or from the start, and its backend."""

import dataclasses
import logging

import torch
from torch import Tensor

from rltrain.compilation import Backend, fast_backend, start_backend
from rltrain.config import saved
from rltrain.config.trees import Config
from rltrain.errors import UsageError, describe
from rltrain.jobs.plan import Plan, read_config
from rltrain.paths import absolute
from rltrain.runs import Snapshot, snapshots
from rltrain.spaces import Spaces
from rltrain.storage import encode_state
from rltrain.training import Trainer

logger = logging.getLogger(__name__)

# Below these budgets, a cold compile costs more time than it saves.
LEAST_STEPS, LEAST_UPDATES, LEAST_MINUTES = 20_000, 10_000, 2.0
LONGEST_UNROLL = 64  # Compile time grows with every unrolled time step.


def restore(trainer: Trainer, plan: Plan) -> None:
    snapshot, agent = plan.snapshot, trainer.agent
    if snapshot is None:
        if plan.config["init_from"] is not None:
            source = snapshots.find_weights(absolute(plan.config["init_from"]))
            weights = source.tensors()
            _require_fit(source, agent.spaces, weights, agent.weights(), "init_from")
            agent.load_weights(weights)
        trainer.collector.start()
    else:
        tensors = snapshot.tensors()
        _require_fit(snapshot, agent.spaces, tensors, agent.weights(), "resume")
        agent.load_state_dict(tensors)
        trainer.load_state_dict(snapshot.state["trainer"], snapshot.buffer())
        logger.info("Resuming from step %s.", f"{trainer.clock.steps:,}")
        for line in saved.show(saved.changes(read_config(snapshot), plan.config)):
            logger.info("Changed %s", line)
    try:
        encode_state(trainer.state_dict(), {})
    except TypeError as error:
        raise UsageError(f"The state_dict of the env or a callback cannot be saved: {error}.") from error


def start_kernels(trainer: Trainer, plan: Plan) -> Backend:
    agent = trainer.agent
    try:
        with torch.random.fork_rng(devices=[]):
            kernels = agent.rehearse(
                agent.spaces.blank(trainer.collector.count, agent.policy.memory_size), trainer.buffer.example()
            )
    except Exception as error:
        raise UsageError(f"The agent failed on example data ({describe(error)}). Check its settings.") from error
    backend = choose_backend(plan.config, trainer)
    if plan.snapshot is None:
        return start_backend(kernels, backend)
    before = plan.snapshot.state["recorder"]["summary"]["backend"]
    if plan.config["compile"] == read_config(plan.snapshot)["compile"] and before in (
        "eager",
        fast_backend(agent.device),
    ):
        backend = before
    backend = start_backend(kernels, backend)
    if backend != before:
        logger.warning(
            "The backend was %s and is now %s. They round differently, so the result will differ.", before, backend
        )
    return backend


def choose_backend(config: Config, trainer: Trainer) -> Backend:
    """From the config and the machine, never from whether the cache is warm: the backends round differently."""
    settings, agent, fast = trainer.settings, trainer.agent, fast_backend(trainer.agent.device)
    if config["compile"] is False:
        return "eager"
    if not agent.traceable or fast == "eager":
        if config["compile"] is True:
            logger.warning(
                "This %s cannot be compiled, so the run is eager.", "device" if agent.traceable else "optimizer"
            )
        return "eager"
    if config["compile"] is True or fast == "cuda_graph":
        return fast
    steps = settings.total_steps and max(settings.total_steps, settings.schedule_steps or 0)  # It may go on in stages.
    budgets = (
        (steps, LEAST_STEPS),
        (settings.max_updates, LEAST_UPDATES),
        (settings.max_minutes, LEAST_MINUTES),
    )
    short = any(budget is not None and budget < least for budget, least in budgets)
    return "eager" if short or agent.unrolled_steps > LONGEST_UNROLL else fast


def _require_fit(
    source: Snapshot, spaces: Spaces, found: dict[str, Tensor], needed: dict[str, Tensor], key: str
) -> None:
    if dataclasses.replace(source.spaces, time_limit=spaces.time_limit) != spaces and key == "resume":
        raise UsageError(f"The env's spaces are not those that {source.path} was trained on. Start a new run.")
    sections = {name.partition(".")[0] for name in needed}
    for name in [*needed, *(name for name in found if name.partition(".")[0] in sections)]:
        there, here = (list(side[name].shape) if name in side else "absent" for side in (found, needed))
        if there != here:
            raise UsageError(
                f"The weights in {source.path} do not fit: {name} is {there} there and {here} here. "
                f"{key}= needs the same agent and network settings, and an env with the same shapes."
            )
