import itertools

import pytest
import torch

import rltrain
from rltrain.cli import main
from rltrain.networks import BoardLines
from tests.helpers import check_exact, tiny


def test_each_cell_reads_the_four_lines_through_it():
    board = torch.rand(2, 3, 5, 6)
    lines = BoardLines((3, 5, 6), channels=4, reach=2).lines(board).view(2, 5, 6, 4, 3, 5)
    directions = enumerate([(0, 1), (1, 0), (1, 1), (1, -1)])
    for row, column, (line, (down, right)), offset in itertools.product(range(5), range(6), directions, range(-2, 3)):
        y, x = row + down * offset, column + right * offset
        expected = board[:, :, y, x] if 0 <= y < 5 and 0 <= x < 6 else -1
        assert (lines[:, row, column, line, :, offset + 2] == expected).all()


@pytest.mark.parametrize(
    ("words", "encoder"),
    [
        (["env=open_spiel:connect_four"], "BoardLines"),
        (["env=pettingzoo:classic/connect_four-v3"], "BoardLines"),
        (["env=open_spiel:connect_four", "network=grid_cnn"], "GridCNN"),
        (["env=open_spiel:chess"], "auto_encoder"),
    ],
)
def test_auto_reads_small_boards_by_their_lines(words, encoder):
    run_dir = rltrain.train(*words, "trainer.total_steps=2", "env.num_envs=2", "trainer.eval_episodes=0").run_dir
    assert f"rltrain.networks.{encoder}" in (run_dir / "config.yaml").read_text()


def test_a_board_resumes_exactly_and_is_exported(monkeypatch):
    pytest.importorskip("onnxruntime")
    words = [*tiny("mmd", "open_spiel:connect_four"), "env.num_envs=3", "network=board", "agent.lr=0.02"]
    check_exact(monkeypatch, words, stops=[48])
    for name in "board.onnx", "board.c":  # An export fails unless it acts as the policy does.
        assert main(["export", "cut", "--trust-code", "--output", name]) == 0
