"""Encoders as people write them."""

import random

from torch import nn


class Pretrained(nn.Sequential):
    """A frozen part, and one that goes on learning."""

    def __init__(self, shape):
        super().__init__(nn.Linear(shape[0], 4), nn.BatchNorm1d(4).requires_grad_(False), nn.Linear(4, 4))
        nn.init.constant_(self[0].requires_grad_(False).weight, 0.3)
        nn.init.constant_(self[2].weight, 0.7)


class Normed(nn.Sequential):
    def __init__(self, shape):
        super().__init__(nn.Linear(shape[0], 4), nn.BatchNorm1d(4))


class Attending(nn.Module):
    def __init__(self, shape):
        super().__init__()
        self.embed = nn.Linear(1, 8)

    def forward(self, x):
        tokens = self.embed(x[:, None, :, None])
        return nn.functional.scaled_dot_product_attention(tokens, tokens, tokens)


class Impure(nn.Linear):
    ever = 0

    def __init__(self, shape, how):
        super().__init__(shape[0], 4)
        self.how, self.calls = how, 0

    def forward(self, x):
        if self.how == "attribute":
            self.calls += 1
            return super().forward(x) * (self.calls < 1000)
        if self.how == "global":
            Impure.ever += 1
            return super().forward(x) + 1 / Impure.ever
        return super().forward(x) * (random.random() < 0.999)


class Dropping(nn.Sequential):
    """It draws on torch's global generator."""

    def __init__(self, shape):
        super().__init__(nn.Linear(shape[0], 6), nn.Dropout(0.3))
