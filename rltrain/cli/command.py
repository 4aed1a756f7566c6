"""Reads the command line, runs what it asks for, and turns the outcome into an exit status."""

import argparse
import io
import re
import signal
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path

from rltrain.cli.after_training import SUBCOMMANDS
from rltrain.cli.arguments import Parser
from rltrain.cli.help import help_text
from rltrain.cli.imports import preload
from rltrain.config import experiments, trees, yaml_files
from rltrain.config.compose import Composer
from rltrain.config.overrides import unquote
from rltrain.config.resolving import resolve
from rltrain.errors import Interrupted, TrainingError, UsageError
from rltrain.system.paths import absolute
from rltrain.text.escapes import printable, printable_lines


def main(arguments: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")  # For accents on a terminal that has none.
    warnings.formatwarning = _format_warning
    try:
        _run(sys.argv[1:] if arguments is None else arguments)
    except (UsageError, TrainingError) as error:
        print(printable_lines(f"Error: {error}"), file=sys.stderr)
        return 2 if isinstance(error, UsageError) else 1
    except KeyboardInterrupt as stop:
        return 128 + (stop.number if isinstance(stop, Interrupted) else signal.SIGINT)
    except OSError as error:  # Such as an output that cannot be written.
        print(printable_lines(f"Error: {error}"), file=sys.stderr)
        return 1
    return 0


def _format_warning(message: Warning | str, category: type[Warning], *_: object, **__: object) -> str:
    """A library's warning may quote a saved setting. Gymnasium's also come in colour."""
    text = re.sub(r"\x1b\[\d+m", "", str(message)).removeprefix("WARN: ")
    return printable_lines(f"{category.__name__}: {text}") + "\n"


def _run(arguments: Sequence[str]) -> None:
    if arguments and arguments[0] == "check":
        return _check(arguments[1:])
    if arguments and arguments[0] in SUBCOMMANDS:
        return SUBCOMMANDS[arguments[0]](arguments[1:])
    parser = Parser(prog="rltrain", add_help=False, allow_abbrev=False)
    parser.add_argument("words", nargs="*")
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="version", version=f"rltrain {metadata.version('rltrain')}")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", choices=["job"])
    parser.add_argument("-p", "--package")
    parser.add_argument("--resolve", action="store_true")
    parser.add_argument("-cd", "--config-dir", type=absolute)
    parser.add_argument("-cn", "--config-name", default="config")
    options = parser.parse_intermixed_args(arguments)
    composer, words = _composer(options)
    if options.help:
        print(help_text(composer))
        return
    if (options.package or options.resolve) and not options.cfg:
        raise UsageError("--package and --resolve go with --cfg job.")
    with experiments.expanded(composer, words, options.multirun) as words:
        if options.cfg:
            _show_config(composer, words, options)
        else:
            _train(composer, words, options.multirun)


def _composer(options: argparse.Namespace) -> tuple[Composer, list[str]]:
    """With the words. An experiment file that is named as the whole config becomes the first of them."""
    path = Path(options.config_dir or "", f"{options.config_name.removesuffix('.yaml')}.yaml")
    if options.config_dir and options.config_name != "config" and path.is_file() and experiments.is_plain(path):
        return Composer(options.config_dir), [str(path), *options.words]
    return Composer(options.config_dir, options.config_name), options.words


def _train(composer: Composer, words: Sequence[str], multirun: bool) -> None:
    preload("rltrain.jobs.running")
    from rltrain.jobs.running import run_job
    from rltrain.sweeps import stored

    paths = [absolute(unquote(word.partition("=")[2])) for word in words if word.startswith("resume=")]
    if not (multirun or (paths and stored.exists(paths[-1]))):
        run_job(composer, composer.parse(words))
        return
    from rltrain.sweeps.sweep import resume_sweep, run_sweep

    if multirun:
        run_sweep(composer, words)
    else:
        resume_sweep(paths[-1], words)


def _check(arguments: Sequence[str]) -> None:
    parser = Parser(prog="rltrain check", description="Try an env for a few seconds, and say what is wrong with it.")
    parser.add_argument("words", nargs="+", metavar="KEY=VALUE", help="env=ID, and any other settings")
    parser.add_argument("-cd", "--config-dir", type=absolute, metavar="DIR")
    parser.add_argument("-cn", "--config-name", default="config", metavar="NAME")
    options = parser.parse_intermixed_args(arguments)
    preload("rltrain.jobs.checkup")
    from rltrain.jobs.checkup import check_env

    composer, words = _composer(options)
    with experiments.expanded(composer, words) as words:
        for name, finding in check_env(composer, composer.parse(words)):
            print(printable(f"{name}: {finding}"), flush=True)


def _show_config(composer: Composer, words: Sequence[str], options: argparse.Namespace) -> None:
    given = composer.parse(words)
    if path := given.paths.get("resume"):
        raise UsageError(f"--cfg job shows the config of a new run. That of {path} is in its config.yaml.")
    config = composer.compose(given)
    shown = trees.get(resolve(config) if options.resolve else config, options.package or "")
    if shown is trees.ABSENT:
        raise UsageError(f"The config has no {options.package}.")
    print(yaml_files.dump(shown), end="")
