"""Image encoders. Each is built from a (channels, height, width) shape and gives one flat row per image."""

from typing import Annotated

import torch
from annotated_types import Le
from torch import Tensor, nn
from torch.nn.functional import pad

from rltrain.errors import UsageError
from rltrain.marks.ranges import NonNegative, PositiveInt

NATURE_SMALLEST_SIDE = 36
Width = Annotated[PositiveInt, Le(4096)]


def auto_encoder(shape: tuple[int, ...]) -> nn.Module:
    """The Nature CNN for frames, one convolution for small grids, and nothing for a vector."""
    if len(shape) == 1:
        return nn.Identity()
    return NatureCNN(shape) if min(shape[1:]) >= NATURE_SMALLEST_SIDE else GridCNN(shape, channels=16)


class NatureCNN(nn.Sequential):
    """Mnih et al. (2015)."""

    def __init__(self, shape: tuple[int, ...]) -> None:
        _require_image(shape, "nature_cnn", NATURE_SMALLEST_SIDE)
        super().__init__(
            *(nn.Conv2d(shape[0], 32, 8, stride=4), nn.ReLU()),
            *(nn.Conv2d(32, 64, 4, stride=2), nn.ReLU()),
            *(nn.Conv2d(64, 64, 3), nn.ReLU()),
            nn.Flatten(),
        )


class SmallCNN(nn.Sequential):
    """Three strided convolutions that a CPU can afford.

    Stacked frames differ in few pixels, and those show all that moves. So each channel's difference from the mean of
    the channels is added `contrast` more times.
    """

    def __init__(self, shape: tuple[int, ...], *, contrast: NonNegative) -> None:
        _require_image(shape, "small_cnn", NATURE_SMALLEST_SIDE)
        super().__init__(
            *(nn.Conv2d(shape[0], 16, 4, stride=4), nn.ReLU()),
            *(nn.Conv2d(16, 32, 4, stride=2), nn.ReLU()),
            *(nn.Conv2d(32, 32, 3, stride=2), nn.ReLU()),
            nn.Flatten(),
        )
        self.contrast = contrast

    def forward(self, input: Tensor) -> Tensor:
        return super().forward(input + self.contrast * (input - input.mean(1, keepdim=True)))


class GridCNN(nn.Sequential):
    """One 3x3 convolution, as for MinAtar (Young and Tian, 2019)."""

    def __init__(self, shape: tuple[int, ...], *, channels: Width) -> None:
        _require_image(shape, "grid_cnn", 3)
        super().__init__(nn.Conv2d(shape[0], channels, 3), nn.ReLU(), nn.Flatten())


class BoardLines(nn.Module):
    """For a game's board, where one piece in a line can decide everything.

    Each cell reads the four lines through it: its row, its column and both diagonals. One set of filters serves every
    cell and direction, so a threat that is learned anywhere is seen everywhere. The result holds the sum of the cells'
    codes in each column and row, and a short code for each cell.
    """

    DIRECTIONS = (0, 1), (1, 0), (1, 1), (1, -1)
    OFF_BOARD = -1.0
    OF_A_CELL = 2

    def __init__(self, shape: tuple[int, ...], *, channels: Width, reach: Annotated[PositiveInt, Le(32)]) -> None:
        _require_image(shape, "board", 3)
        super().__init__()
        planes, height, width = shape
        self.sides = height, width
        count = planes * height * width
        places = pad(torch.arange(count).view(shape), [reach] * 4, value=count)
        offsets = torch.arange(-reach, reach + 1)
        rows, columns = torch.arange(height)[:, None, None] + reach, torch.arange(width)[:, None] + reach
        lines = [places[:, rows + down * offsets, columns + right * offsets] for down, right in self.DIRECTIONS]
        self.places = nn.Buffer(torch.stack(lines).permute(2, 3, 0, 1, 4).flatten(), persistent=False)
        self.along = nn.Linear(planes * len(offsets), channels)
        self.joined = nn.Linear(channels, channels)
        self.around = nn.Linear(len(lines) * self.along.in_features, channels)  # It tells the directions apart.
        self.position = nn.Parameter(torch.zeros(height * width, channels))
        self.cell = nn.Linear(channels, self.OF_A_CELL)

    def forward(self, board: Tensor) -> Tensor:
        lines = self.lines(board)
        found = self.along(lines).relu().sum(2)
        codes = (self.joined(found) + self.around(lines.flatten(2)) + self.position).relu().unflatten(1, self.sides)
        return torch.cat([part.flatten(1) for part in (codes.sum(1), codes.sum(2), self.cell(codes))], 1)

    def lines(self, board: Tensor) -> Tensor:
        """[B, cells, directions, planes * the length of a line]."""
        read = pad(board.flatten(1), [0, 1], value=self.OFF_BOARD).index_select(1, self.places)
        return read.unflatten(1, (len(self.position), len(self.DIRECTIONS), self.along.in_features))


class ImpalaCNN(nn.Sequential):
    """The residual network of Espeholt et al. (2018): each stage halves the image."""

    def __init__(self, shape: tuple[int, ...], *, channels: list[Width]) -> None:
        _require_image(shape, "impala", 3)
        stages = [
            nn.Sequential(
                _conv(before, after), nn.MaxPool2d(3, stride=2, padding=1), _Residual(after), _Residual(after)
            )
            for before, after in zip([shape[0], *channels], channels, strict=False)
        ]
        super().__init__(*stages, nn.ReLU(), nn.Flatten())


class _Residual(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.first = _conv(channels, channels)
        self.second = _conv(channels, channels)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.second(self.first(x.relu()).relu())


def _conv(inputs: int, outputs: int) -> nn.Conv2d:
    return nn.Conv2d(inputs, outputs, 3, padding=1)


def _require_image(shape: tuple[int, ...], name: str, side: int) -> None:
    if len(shape) != 3 or min(shape[1:]) < side:
        found = "no image" if len(shape) != 3 else f"images of {shape[1]}x{shape[2]}"
        raise UsageError(
            f"network={name} needs images of at least {side}x{side}, but the env gives {found}. Use network=auto."
        )
