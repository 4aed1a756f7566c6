"""How a job's kernels run: on which device and backend, and on how many threads.

All of those change rounding. So they follow from the config and the machine, never from the machine's load or from
whether the cache is warm, and a resumed run keeps them.
"""

import logging
import os
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

import torch

from rltrain.agents import Agent
from rltrain.agents.costs import batch_flops
from rltrain.agents.rehearsal import is_traceable, own_encoders, side_effect
from rltrain.config import trees
from rltrain.config.trees import Config
from rltrain.errors import UsageError, describe_with_place
from rltrain.jobs.agents import build_agent
from rltrain.jobs.build import find_spaces
from rltrain.jobs.plan import Plan
from rltrain.kernels import Backend, devices, fast_backend, start_backend
from rltrain.networks.custom import Watch
from rltrain.randomness import generators
from rltrain.training import Trainer
from rltrain.training.learner import Learner

logger = logging.getLogger(__name__)

# A cold compile takes about as long as these save.
LEAST_STEPS = 20_000
LEAST_UPDATES = 3000
LEAST_MINUTES = 0.5
LONGEST_UNROLL = 64  # Compile time grows with every unrolled time step.
LEAST_WORK_FOR_THREADS = 8e6  # Trained weights times rows in a batch. Only with images does a second thread gain much.


def placed(plan: Plan) -> AbstractContextManager[devices.Placement]:
    def flops() -> float:
        return batch_flops(build_agent(plan.config, find_spaces(plan.config), devices.CPU, learner=False))

    return devices.place(plan.config["device"], flops, _kept(plan, "device", "device"))


def given_threads(plan: Plan) -> int | None:
    """None if they are still to be chosen."""
    threads = plan.config["trainer"]["threads"]
    return _kept(plan, "trainer.threads", "threads") if threads == "auto" else threads


def choose_threads(plan: Plan, agent: Agent) -> int:
    """For a compiled run. An eager one takes more than one only if it is told to."""
    if threads := given_threads(plan):
        return threads
    rows = agent.sampling.batch_size * (agent.sampling.sequence_length or 1)
    work = rows * sum(weights.numel() for weights in agent.parameters() if weights.requires_grad)
    gains = agent.device.type == "cpu" and agent.policy.featurizer.images and work >= LEAST_WORK_FOR_THREADS
    if not gains or os.getenv("OMP_NUM_THREADS", "").strip() == "1":
        return 1
    import loky

    return 2 if loky.cpu_count() - plan.config["trainer"]["actors"] > 1 else 1


def start_kernels(trainer: Trainer, plan: Plan) -> tuple[Backend, int]:
    """Gives the backend and the threads."""
    agent = trainer.learner.agent
    for learner in trainer.learners.values():
        if learner.can_queue and learner.buffer.keep_on(agent.link, devices.free_bytes(agent.device) // 2):
            logger.info("The buffer's large observations are kept on %s too.", agent.device)
    try:
        with generators.seeded(0):
            kernels = trainer.rehearse()
    except Exception as error:
        raise UsageError(
            f"The agent failed on example data ({describe_with_place(error)}). Check its settings."
        ) from error
    backend = choose_backend(plan.config, trainer)
    kept = _kept(plan, "compile", "backend") if is_traceable(agent) else None
    threads = choose_threads(plan, agent)
    backend = start_backend(kernels, kept if kept in ("eager", fast_backend(agent.device)) else backend, threads)
    if backend != "compiled":
        threads = given_threads(plan) or 1
    # Torch's threads spin while they wait for each other, which on a busy machine costs many times the work itself.
    # Those of compiled code do not, so `auto` uses only those.
    if backend != "compiled" or plan.config["trainer"]["threads"] != "auto":
        torch.set_num_threads(threads)
    if plan.snapshot and backend != (before := plan.snapshot.state["recorder"]["summary"]["backend"]):
        logger.warning(
            "The backend was %s and is now %s. They round differently, so the result will differ.", before, backend
        )
    return backend, threads


def guard(learners: list[Learner], backend: Backend, then: Callable[[], None]) -> Callable[[], None] | None:
    """A check for after each callback. Compiled code would go on with what a user's encoder held when it was made."""
    if backend == "eager" or not (encoders := [x for learner in learners for x in own_encoders(learner.agent)]):
        return None
    watch = Watch(encoders)

    def check() -> None:
        if name := watch.change():
            logger.warning("A callback has changed the encoder's %s, so the run is eager from now on.", name)
            start_backend([kernel for learner in learners for kernel in learner.kernels], "eager")
            then()

    return check


def choose_backend(config: Config, trainer: Trainer) -> Backend:
    agent = trainer.learner.agent
    fast = fast_backend(agent.device)
    if effect := side_effect(agent):
        unsaved = " Snapshots do not hold such state, so keep it in a buffer of the module."
        advice = unsaved if "state" in effect else ""
        logger.warning("The encoder %s, so it cannot be compiled and the run is eager.%s", effect, advice)
        return "eager"
    if config["compile"] is False:
        return "eager"
    if not is_traceable(agent) or fast == "eager":
        if config["compile"] is True:
            logger.warning(
                "This %s cannot be compiled, so the run is eager.", "device" if is_traceable(agent) else "optimizer"
            )
        return "eager"
    if config["compile"] is True or fast == "cuda_graph":
        return fast
    return "eager" if _is_short(trainer) or agent.unrolled_steps > LONGEST_UNROLL else fast


def _is_short(trainer: Trainer) -> bool:
    settings = trainer.settings
    if settings.total_steps is not None:
        steps = max(settings.total_steps, settings.schedule_steps or 0)  # It may go on in stages.
        updates = 0 if trainer.learner.buffer.on_policy else settings.updates_due(0, steps - settings.warmup_steps)
        if steps < LEAST_STEPS and updates < LEAST_UPDATES:
            return True
    budgets = (settings.max_updates, LEAST_UPDATES), (settings.max_minutes, LEAST_MINUTES)
    return any(budget is not None and budget < least for budget, least in budgets)


def _kept(plan: Plan, key: str, fact: str) -> Any:
    """What the snapshot's summary says of `fact`, unless there is none or the config's `key` has been changed."""
    if plan.snapshot is None or trees.get(plan.snapshot_config, key) != trees.get(plan.config, key):
        return None
    return plan.snapshot.state["recorder"]["summary"][fact]
