"""Choosing where a batch of envs lives: in this process, in subprocesses, or in one vector env."""

from contextlib import closing

from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.stepping.batch import EnvBatch, Episodes
from rltrain.envs.stepping.local import ENV_BYTES, LocalPool
from rltrain.envs.stepping.recalling import Recalling
from rltrain.envs.stepping.vector.batch import VectorEnvs
from rltrain.randomness.seeds import Stream
from rltrain.spaces import Spaces
from rltrain.system.ram import require_ram

PROCESS_BYTES = 30_000_000  # The least that one takes.


def make_batch(factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None = None) -> EnvBatch:
    """With no `spaces`, they are read from the first env.

    A vector env cannot give each episode a seed of its own, so outside training each of its lanes is a separate env.
    """
    if episodes.stream != Stream.TRAINING_EPISODES:
        factory = factory.changed(subtract_idle=False, finite_horizon=False)
    envs = _plain_batch(factory.changed(history=0, clock=None), count, episodes, spaces and spaces.plain)
    spaces = envs.spaces.recalling(factory.history, factory.clock)
    return envs if spaces.recall is None else Recalling(envs, spaces)


def _plain_batch(factory: EnvFactory, count: int, episodes: Episodes, spaces: Spaces | None) -> EnvBatch:
    key = "env.num_envs" if episodes.total is None else "trainer.eval_envs"
    batch: EnvBatch
    if factory.vector and episodes.stream == Stream.TRAINING_EPISODES:
        with closing(make_batch(factory, 1, Episodes(0, Stream.PROBE), spaces)) as lane:
            require_ram(4 * sum(part.nbytes for part in lane.spaces.blank(1).parts()), count, key)
        batch = VectorEnvs(factory, count, episodes, lane.spaces, lane.traits)
    elif factory.subprocess:
        from rltrain.envs.stepping.processes import ProcessPool, worker_count  # Most runs need no loky.

        require_ram(ENV_BYTES + PROCESS_BYTES * worker_count(factory, count) // count, count, key)
        batch = ProcessPool(factory, count, episodes, spaces)
    else:
        require_ram(ENV_BYTES, count, key)
        batch = LocalPool(factory, count, episodes, spaces)
    batch.open()
    return batch
