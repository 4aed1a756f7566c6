"""Naming what went wrong in a call of an env, and what to write if that is Gymnasium's contract."""

import math
import re
import traceback
from typing import Any

import numpy as np

from rltrain.envs.failures import BrokenContract, EnvFailure, NoRoom, SeveralRewards
from rltrain.errors import describe_with_place
from rltrain.spaces import FLOAT32_MAX, Misfit
from rltrain.spaces.sets import Outgrown

CONTRACTS = {
    "reset": (
        "the env's reset does not follow Gymnasium's contract; it may be written for the old Gym. Declare it as "
        "`def reset(self, *, seed=None, options=None):`, begin it with `super().reset(seed=seed)`, and end it with "
        "`return observation, {}`"
    ),
    "step": (
        "the env's step does not return the five values of Gymnasium's contract; the old Gym's had four. End it with "
        "`return observation, reward, terminated, truncated, info`, where truncated is True only at a time limit"
    ),
}
WRAPPER_COMPLAINT = re.compile(r"unpack|a four or five|to be a tuple|a dictionary|keyword argument '(seed|options)'")


def failure_of(error: BaseException, method: str) -> EnvFailure:
    """For whatever a call of the env's `method` raised."""
    if isinstance(error, EnvFailure):
        return error
    innermost, _ = list(traceback.walk_tb(error.__traceback__))[-1]
    caught_by = str(innermost.f_globals.get("__name__")).partition(".")[0]
    failure: EnvFailure
    if method in CONTRACTS and caught_by in ("gymnasium", "rltrain") and WRAPPER_COMPLAINT.search(str(error)):
        failure = BrokenContract(CONTRACTS[method])
    elif isinstance(error, SystemExit):
        failure = EnvFailure(f"the env called sys.exit() ({describe_with_place(error)})")
    else:
        failure = EnvFailure(f"the env raised {describe_with_place(error)}")
    failure.__cause__ = error
    return failure


def bad_output(error: ValueError) -> EnvFailure:
    if isinstance(error, Outgrown):
        return NoRoom(error)
    return (BrokenContract if isinstance(error, Misfit) else EnvFailure)(f"in the env, {error}")


def read_reward(reward: Any) -> float:
    try:
        value = float(reward.item() if isinstance(reward, np.ndarray) else reward)
    except (TypeError, ValueError, RuntimeError) as error:
        line = "reward = 0.0" if reward is None else "reward = float(np.dot(weights, rewards))"
        raise (SeveralRewards if isinstance(reward, list | tuple | np.ndarray) else BrokenContract)(
            f"the reward must be one number, but the env's step returned {reward!r:.80}. Write, for example, `{line}`"
        ) from error
    if not abs(value) <= FLOAT32_MAX:
        raise EnvFailure(f"in the env, the reward is {'NaN' if math.isnan(value) else value}")
    return value
