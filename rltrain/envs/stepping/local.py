"""Separate envs that live in this process."""

import logging
from typing import Any

from rltrain.envs.failures import SeveralAgents
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.randomness import Usage
from rltrain.envs.reading.contract import failure_of
from rltrain.envs.stepping.batch import Episodes
from rltrain.envs.stepping.separate import Calls, SeparateEnvs, SomeFailed
from rltrain.envs.stepping.simulator import Simulator
from rltrain.errors import UsageError, describe_with_place
from rltrain.spaces import Spaces
from rltrain.system.folders import Folder
from rltrain.system.ram import require_ram

logger = logging.getLogger(__name__)

ENV_BYTES = 8_000  # The least that a copy takes.


class LocalPool(SeparateEnvs):
    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None) -> None:
        super().__init__(factory, count, episodes)
        self._given_spaces = spaces
        self._simulators: dict[int, Simulator] = {}
        self._folders: dict[int, Folder] = {}
        self._stays = factory.is_stock  # It never changes the working directory.

    def open(self) -> None:
        self._usage = Usage(self.count, watch=not (self._factory.is_stock or self._factory.keeps_to_np_random))
        try:
            for lane in range(self.count):
                self.rebuild(lane)
                if lane == 0:
                    self.spaces, self.traits = self.require("describe", [0])[0]
                    self._given_spaces = self.spaces
                    step_bytes = sum(part.nbytes for part in self.spaces.blank(1).parts())
                    require_ram(ENV_BYTES + 4 * step_bytes, self.count, "env.num_envs")
        except BaseException:
            self.close()
            raise

    def rebuild(self, lane: int) -> None:
        self._close(lane)
        self._folders[lane] = self._factory.folder()
        try:
            with self._folders[lane]:
                simulator = Simulator(self._factory, self._given_spaces, self._usage, self._plan.keep_info)
        except UsageError:
            raise
        except (Exception, SystemExit) as error:
            raise failure_of(error, "reset") from error
        self._simulators[lane] = simulator
        self._usage.members[lane] = simulator.generators

    def call(self, method: str, calls: Calls) -> list[Any]:
        function = getattr(Simulator, method)
        simulators = self._simulators
        results = []
        failed = False
        for lane, value in calls:
            try:
                if self._stays:
                    results.append(function(simulators[lane], value))
                else:
                    with self._folders[lane]:
                        results.append(function(simulators[lane], value))
            except SeveralAgents:
                raise
            except (Exception, SystemExit) as error:
                results.append(failure_of(error, method))
                failed = True
        if failed:
            raise SomeFailed(results)
        return results

    def close(self) -> None:
        for lane in reversed(list(self._simulators)):
            self._close(lane)

    def _close(self, lane: int) -> None:
        """A failure here costs nothing that the env has given."""
        try:
            if lane in self._simulators:
                with self._folders[lane]:
                    self._simulators.pop(lane).close()
        except (Exception, SystemExit) as error:
            logger.warning("The env failed in close(): %s.", describe_with_place(error), extra={"once": True})
