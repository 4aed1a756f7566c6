"""The Python interface: train, and use what was trained."""

import warnings
from os import PathLike
from typing import Any

import gymnasium as gym
import numpy as np

from rltrain.agents import Policy
from rltrain.config.compose import Composer
from rltrain.jobs.running import Result, run_job
from rltrain.policies.loading import Trained
from rltrain.spaces import Spaces
from rltrain.system.paths import absolute
from rltrain.types import Observation

AnyPath = str | PathLike[str]


def train(*overrides: str, config_dir: AnyPath | None = None, trust_code: bool = False) -> Result:
    """Run one job, given the words of its command line.

    Raises `UsageError` for a mistake in them, `TrainingError` for a failure while running, and `Interrupted`, a kind
    of `KeyboardInterrupt`, once a signal has stopped the run with a snapshot.
    """
    composer = Composer(None if config_dir is None else absolute(config_dir))
    return run_job(composer, composer.parse([*overrides, *["trust_code=true"] * trust_code]))


class TrainedPolicy:
    """Plays one episode at a time, greedily."""

    def __init__(self, policy: Policy, spaces: Spaces) -> None:
        self._policy = policy
        self._spaces = spaces
        self.reset()

    def reset(self) -> None:
        """Call this at the start of each episode."""
        self._memory = self._spaces.blank(1, self._policy.memory_size).memory

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The action, ready for `env.step`, for one observation as the env gave it."""
        leaves = tuple(leaf[None] for leaf in self._spaces.read(observation))
        action, self._memory = self._policy.greedy(
            Observation(leaves, self._mask(observation, action_mask), self._memory)
        )
        return self._spaces.actions.to_env(action)[0]

    def _mask(self, observation: Any, given: Any) -> np.ndarray[Any, Any] | None:
        spaces = self._spaces
        if given is None and spaces.mask_source == "observation":
            given = spaces.mask_in(observation)
        if given is None:
            if spaces.mask_source is not None:
                warnings.warn("This policy was trained with action masks. Pass action_mask= to act().", stacklevel=3)
            return None
        if not spaces.actions.sizes:
            raise ValueError("Continuous actions take no action mask.")
        mask = spaces.actions.read_mask(given)
        if not spaces.actions.has_legal_action(mask):
            raise ValueError("The action mask leaves no legal action.")
        return mask[None]


def load_policy(path: AnyPath, *, best: bool = False, device: str = "cpu", trust_code: bool = False) -> TrainedPolicy:
    """The policy of a snapshot, or a run's latest; with `best`, the one that had evaluated best by then."""
    trained = Trained(absolute(path), best, trust_code, "trust_code=True")
    return TrainedPolicy(trained.policy(device), trained.spaces)


def load_env(path: AnyPath, *, trust_code: bool = False, **kwargs: Any) -> gym.Env[Any, Any]:
    """A new env with a run's id, arguments and wrappers. `kwargs`, such as `render_mode`, go to `gymnasium.make`."""
    return Trained(absolute(path), False, trust_code, "trust_code=True").env_factory().make(**kwargs)
