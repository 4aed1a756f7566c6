"""The network for sets and graphs. Reordering a set only reorders its codes, and padding has no effect."""

from collections.abc import Sequence

import torch
from torch import Tensor, nn

from rltrain.networks.set_features import Edges, Elements, Picked

MESSAGE_WIDTH = 16


class Messages(nn.Module):
    """What each node hears along its edges: first along those that end at it, and then along those that begin there."""

    def __init__(self, width: int, edge_features: int) -> None:
        super().__init__()
        self.from_nodes = nn.ModuleList(nn.Linear(width, MESSAGE_WIDTH) for _ in range(2))
        self.from_edges = nn.ModuleList(
            nn.Linear(edge_features, MESSAGE_WIDTH, bias=False) for _ in range(2 * bool(edge_features))
        )
        self.into = nn.Linear(2 * MESSAGE_WIDTH, width, bias=False)

    def forward(self, codes: Tensor, edges: Tensor) -> Tensor:
        exists = edges[..., :1]
        ends = [edges[..., column, None].long() for column in (1, 2)]
        heard = []
        for way, (source, target) in enumerate((ends, ends[::-1])):
            said = self.from_nodes[way](codes)
            messages = said.gather(1, source.expand(-1, -1, MESSAGE_WIDTH))
            if self.from_edges:
                messages = messages + self.from_edges[way](edges[..., 3:])
            total = torch.zeros_like(said).scatter_add(
                1, target.expand(-1, -1, MESSAGE_WIDTH), messages.relu() * exists
            )
            degree = torch.zeros_like(said[..., :1]).scatter_add(1, target, exists)
            heard.append(
                total * degree.clamp(min=1.0).rsqrt()
            )  # Between a sum, which counts, and a mean, which is tame.
        return self.into(torch.cat(heard, -1))


class SetEncoder(nn.Module):
    """Each element gets a code from its own features and the `context`. In each round it then also hears the mean and
    the maximum of every set's codes (Zaheer et al., 2017), and its neighbours' (Gilmer et al., 2017)."""

    def __init__(self, shapes: Sequence[Elements], context: int, width: int, rounds: int) -> None:
        super().__init__()
        self._sets = [place for place, shape in enumerate(shapes) if not isinstance(shape, Edges)]
        self._graphs = {
            self._sets.index(place - 1): place for place, shape in enumerate(shapes) if isinstance(shape, Edges)
        }
        self.picked = next(
            (number for number, place in enumerate(self._sets) if isinstance(shapes[place], Picked)), None
        )
        self.width = 2 * width * len(self._sets)

        def for_each_set(inputs: Sequence[int], bias: bool) -> nn.ModuleList:
            return nn.ModuleList(nn.Linear(size, width, bias=bias) for size in inputs)

        count = len(self._sets)
        own = [[shapes[place].width - 1 for place in self._sets], *[[width] * count] * rounds]
        self.own = nn.ModuleList(for_each_set(sizes, bias=False) for sizes in own)
        self.shared = nn.ModuleList(
            for_each_set([size] * count, bias=True) for size in [context, *[self.width] * rounds]
        )
        self.messages = nn.ModuleList(
            nn.ModuleList(Messages(width, shapes[place].width - 3) for place in self._graphs.values())
            for _ in range(rounds)
        )

    def forward(self, features: Sequence[Tensor], context: Tensor) -> tuple[Tensor, list[Tensor], list[Tensor]]:
        """A summary [B, width] of all sets, each one's codes [B, room, set width], and where those exist."""
        exists = [features[place][..., :1] for place in self._sets]
        codes = [features[place][..., 1:] for place in self._sets]
        rounds = zip(self.own, self.shared, [(), *self.messages], strict=True)
        for number, (own, shared, messages) in enumerate(rounds):
            sums = [mine(x) + ours(context)[:, None] for mine, ours, x in zip(own, shared, codes, strict=True)]  # type: ignore[call-overload]
            for (graph, place), hear in zip(self._graphs.items(), messages, strict=False):
                sums[graph] = sums[graph] + hear(codes[graph], features[place])
            news = [x.relu() * flags for x, flags in zip(sums, exists, strict=True)]
            codes = [old + new for old, new in zip(codes, news, strict=True)] if number else news
            context = torch.cat([_pooled(x, flags) for x, flags in zip(codes, exists, strict=True)], -1)
        return context, codes, exists


def _pooled(codes: Tensor, exists: Tensor) -> Tensor:
    """Codes are never negative, and are 0 for padding. So an empty set gives 0."""
    return torch.cat([codes.sum(1) / exists.sum(1).clamp(min=1.0), codes.amax(1)], -1)
