"""Making an export, checking it, and writing it only if it passes."""

import contextlib
import json
import re
import tempfile
from collections.abc import Iterator
from pathlib import Path

import onnx
import onnxruntime

from rltrain.agents import Policy
from rltrain.archives import write_atomically
from rltrain.config.trees import Config
from rltrain.envs.trials.touching import touching
from rltrain.errors import TrainingError, UsageError, describe, needing_extra
from rltrain.exports import checking, graph
from rltrain.exports.checking import CHECKED
from rltrain.exports.teams import ExportedTeam
from rltrain.jobs.trained import Trained
from rltrain.spaces import names
from rltrain.system.paths import check_output
from rltrain.text.escapes import printable
from rltrain.types import NO_ENV, Array, Observation

LEAST_AGREEMENT = 0.99  # Rounding may tip the choice between two actions of nearly equal value.
OPSETS = range(17, 24)


def export_policy(trained: Trained, output: Path, opset: int | None) -> str:
    """Gives the text to show."""
    check_output(output, (".onnx", ".c"))
    is_c = output.suffix.lower() == ".c"
    if opset is not None and (is_c or opset not in OPSETS):
        raise UsageError(f"--opset is for an .onnx file, and takes {OPSETS[0]} to {OPSETS[-1]}.")
    if is_c and not re.fullmatch(r"[A-Za-z][\w .-]*", output.stem, re.ASCII):
        raise UsageError(f"The name of {output} names its C function, so begin it with a letter, as in policy.c.")
    if (game := trained.game) is None:
        return _export(trained, output, opset, [])
    teams = [ExportedTeam(trained, game, team) for team in game.learners]
    return "\n".join(_export(team, team.path(output), opset, team.notes) for team in teams)


def _export(trained: Trained, output: Path, opset: int | None, notes: list[str]) -> str:
    is_c = output.suffix.lower() == ".c"
    if is_c and trained.spaces.sets:
        raise UsageError(
            "C has arrays of fixed sizes, and this policy reads sets or graphs. Export it as an .onnx file."
        )
    policy = trained.policy()
    outside = _outside_the_graph(trained)
    notes = notes + [f"Apply this to the env yourself; it is not in the export: {json.dumps(own)}" for own in outside]
    with _blaming():
        model = graph.to_onnx(policy, trained.spaces.plain, opset or graph.OPSET)
    lines = _as_c(trained, policy, model, output, notes) if is_c else _as_onnx(trained, policy, model, output, outside)
    return "\n".join(map(printable, [*lines, *notes]))


def _as_onnx(trained: Trained, policy: Policy, model: onnx.ModelProto, path: Path, outside: list[Config]) -> list[str]:
    spaces = trained.spaces.plain
    inputs, outputs = names.inputs(spaces), names.outputs(spaces.actions)
    facts = {
        "env_wrappers": outside,
        "observation_names": [element.name for element in inputs],
        "action_names": [element.name for element in outputs],
        "categories": {element.name: element.labels for element in (*inputs, *outputs) if element.labels},
    }
    about = {"env_id": trained.config["env"]["id"], "step": str(trained.step)}
    onnx.helper.set_model_props(model, about | {key: json.dumps(value) for key, value in facts.items()})
    with _blaming():
        session = onnxruntime.InferenceSession(data := model.SerializeToString(), providers=["CPUExecutionProvider"])

        def run(arrays: list[Array]) -> list[Array]:
            return session.run(None, {port.name: x for port, x in zip(model.graph.input, arrays, strict=True)})

        same = checking.agreement(run, policy, spaces, checking.made_up_observations(spaces, policy.memory_size))
    _require_agreement("ONNX Runtime", same)
    write_atomically(path, data)
    lines = [f"Wrote {path}. In ONNX Runtime it gave the policy's action for {same} of {CHECKED} inputs."]
    for title, ports in (("input", session.get_inputs()), ("output", session.get_outputs())):
        lines += [f"  {title} {port.name}: {port.type} {port.shape}" for port in ports]
    return lines


def _as_c(trained: Trained, policy: Policy, model: onnx.ModelProto, path: Path, notes: list[str]) -> list[str]:
    with needing_extra("export", "rltrain export to C"):
        from rltrain.exports import c_code, c_header
    spaces, ports = trained.spaces.plain, c_code.ports_of(model)
    function = re.sub(r"\W", "_", path.stem) + "_act"
    header = path.with_suffix(".h")
    check_output(header, (".h",))
    title = f"A policy for {trained.config['env']['id']}, from step {trained.step:,}. Written by rltrain export."
    with _blaming():
        files = {header: c_header.header(function, ports, spaces, [title, *notes])}
        files[path] = c_code.source(model, function, header.name)
    told = "There is no C compiler here, so it has not been checked. Set CC to name one."
    if compiler := c_code.c_compiler():
        observations, kind = _observations(trained, policy)
        with _blaming(), tempfile.TemporaryDirectory() as folder:
            for file, text in files.items():
                Path(folder, file.name).write_text(text)
            run = c_code.compiled(compiler, Path(folder, path.name), function, ports)
            same = checking.agreement(run, policy, spaces, observations)
        _require_agreement("The C code", same)
        told = f"Compiled, it gave the policy's action for {same} of {CHECKED} {kind}."
    for file, text in files.items():
        write_atomically(file, text.encode())
    return [f"Wrote {path} and {header.name}. {told}", f"  {c_code.signature(function, ports)};"]


def _observations(trained: Trained, policy: Policy) -> tuple[Observation[Array], str]:
    env = trained.config["env"]
    why = "the run has no env" if env["id"] == NO_ENV else "its env stands for hardware"
    if isinstance(trained, ExportedTeam):
        why = "it plays a game"
    elif env["id"] != NO_ENV and env["restore"] != "reset":
        try:
            return checking.real_observations(trained, policy), "observations from its own episodes"
        except (UsageError, TrainingError) as error:
            why = f"the env could not be played ({error})"
    return checking.made_up_observations(trained.spaces.plain, policy.memory_size), f"made-up inputs, because {why}"


def _outside_the_graph(trained: Trained) -> list[Config]:
    """In the order that they are applied. If the env cannot be made, any wrapper may matter."""
    env = trained.config["env"]
    wrappers = env["wrappers"]
    with contextlib.suppress(UsageError):
        wrappers = wrappers and [wrappers[index] for index in touching(trained.env_factory())]
    stack = {"_target_": "gymnasium.wrappers.FrameStackObservation", "stack_size": env["frame_stack"]}
    return [*([env["atari"]] if env["atari"] else []), *wrappers, *([stack] if env["frame_stack"] > 1 else [])]


def _require_agreement(runner: str, same: int) -> None:
    if same < LEAST_AGREEMENT * CHECKED:
        raise TrainingError(f"{runner} gave the policy's action only {same} of {CHECKED} times. Nothing was written.")


@contextlib.contextmanager
def _blaming() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise TrainingError(f"This policy could not be exported ({describe(error.__cause__ or error)}).") from error
