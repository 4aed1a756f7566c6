"""The two places where separate envs can live: in this process, or each in a subprocess."""

import contextlib
import logging
import pickle
import time
import traceback
from typing import Any

from rltrain import generators, seeds
from rltrain.envs.batch import EnvBatch, EnvFailure, Episodes, Hung
from rltrain.envs.contract import failure_of
from rltrain.envs.factory import EnvFactory
from rltrain.envs.randomness import Usage
from rltrain.envs.separate import Calls, SeparateEnvs, SomeFailed
from rltrain.envs.simulator import Simulator
from rltrain.errors import UsageError, describe_with_place
from rltrain.spaces import Spaces
from rltrain.system.ram import require_ram
from rltrain.system.workers import Worker, WorkerDied

logger = logging.getLogger(__name__)

# The least that a copy takes.
ENV_BYTES = 8_000
PROCESS_BYTES = 30_000_000


def make_batch(factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None = None) -> EnvBatch:
    """With no `spaces`, they are read from the first env."""
    key = "env.num_envs" if episodes.total is None else "trainer.eval_envs"
    require_ram(PROCESS_BYTES if factory.subprocess else ENV_BYTES, count, key)
    batch = (ProcessPool if factory.subprocess else LocalPool)(factory, count, episodes, spaces)
    batch.open()
    return batch


class LocalPool(SeparateEnvs):
    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None) -> None:
        super().__init__(factory, count, episodes)
        self._given_spaces = spaces
        self._simulators: dict[int, Simulator] = {}

    def open(self) -> None:
        self._usage = Usage(self.count, watch=not self._factory.is_stock)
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
        try:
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
                results.append(function(simulators[lane], value))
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
                self._simulators.pop(lane).close()
        except (Exception, SystemExit) as error:
            logger.warning("The env failed in close(): %s.", describe_with_place(error), extra={"once": True})


class ProcessPool(SeparateEnvs):
    def __init__(self, factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None) -> None:
        super().__init__(factory, count, episodes)
        self._given_spaces = spaces
        self._workers: dict[int, Worker] = {}

    def open(self) -> None:
        try:
            self._launch(list(range(self.count)))
        except BaseException:
            self.close()
            raise

    def rebuild(self, lane: int) -> None:
        self._workers[lane].close()
        self._launch([lane])

    def call(self, method: str, calls: Calls) -> list[Any]:
        values = dict(calls)
        for lane, value in values.items():
            self._workers[lane].send("call", method, value)
        start = time.monotonic()
        results = [self._receive(lane, start, self._patience(method, value)) for lane, value in values.items()]
        for result in results:
            if isinstance(result, UsageError):
                raise result
        if any(isinstance(result, EnvFailure) for result in results):
            raise SomeFailed(results)
        return results

    def close(self) -> None:
        Worker.close_all(self._workers.values())
        self._workers = {}

    def _launch(self, lanes: list[int]) -> None:
        plan = self._plan
        for lane in lanes:
            seed = seeds.integer(plan.seed, seeds.Stream.WORKERS, plan.stream, lane)
            self._workers[lane] = Worker(_Remote, self._factory, self._given_spaces, plan.keep_info, seed)
        for result in self._attempt("describe", dict.fromkeys(lanes)).values():
            if isinstance(result, EnvFailure):
                raise result
            self.spaces, self.traits = result
        self._given_spaces = self.spaces

    def _patience(self, method: str, value: Any) -> float | None:
        """In seconds. Making the env may take any time."""
        timeout = self._factory.step_timeout
        if timeout is None or method == "describe":
            return None
        return timeout * (1 + len(value["actions"])) if method == "restore" else timeout

    def _receive(self, lane: int, start: float, patience: float | None) -> Any:
        worker = self._workers[lane]
        if patience is not None and not worker.pipe.poll(max(start + patience - time.monotonic(), 0)):
            worker.kill()
            return Hung(f"env {lane} did not answer within env.step_timeout={self._factory.step_timeout:g} seconds")
        try:
            return worker.receive()
        except WorkerDied as error:
            failure = EnvFailure(f"the process of env {lane} {error}")
            failure.__cause__ = error
            return failure


class _Remote:
    """A pool of one, in a worker. It gives its errors back, with their tracebacks as notes."""

    def __init__(self, factory: EnvFactory, spaces: Spaces | None, keep_info: bool, seed: int) -> None:
        # The parent keeps the episodes, and sends their seeds.
        self._pool = LocalPool(factory, 1, Episodes(seed=0, keep_info=keep_info), spaces)
        self._factory = factory
        self._seed = seed
        self._opened: contextlib.ExitStack | None = None

    def call(self, method: str, value: Any) -> Any:
        try:
            if self._opened is None:
                self._open()
            (result,) = self._pool.call(method, [(0, value)])
        except (SomeFailed, EnvFailure, UsageError) as error:
            failure = error.results[0] if isinstance(error, SomeFailed) else error
            failure.add_note(f"In the env's process:\n{''.join(traceback.format_exception(failure))}")
            return failure
        if method == "step" and result.info:
            return result._replace(info={key: item for key, item in result.info.items() if _can_be_sent(item)})
        return result

    def close(self) -> None:
        self._pool.close()

    def _open(self) -> None:
        self._factory.import_code()  # First, since it may bring in torch and so its generator.
        self._opened = contextlib.ExitStack()
        self._opened.enter_context(generators.seeded(self._seed))
        self._pool.open()


def _can_be_sent(value: Any) -> bool:
    try:
        pickle.dumps(value)
    except Exception:
        return False
    return True
