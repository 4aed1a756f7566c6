"""The subcommands that work on what training left: evaluate, explain, export, record, report and list."""

import argparse
import contextlib
import json
import math
import re
import shlex
import sys
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from rltrain.cli.arguments import Parser
from rltrain.cli.imports import preload
from rltrain.errors import UsageError, needing_extra
from rltrain.marks.ranges import MOST_EPISODES
from rltrain.system.paths import absolute
from rltrain.text.escapes import printable
from rltrain.text.figures import figure

if TYPE_CHECKING:
    from rltrain.jobs.trained import Trained


def evaluate(arguments: Sequence[str]) -> None:
    parser = _policy_parser("evaluate", "Play fresh episodes with the greedy policy.")
    _add_play_options(parser, "100")
    parser.add_argument("--sample", action="store_true", help="draw actions as training does, not greedily")
    parser.add_argument("--trace", type=absolute, metavar="FILE.csv", help="write a row for each step")
    parser.add_argument("--video", type=absolute, metavar="FILE", help="an .mp4 or .gif of the first episodes")
    parser.add_argument("--video-episodes", type=_at_least(1), default=1, metavar="N", help="default: 1")
    options = parser.parse_intermixed_args(arguments)
    preload("rltrain.policies.evaluation")
    from rltrain.policies.evaluation import evaluate_policy
    from rltrain.policies.stage import Request

    with contextlib.redirect_stdout(sys.stderr):  # Whatever the env prints must not spoil the JSON.
        trained = _trained(options.path, options)
        request = Request(
            words=options.words,
            episodes=options.episodes or 100,
            seed=options.seed,
            trace=options.trace,
            sample=options.sample,
            baselines={name: name for name in options.baseline},
            video=options.video,
            video_episodes=options.video_episodes,
        )
        found = evaluate_policy(trained, request)
    if options.json:
        print(json.dumps(found))
        return
    which = f"The {trained.which} policy{', sampled' if options.sample else ''}"
    where = " ".join([found["env_id"], *(word for word in options.words if not word.startswith("env="))])
    where += f", against {found['matches'][0]['against']}" if found.get("matches") else ""
    print(printable(f"{which}, from step {found['step']:,}, on {len(found['returns'])} episodes of {where}:"))
    for line in _score_lines(found):
        print(printable(line))
    if options.video:
        print(f"The video is {options.video}")
    if options.trace:
        print(f"The trace is {options.trace}")


def explain(arguments: Sequence[str]) -> None:
    parser = _policy_parser("explain", "Show what a policy does and which inputs it relies on.")
    _add_play_options(parser, "5 to 100, by their length")
    parser.add_argument("--output", "-o", type=absolute, default=Path("explain.html"), metavar="FILE.html")
    parser.add_argument("--leaves", type=_at_least(1), default=8, metavar="N", help="the tree's most; default: 8")
    options = parser.parse_intermixed_args(arguments)
    preload("rltrain.policies.evaluation")
    with needing_extra("report", "rltrain explain"):
        from rltrain.explanations import words
        from rltrain.explanations.writing import write_explanation
    with contextlib.redirect_stdout(sys.stderr):
        facts = write_explanation(
            _trained(options.path, options),
            options.output,
            words=options.words,
            episodes=options.episodes,
            seed=options.seed,
            baselines={name: name for name in options.baseline},
            leaves=options.leaves,
        )
    lines = [json.dumps(facts)] if options.json else [*words.summary(facts), "", f"The page is {options.output}"]
    print("\n".join(map(printable, lines)))


