"""Getting a built trainer ready: its state from a snapshot, from another run's weights or from the start."""

import copy
import dataclasses
import logging

import numpy as np
import safetensors.torch
from torch import Tensor

from rltrain.agents.weights import load_weights, part_of, weights_of
from rltrain.archives import encode_state
from rltrain.envs import EnvFailure
from rltrain.errors import UsageError, describe_with_place
from rltrain.jobs.plan import Plan
from rltrain.runs import snapshots
from rltrain.runs.best import serialize
from rltrain.runs.snapshots import Snapshot
from rltrain.system.paths import absolute
from rltrain.training import Trainer
from rltrain.types import State

logger = logging.getLogger(__name__)


def restore(trainer: Trainer, plan: Plan) -> None:
    snapshot = plan.snapshot
    agents = {prefix: learner.agent for prefix, learner in trainer.learners.items()}
    if snapshot is None:
        if plan.config["init_from"] is not None:
            found = snapshots.find_weights(absolute(plan.config["init_from"]))
            source = found.snapshot
            for prefix, agent in agents.items():
                weights = agent.inherit(part_of(found.tensors(), prefix))
                _require_fit(source, weights, weights_of(agent), "init_from")
                load_weights(agent, weights)
            if plan.inherited:
                logger.info("The weights need these settings of %s: %s", source.path, " ".join(plan.inherited))
        trainer.collector.start()
    else:
        spaces = trainer.spaces.plain
        if dataclasses.replace(snapshot.spaces.with_rooms(spaces.rooms), time_limit=spaces.time_limit) != spaces:
            raise UsageError(f"The env's spaces are not those that {snapshot.path} was trained on. Start a new run.")
        for prefix, agent in agents.items():
            tensors = part_of(snapshot.tensors(), prefix)
            _require_fit(snapshot, tensors, weights_of(agent), "resume")
            try:
                agent.load_state_dict(tensors)
            except RuntimeError as error:
                misfit = " ".join(str(error).split())
                raise UsageError(f"The tensors in {snapshot.path} do not fit: {misfit}") from error
        if snapshot.spaces.rooms == spaces.rooms:
            trainer.load_state_dict(snapshot.state["trainer"], snapshot.buffer())
        else:
            logger.warning("The room for sets has changed, so the buffer and the episodes in progress begin anew.")
            trainer.load_state_dict(dict(snapshot.state["trainer"]) | {"collector": None}, None)
        logger.info("Resuming from step %s.", f"{trainer.clock.run_steps:,}")
    try:
        encode_state(trainer.state_dict(), {})
    except TypeError as error:
        raise UsageError(f"The state_dict of the env or a callback cannot be saved: {error}.") from error
    except Exception as error:
        cause = error if isinstance(error, EnvFailure) else describe_with_place(error)
        raise UsageError(f"The state_dict of the env or a callback failed: {cause}.") from error


def shelved(trainer: Trainer) -> State:
    """A copy of all that a candidate needs to go on later. Only agents with small buffers make way for others."""
    learner = trainer.learner
    own = {"trainer": trainer.state_dict() | {"callbacks": {"states": []}}, "buffer": learner.buffer.state_dict()}
    return copy.deepcopy(own) | {"agent": np.frombuffer(serialize(learner.agent.state_dict()), np.uint8)}


def unshelve(trainer: Trainer, state: State) -> None:
    trainer.learner.agent.load_state_dict(safetensors.torch.load(state["agent"].tobytes()))
    trainer.load_state_dict(state["trainer"], state["buffer"])


def _require_fit(source: Snapshot, found: dict[str, Tensor], needed: dict[str, Tensor], key: str) -> None:
    sections = {name.partition(".")[0] for name in needed}
    for name in [*needed, *(name for name in found if name.partition(".")[0] in sections)]:
        there, here = (list(side[name].shape) if name in side else "absent" for side in (found, needed))
        if there != here:
            raise UsageError(
                f"The weights in {source.path} do not fit: {name} is {there} there and {here} here. "
                f"{key}= needs the same agent and network settings, and an env with the same shapes."
            )
