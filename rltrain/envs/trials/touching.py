"""Which of an env's wrappers change what a policy sees or does, and not only its rewards or its `info`."""

import contextlib
import copy
import itertools
from collections.abc import Callable
from functools import partial
from typing import Any

from gymnasium.utils.env_checker import data_equivalence

from rltrain.envs.failures import EnvFailure
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.wrappers import Env, Open, translators
from rltrain.envs.trials.copies import one_copy, trying
from rltrain.envs.trials.play import OPENING_STEPS, random_steps


def touching(factory: EnvFactory) -> list[int]:
    """Their places in its list. A wrapper's class may not say, so this watches both its sides in random play."""
    if factory.vector or factory.restore == "reset" or not factory.wrappers:
        return list(range(len(factory.wrappers)))
    found: set[int] = set()
    watched = [partial(_watched, wrapper, partial(found.add, index)) for index, wrapper in enumerate(factory.wrappers)]
    plain = factory.changed(subprocess=False, step_timeout=None, action_mask=False, action_bounds=False)
    with trying(), contextlib.suppress(EnvFailure), one_copy(plain.changed(wrappers=watched)) as envs:
        envs.start()
        for _ in itertools.islice(random_steps(envs), OPENING_STEPS):
            pass
        return sorted(found)
    return list(range(len(factory.wrappers)))


def _watched(wrapper: Callable[[Env], Env], tell: Callable[[], None], env: Env) -> Env:
    inside = _Side(env)
    outside = _Side(wrapper(inside), inside, tell)
    if len(translators(outside)) > len(translators(inside)):
        tell()
    return outside


class _Side(Open):
    def __init__(self, env: Env, inside: "_Side | None" = None, tell: Callable[[], None] = lambda: None) -> None:
        super().__init__(env)
        self.passed: list[Any] = []
        self._inside = inside
        self._tell = tell

    def step(self, action: Any) -> Any:
        given = copy.deepcopy(action)
        if self._inside is not None:
            self._inside.passed = []
        result = self.env.step(action)
        passed = [(given, copy.deepcopy(result[0]))]
        if self._inside is None:
            self.passed += passed
        elif not (len(self._inside.passed) == 1 and data_equivalence(self._inside.passed[0], passed[0], exact=True)):
            self._tell()
        return result
