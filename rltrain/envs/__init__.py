"""Making, stepping and restoring Gymnasium envs. Nothing here imports torch, so workers start quickly."""

from rltrain.envs.batch import EnvBatch, EnvFailure, Episodes, EpisodesLost, Finished
from rltrain.envs.factory import EnvFactory
from rltrain.envs.pools import make_batch
from rltrain.envs.wrappers import Atari, KeepFeatures

__all__ = [
    "Atari",
    "EnvBatch",
    "EnvFactory",
    "EnvFailure",
    "Episodes",
    "EpisodesLost",
    "Finished",
    "KeepFeatures",
    "make_batch",
]
