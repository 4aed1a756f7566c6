"""The subcommands that work on what training left: evaluate, export and report."""

import argparse
import json
import math
from collections.abc import Callable, Sequence
from pathlib import Path

from rltrain.cli.arguments import Parser
from rltrain.cli.imports import preload
from rltrain.errors import needing_extra
from rltrain.figures import figure
from rltrain.ranges import MOST_EPISODES
from rltrain.system.paths import absolute
from rltrain.text import printable


def evaluate(arguments: Sequence[str]) -> None:
    parser = _policy_parser("evaluate", "Play fresh episodes with the greedy policy.")
    parser.add_argument("--episodes", type=_at_least(1, MOST_EPISODES), default=100, metavar="N", help="default: 100")
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="S", help="picks the episodes; default: 0")
    parser.add_argument("--video", type=absolute, metavar="FILE", help="an .mp4 or .gif of the first episodes")
    parser.add_argument("--video-episodes", type=_at_least(1), default=1, metavar="N", help="default: 1")
    parser.add_argument("--json", action="store_true", help="print JSON, and nothing else")
    options = parser.parse_args(arguments)
    preload("rltrain.policies.evaluation")
    from rltrain.policies.evaluation import evaluate_policy

    found = evaluate_policy(
        options.path,
        episodes=options.episodes,
        seed=options.seed,
        best=options.best,
        trust_code=options.trust_code,
        video_path=options.video,
        video_episodes=options.video_episodes,
    )
    if options.json:
        print(json.dumps(found))
        return
    which = "best" if options.best else "last"
    print(
        printable(
            f"The {which} policy, from step {found['step']:,}, on {options.episodes} episodes of {found['env_id']}:"
        )
    )
    returns = found["returns"]
    interval = found["confidence_interval"]
    print(f"  mean {figure(found['return_mean'])}, standard deviation {figure(found['return_std'])}")
    print(f"  lowest {figure(min(returns))}, highest {figure(max(returns))}")
    if interval:
        print(f"  95% confidence interval of the mean: {figure(interval[0])} to {figure(interval[1])}")
    if options.video:
        print(f"The video is {options.video}")


def export(arguments: Sequence[str]) -> None:
    parser = _policy_parser("export", "Write the greedy policy as ONNX, and check it in ONNX Runtime.")
    parser.add_argument("--output", "-o", type=absolute, default=Path("policy.onnx"), metavar="FILE.onnx")
    options = parser.parse_args(arguments)
    with needing_extra("export", "rltrain export"):
        from rltrain.policies.export import export_policy
    print(export_policy(options.path, options.output, best=options.best, trust_code=options.trust_code))


def report(arguments: Sequence[str]) -> None:
    parser = Parser(prog="rltrain report", description="Compare runs, grouped over seeds.")
    parser.add_argument("directories", nargs="+", type=absolute, metavar="DIR", help="runs, sweeps, or folders of them")
    parser.add_argument("--output", "-o", type=absolute, default=Path("report.html"), metavar="FILE.html")
    parser.add_argument("--csv", type=absolute, metavar="FILE.csv", help="also write the table")
    parser.add_argument("--plots", type=absolute, metavar="DIR", help="also write each plot as a file there")
    parser.add_argument("--plot-format", choices=["png", "svg"], default="png")
    options = parser.parse_args(arguments)
    with needing_extra("report", "rltrain report"):
        from rltrain.reports.report import write_report
    write_report(options.directories, options.output, options.csv, options.plots, options.plot_format)


SUBCOMMANDS = {"evaluate": evaluate, "export": export, "report": report}


def _policy_parser(name: str, description: str) -> Parser:
    parser = Parser(prog=f"rltrain {name}", description=description)
    parser.add_argument("path", type=absolute, metavar="PATH", help="a run directory or a snapshot")
    parser.add_argument("--best", action="store_true", help="the policy that evaluated best, not the last")
    parser.add_argument("--trust-code", action="store_true", help="let the saved config run code that is not built in")
    return parser


def _at_least(least: int, most: float = math.inf) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            limit = f" and at most {most:,}" if most < math.inf else ""
            raise argparse.ArgumentTypeError(f"must be a whole number of at least {least}{limit}, not {text}")
        return int(text)

    return convert
