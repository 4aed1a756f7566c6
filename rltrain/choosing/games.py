"""The one candidate that `agent=auto` trains in a game. It follows from how the agents' returns are related."""

import math

from rltrain.choosing.candidate import Candidate, Given, number
from rltrain.envs.games.survey import GameSurvey
from rltrain.errors import UsageError
from rltrain.spaces import Spaces, image_layout

LONGEST_FOR_MMD = 20  # Simultaneous steps. Longer games of that kind are about control, which suits PPO.
LEAST_DISCOUNT = 0.9
OPEN_ENDED_DISCOUNT = 0.99
SHORTEST_ROLLOUT = 16
LARGEST_BOARD = 1000  # Cells times planes. The cost of reading its lines grows with that.


def for_game(found: GameSurvey, given: Given, chooser: str) -> Candidate:
    if chooser != "auto":
        raise UsageError(f"agent={chooser} is for one agent, and {found.factory.id} has several. Use agent=auto.")
    game, seen = found.game, found.seen
    is_discrete = all(team.spaces.actions.is_one_choice and not team.spaces.picked for team in game.learners)
    is_about_moves = game.roster.takes_turns or seen.length <= LONGEST_FOR_MMD
    if game.kind == "competition" and game.is_self_play and is_discrete and is_about_moves:
        agent, preset, copies, rollout = "mmd", "hidden_game" if game.hides else "open_game", 128, 8192
        why = "mmd, whose self-play settles toward an equilibrium"
    else:
        agent, preset, copies, rollout = "ppo", "teams", 32, 4096
        why = "ppo, with a pool of its earlier policies to spar with" if game.is_self_play else "ppo, for each team"
    is_board = game.roster.takes_turns and all(_sees_a_board(team.spaces) for team in game.learners)
    is_board &= not any(key.startswith(("network.encoder", "choices.network")) for key in given)
    preset = "board_game" if is_board and preset == "open_game" else preset
    copies = int(number(given, "env.num_envs", 1 if found.copies.company.alone else copies))
    lanes = copies * min(len(team.seats) for team in game.learners)
    steps = max(-(-int(max(rollout, number(given, "agent.batch_size", 0))) // lanes), SHORTEST_ROLLOUT)
    values: Given = {"env.num_envs": copies, "buffer.rollout_steps": steps}
    if agent == "ppo":
        values["agent.gamma"] = _discount(found)
    reasons = {"chose": why}
    if is_board:
        values["choices.network"] = "board"
        reasons["network"] = "an encoder that reads along the lines of a board, because it sees one"
    return Candidate(agent, agent, f"auto/{preset}", values, reasons)


def _sees_a_board(spaces: Spaces) -> bool:
    shapes = [layout[0] for leaf in spaces.leaves if (layout := image_layout(leaf, spaces.frames, "auto"))]
    return bool(shapes) and all(math.prod(shape) <= LARGEST_BOARD for shape in shapes)


def _discount(found: GameSurvey) -> float:
    """Agents cannot see a time limit coming, so they look about an episode ahead."""
    seen = found.seen
    own_steps = seen.length * seen.moves / max(len(seen.rewards), 1) / len(found.game.roster.agents)
    whole_episode = max(1 - 1 / max(own_steps, 1), LEAST_DISCOUNT)
    is_timed = 2 * seen.cut > len(seen.lengths)
    return round(whole_episode if is_timed else max(whole_episode, OPEN_ENDED_DISCOUNT), 4)
