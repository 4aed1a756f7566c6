"""`rltrain evaluate`: a policy's scores on episodes that neither training nor its evaluations have seen."""

import statistics
from typing import Any

from rltrain.config.values import validate
from rltrain.envs import video
from rltrain.jobs.trained import Trained
from rltrain.marks.ranges import Count
from rltrain.measures import RETURN, limits
from rltrain.policies.matches import evaluate_game
from rltrain.policies.stage import Request, staged
from rltrain.policies.traces import write_trace
from rltrain.system.paths import check_output


def evaluate_policy(trained: Trained, request: Request) -> dict[str, Any]:
    if trained.game is not None:
        return evaluate_game(trained, request)
    seed = validate("seed", request.seed, [Count])
    for path, suffixes in (request.video, (".mp4", ".gif")), (request.trace, (".csv",)):
        if path is not None:
            check_output(path, suffixes)
    actor = trained.actor(seed=seed)
    choose = trained.chooser(actor, request.sample)
    with staged(trained, request, actor.policy.memory_size, recalls=False) as stage:
        evaluator = stage.evaluator
        if request.video is not None:
            twin = trained.chooser(trained.actor(seed=seed), request.sample)  # It draws the same numbers.
            with video.writer(request.video, video.frame_rate(evaluator.factory)) as add_frame:
                evaluator.film(twin, add_frame, request.video_episodes)
        if request.trace is None:
            own = stage.measures(evaluator(choose))
        else:
            own, episodes = stage.taping(lambda taped: taped(choose))
            write_trace(request.trace, episodes, evaluator.spaces)
        baselines = {name: stage.measures(evaluator.baseline(rule)) for name, rule in evaluator.baselines.items()}
    return own.summary() | {
        **limits.standing(stage.limits, own, trained.prices),
        "return_std": statistics.pstdev(own.returns),
        "confidence_interval": own.interval(RETURN),
        "returns": own.returns,
        "metric_intervals": {name: own.interval(name) for name in own.names()},
        "baselines": {name: limits.against(stage.limits, own, baseline) for name, baseline in baselines.items()},
        "env_id": evaluator.factory.id,
        "step": trained.step,
    }
