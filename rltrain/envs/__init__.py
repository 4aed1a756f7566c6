"""Making, stepping and restoring Gymnasium envs. Nothing here imports torch, so workers start quickly."""

from rltrain.envs.failures import EnvFailure
from rltrain.envs.making.factory import EnvFactory
from rltrain.envs.making.wrappers import Atari, KeepFeatures
from rltrain.envs.stepping.batch import EnvBatch, Episodes, EpisodesLost, Finished
from rltrain.envs.stepping.pools import make_batch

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
