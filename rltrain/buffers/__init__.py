"""Experience storage. `ReplayBuffer` is the library for any data; the rest is what the `buffer` group builds."""

from rltrain.buffers.base import Buffer
from rltrain.buffers.hindsight import HindsightReplay
from rltrain.buffers.library import NotEnoughData, ReplayBuffer, Sample, Spec
from rltrain.buffers.replay import PrioritizedReplay, UniformReplay
from rltrain.buffers.rollout import Rollout

__all__ = [
    "Buffer",
    "HindsightReplay",
    "NotEnoughData",
    "PrioritizedReplay",
    "ReplayBuffer",
    "Rollout",
    "Sample",
    "Spec",
    "UniformReplay",
]
