"""What an env observes and accepts, as plain data that a snapshot can hold."""

from rltrain.spaces.actions import Actions
from rltrain.spaces.leaves import Leaf, Misfit
from rltrain.spaces.numbers import FLOAT32_MAX
from rltrain.spaces.observations import Channels, Spaces, image_layout, leaves_of

__all__ = ["FLOAT32_MAX", "Actions", "Channels", "Leaf", "Misfit", "Spaces", "image_layout", "leaves_of"]
