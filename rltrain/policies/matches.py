"""`rltrain evaluate` for a game."""

import statistics
import sys
from typing import Annotated, Any

from annotated_types import Le

from rltrain.config.values import validate
from rltrain.envs import EnvFailure, video
from rltrain.envs.games.factory import GameFactory
from rltrain.envs.games.survey import survey_copies
from rltrain.envs.survey import Ask
from rltrain.errors import TrainingError, UsageError
from rltrain.games.lineup import Cast
from rltrain.games.referee import Referee
from rltrain.jobs import findings
from rltrain.jobs.games import casting
from rltrain.jobs.games.trained import players_of
from rltrain.jobs.running import one_at_a_time
from rltrain.jobs.trained import Trained
from rltrain.marks.ranges import MOST_EPISODES, Count, PositiveInt
from rltrain.measures import RETURN
from rltrain.policies.stage import Request, env_settings, on_one_thread
from rltrain.randomness.seeds import Stream
from rltrain.system.paths import check_output


def evaluate_game(trained: Trained, request: Request) -> dict[str, Any]:
    """In a contest, each side plays the request's episodes against each rival."""
    game = trained.game
    assert game is not None
    for name, is_asked in {"--trace": request.trace, "A backtest": isinstance(request.episodes, list | tuple)}.items():
        if is_asked:
            raise UsageError(f"{name} is for one agent, and this run has several. Leave it out.")
    if request.video is not None:
        check_output(request.video, (".mp4", ".gif"))
    trainer = trained.config["trainer"]
    settings = {
        "seed": validate("seed", request.seed, [Count]),
        "episodes": validate("episodes", request.episodes, [Annotated[PositiveInt, Le(MOST_EPISODES)]]),
        "envs": trainer["eval_envs"],
        "max_steps": trainer["eval_max_steps"],
    }
    own = players_of(trained, request.sample)
    if request.sample and not all(player.samples for player in own.values()):
        raise UsageError("This agent's policy is no distribution, so in a game it cannot be sampled. Leave that out.")
    with one_at_a_time(), on_one_thread():
        try:
            factory = GameFactory.of(trained.evaluation_factory(env_settings(request.words))[0])
            copies = survey_copies(factory, Ask())
            for fault in findings.faults(copies, several=False):
                print(f"Warning: {fault}", file=sys.stderr)
            referee = casting.referee_for(game, factory, copies, trained.other, **settings)
            referee = referee.on(Stream.FRESH_EPISODES, settings["episodes"])
            rivals = casting.rivals_for(referee, request.baselines, trained.other)
            if request.video is not None:
                with video.writer(request.video, video.frame_rate(factory)) as add_frame:
                    referee.film(_filmed(referee, own, list(rivals.values())), add_frame, request.video_episodes)
            card = referee.card(own, rivals)
        except EnvFailure as error:
            raise TrainingError(f"The evaluation stopped: {error}.") from error
    measures = card.measures
    return measures.summary() | {
        "constraints": {},
        "constraints_met": None,
        "return_std": statistics.pstdev(measures.returns),
        "confidence_interval": measures.interval(RETURN),
        "returns": measures.returns,
        "metric_intervals": {name: measures.interval(name) for name in measures.names()},
        "baselines": {name: measures.against(baseline) for name, baseline in card.baselines.items()},
        "matches": [match.row for match in card.matches],
        "env_id": factory.id,
        "step": trained.step,
    }


def _filmed(referee: Referee, own: Cast, rivals: list[Cast]) -> Cast:
    """Its first side against the first rival, or else the game as it was trained."""
    usual = {**own, **referee.opponents}
    if not (referee.game.is_contest and rivals):
        return usual
    return usual | {seat: x for seat, x in rivals[0].items() if seat not in referee.sides[0]}
