"""Networks: what the `network` config group builds, and the value heads."""

from rltrain.networks.encoders import BoardLines, GridCNN, ImpalaCNN, NatureCNN, SmallCNN, auto_encoder
from rltrain.networks.heads import CategoricalHead, Head, ImplicitHead, QuantileHead, ScalarHead
from rltrain.networks.network import Net, NetworkSettings

Network = NetworkSettings  # The name under which configs know it.

__all__ = [
    "BoardLines",
    "CategoricalHead",
    "GridCNN",
    "Head",
    "ImpalaCNN",
    "ImplicitHead",
    "NatureCNN",
    "Net",
    "Network",
    "NetworkSettings",
    "QuantileHead",
    "ScalarHead",
    "SmallCNN",
    "auto_encoder",
]