def _score_lines(found: dict[str, Any]) -> Iterator[str]:
    from rltrain import measures
    from rltrain.measures.matches import show_matches

    returns = found["returns"]
    yield f"  mean {figure(found['return_mean'])}, standard deviation {figure(found['return_std'])}"
    yield f"  lowest {figure(min(returns))}, highest {figure(max(returns))}"
    if interval := found["confidence_interval"]:
        yield f"  95% confidence interval of the mean: {figure(interval[0])} to {figure(interval[1])}"
    for name in measures.foremost(found["metrics"], measures.Objective()):
        yield f"  {name} {measures.show(name, found['metrics'][name], found['metric_intervals'][name])}"
    for name, own in found["constraints"].items():
        price = "" if own["price"] is None else f"; in training, its price was {figure(own['price'])}"
        yield f"  {measures.show_limit(name, own)}{price}"
    for name, baseline in found["baselines"].items():
        yield from measures.show_baseline(name, baseline, measures.Objective())
    yield from show_matches(found.get("matches", []))


def export(arguments: Sequence[str]) -> None:
    parser = _policy_parser("export", "Write the greedy policy as ONNX or as C, and check that it acts the same.")
    parser.add_argument("--output", "-o", type=absolute, default=Path("policy.onnx"), metavar="FILE.onnx|FILE.c")
    parser.add_argument("--opset", type=_at_least(1), metavar="N", help="of an ONNX file; default: 18")
    options = parser.parse_args(arguments)
    with needing_extra("export", "rltrain export"):
        from rltrain.exports.writing import export_policy
    with contextlib.redirect_stdout(sys.stderr):
        text = export_policy(_trained(options.path, options), options.output, options.opset)
    print(text)


def record(arguments: Sequence[str]) -> None:
    parser = Parser(prog="rltrain record", description="Play episodes, and write them as a Minari data set.")
    parser.add_argument("words", nargs="+", metavar="PATH | env=ID", help="a run or a snapshot, and any env.KEY=VALUE")
    parser.add_argument("--policy", metavar="random|MODULE:FUNCTION", help="play this in place of a trained policy")
    parser.add_argument("--episodes", type=_at_least(1, MOST_EPISODES), default=100, metavar="N", help="default: 100")
    parser.add_argument("--output", "-o", type=absolute, required=True, metavar="DIR", help="a new directory")
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="S", help="picks the episodes; default: 0")
    parser.add_argument("--sample", action="store_true", help="draw actions as training does, not greedily")
    _add_policy_options(parser)
    parser.add_argument("-cd", "--config-dir", type=absolute, metavar="DIR", help="with --policy, your own env files")
    options = parser.parse_intermixed_args(arguments)
    has_path = not re.match(r"[+~]*(eval_)?env\b[^=/]*=", options.words[0])
    if has_path == bool(options.policy) or (options.policy and (options.sample or options.best or options.last)):
        raise UsageError(
            "Give either a run's PATH, with --sample or --last if you like, or env=ID with --policy random or "
            "--policy MODULE:FUNCTION."
        )
    preload("rltrain.policies.evaluation")
    with needing_extra("data", "rltrain record"):
        from rltrain.policies.recording import Order, record_policy, record_rule
    from rltrain.config.compose import Composer

    order = Order(words=options.words[has_path:], output=options.output, episodes=options.episodes, seed=options.seed)
    if has_path:
        trained = _trained(absolute(options.words[0]), options)
        written = record_policy(trained, options.sample, order)
    else:
        written = record_rule(options.policy, Composer(options.config_dir), order)
    count = len(written.returns)
    mean = figure(sum(written.returns) / count)
    print(printable(f"Wrote {count:,} episodes, with {written.steps:,} steps and a mean return of {mean}."))
    print(printable(f"To learn from them, add data.path={shlex.quote(str(options.output))} to a training command."))


def report(arguments: Sequence[str]) -> None:
    parser = Parser(prog="rltrain report", description="Compare runs, grouped over seeds.")
    parser.add_argument("directories", nargs="+", type=absolute, metavar="DIR", help="runs, sweeps, or folders of them")
    parser.add_argument("--output", "-o", type=absolute, default=Path("report.html"), metavar="FILE.html")
    parser.add_argument("--csv", type=absolute, metavar="FILE.csv", help="also write the table")
    parser.add_argument("--plots", type=absolute, metavar="DIR", help="also write each plot as a file there")
    parser.add_argument("--plot-format", choices=["png", "svg"], default="png")
    parser.add_argument("--objective", metavar="NAME", help="rank by return or a metric; --objective=-NAME minimizes")
    parser.add_argument(
        "--compare", action="append", default=[], metavar="KEY", help="compare its values side by side, as env.kwargs"
    )
    options = parser.parse_intermixed_args(arguments)
    with needing_extra("report", "rltrain report"):
        from rltrain.reports.report import Outputs, write_report
    outputs = Outputs(options.output, options.csv, options.plots, options.plot_format)
    write_report(options.directories, outputs, options.objective, options.compare)


