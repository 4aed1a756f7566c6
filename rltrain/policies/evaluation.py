"""`rltrain evaluate`: a policy's returns on episodes that neither training nor its evaluations have seen."""

import contextlib
import statistics
import sys
from pathlib import Path
from typing import Any

import numpy as np
import torch

from rltrain import seeds
from rltrain.envs import EnvFailure, video
from rltrain.envs.probe import probe
from rltrain.errors import TrainingError
from rltrain.policies.loading import Trained
from rltrain.reports.statistics import mean_interval
from rltrain.system.paths import check_output
from rltrain.training.evaluation import Evaluator


def evaluate_policy(
    path: Path, *, episodes: int, seed: int, best: bool, trust_code: bool, video_path: Path | None, video_episodes: int
) -> dict[str, Any]:
    if video_path is not None:
        check_output(video_path, (".mp4", ".gif"))
    torch.set_num_threads(1)
    with contextlib.redirect_stdout(sys.stderr):  # Whatever the env prints must not spoil the JSON.
        trained = Trained(path, best, trust_code, "--trust-code")
        policy = trained.policy()
        factory = trained.env_factory()
        trainer = trained.config["trainer"]
        settings = {"seed": seed, "envs": trainer["eval_envs"], "max_steps": trainer["eval_max_steps"], "epsilon": 0.0}
        evaluator = Evaluator(
            factory, trained.spaces, episodes=episodes, stream=seeds.Stream.FRESH_EPISODES, **settings
        )
        try:
            findings = probe(factory)
            evaluator.alone = findings.alone is not None
            for fault in findings.faults(several=False):
                print(f"Warning: {fault}")
            if video_path is not None:
                with video.writer(video_path, video.frame_rate(factory)) as add_frame:
                    evaluator.film(policy, add_frame, video_episodes)
            played = evaluator(policy)
        except EnvFailure as error:
            raise TrainingError(f"The evaluation stopped: {error}.") from error
    assert played is not None
    returns = played.returns
    return {
        "return_mean": float(np.mean(returns)),
        "return_std": statistics.pstdev(returns),
        "confidence_interval": mean_interval(returns),
        "returns": returns,
        "env_id": trained.config["env"]["id"],
        "step": trained.step,
    }
