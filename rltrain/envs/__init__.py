"""Making, stepping and restoring Gymnasium envs. Nothing here imports torch, so workers start quickly."""

from rltrain.envs.factory import EnvFactory
from rltrain.envs.pools import EnvFailure, Pool, make_pool
from rltrain.envs.wrappers import Atari, KeepFeatures

__all__ = ["Atari", "EnvFactory", "EnvFailure", "KeepFeatures", "Pool", "make_pool"]