def list_runs(arguments: Sequence[str]) -> None:
    parser = Parser(prog="rltrain list", description="List past runs.")
    parser.add_argument("directories", nargs="*", type=absolute, metavar="DIR", help="where to look; default: runs")
    parser.add_argument("--json", action="store_true", help="print a JSON list with an object for each run")
    options = parser.parse_intermixed_args(arguments)
    from rltrain.reports import listing

    rows = listing.find_runs(options.directories or [path for path in [absolute("runs")] if path.is_dir()])
    if options.json:
        print(json.dumps(rows))
    else:
        listing.show(rows)


SUBCOMMANDS = {
    "evaluate": evaluate,
    "explain": explain,
    "export": export,
    "record": record,
    "report": report,
    "list": list_runs,
}


def _policy_parser(name: str, description: str) -> Parser:
    parser = Parser(prog=f"rltrain {name}", description=description)
    parser.add_argument("path", type=absolute, metavar="PATH", help="a run directory or a snapshot")
    _add_policy_options(parser)
    return parser


def _add_play_options(parser: Parser, usual_episodes: str) -> None:
    parser.add_argument(
        "words", nargs="*", metavar="env.KEY=VALUE", help="changes to the env, such as env.kwargs.size=9"
    )
    parser.add_argument(
        *("--baseline", "--against"),
        action="append",
        default=[],
        metavar="random|MODULE:FUNCTION|RUN",
        help="also score this; repeatable",
    )
    parser.add_argument(
        "--episodes",
        type=_episodes,
        metavar="N|FILE",
        help=f"a number, or a YAML or JSON list with each one's options for reset; default: {usual_episodes}",
    )
    parser.add_argument("--seed", type=_at_least(0), default=0, metavar="S", help="picks the episodes; default: 0")
    parser.add_argument("--json", action="store_true", help="print JSON, and nothing else")


def _episodes(text: str) -> Any:
    from rltrain.config import yaml_files

    if not text.startswith("[") and Path(text).suffix.lower() not in (".yaml", ".yml", ".json"):
        return _at_least(1, MOST_EPISODES)(text)
    try:
        listed = text if text.startswith("[") else yaml_files.read_text(absolute(text))
        found = yaml_files.parse_any(listed, Path("the list" if listed is text else text))
    except UsageError as error:
        raise argparse.ArgumentTypeError(str(error)) from error
    if not (found and isinstance(found, list)):
        raise argparse.ArgumentTypeError("must hold a list of options for reset, as in [{start: 1}, {start: 169}]")
    return found


def _add_policy_options(parser: Parser) -> None:
    parser.add_argument("--last", action="store_true", help="a run's newest weights, not its chosen policy")
    parser.add_argument("--best", action="store_true", help="the weights in best/, even if the run has not ended")
    parser.add_argument("--trust-code", action="store_true", help="let the saved config run code that is not built in")


def _trained(path: Path, options: argparse.Namespace) -> "Trained":
    from rltrain.jobs.trained import Trained
    from rltrain.runs.snapshots import which_policy

    return Trained(path, which_policy(options.best, options.last), options.trust_code, "--trust-code")


def _at_least(least: int, most: float = math.inf) -> Callable[[str], int]:
    def convert(text: str) -> int:
        if not text.isdecimal() or not least <= int(text) <= most:
            limit = f" and at most {most:,}" if most < math.inf else ""
            raise argparse.ArgumentTypeError(f"must be a whole number of at least {least}{limit}, not {text}")
        return int(text)

    return convert
