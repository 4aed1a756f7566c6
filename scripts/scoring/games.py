"""Rivals and judges for the games of the score tables."""

import functools
from pathlib import Path
from typing import Any

import numpy as np

import rltrain

SIMULATIONS = 100
LINES = [(0, 1, 2), (3, 4, 5), (6, 7, 8), (0, 3, 6), (1, 4, 7), (2, 5, 8), (0, 4, 8), (2, 4, 6)]


def mcts(env: Any) -> int:
    """OpenSpiel's own, with the settings of its example: random rollouts, and solved positions backed up."""
    import pyspiel

    seed = int(np.random.randint(2**31))
    bot = pyspiel.MCTSBot(env.game, pyspiel.RandomRolloutEvaluator(1, seed), 2.0, SIMULATIONS, 1000, True, seed, False)
    return bot.step(env.state)


def against_mcts(run_dir: Path) -> float:
    """The share of 200 games from each seat that it wins, where a draw counts half."""
    return _evaluated(run_dir, "--episodes=200", "--against=scoring.games:mcts")["metrics"][
        "score_against.scoring.games:mcts"
    ]


def sum_of_two(run_dir: Path) -> float:
    return 2 * _evaluated(run_dir, "--episodes=500")["return_mean"]


def _evaluated(run_dir: Path, *options: str) -> dict[str, Any]:
    from scoring import runs  # A run that only plays against `mcts` needs none of the scripts' other parts.

    return runs.score(run_dir, *options)


def losing_lines(run_dir: Path) -> int:
    """Of all the games of tic-tac-toe that an opponent could play against the policy, from either seat."""
    policy = rltrain.load_policy(run_dir, trust_code=True)

    @functools.cache
    def count(board: tuple[int, ...], mover: int, own: int) -> int:
        if any(all(board[square] == 3 - mover for square in line) for line in LINES):
            return int(mover == own)
        squares = np.array(board).reshape(3, 3)
        moves = np.flatnonzero(squares == 0).tolist()
        if moves and mover == own:
            seen = {
                "observation": np.stack([squares == own, squares == 3 - own], -1),
                "action_mask": squares.ravel() == 0,
            }
            moves = [policy.act(seen, agent=f"player_{own}")]
        return sum(count((*board[:move], mover, *board[move + 1 :]), 3 - mover, own) for move in moves)

    return count((0,) * 9, 1, 1) + count((0,) * 9, 1, 2)
