"""The header of a policy in C, which says what each of its arrays holds."""

import json
import re
from collections.abc import Iterator, Sequence

from rltrain.exports.c_code import Port, parameter_names, signature
from rltrain.spaces import Spaces, bounds, masks, names

MEANINGS = {
    bounds.KEY: "The lowest value that each continuous action may take in this step, and then the highest of each.",
    masks.KEY: "True for each option that is legal in this step.",
    "memory": "Pass zeros at the start of an episode, and after that the last call's next_memory.",
    "next_memory": "Keep this for the next call. It may be the same array as memory.",
}


def header(function: str, ports: list[Port], spaces: Spaces, notes: Sequence[str]) -> str:
    prefix = function.removesuffix("_act").upper()
    pairs = list(zip(ports, parameter_names(ports), strict=True))
    lines = [*notes, "", f"{function} takes one observation and gives one action, both in the env's own units."]
    lines.append("It keeps no state and uses no heap. Arrays are flat, with their last index changing fastest.")
    for (port, name), details in zip(pairs, _details(ports, spaces), strict=True):
        shape = "".join(f"[{side}]" for side in port.shape or (1,))
        lines += ["", f"{'Input' if port.is_input else 'Output'}: {port.c_type} {name}{shape}"]
        lines += [f"  {line}" for line in details]
    return "\n".join(
        [
            "/*",
            *(f" * {_harmless(line)}".rstrip() for line in lines),
            f" */\n#ifndef {prefix}_ACT_H\n#define {prefix}_ACT_H\n\n#include <stdbool.h>\n#include <stdint.h>\n",
            *(f"#define {prefix}_{name.upper()}_SIZE {port.size}" for port, name in pairs),
            '\n#ifdef __cplusplus\nextern "C" {\n#endif\n',
            f"{signature(function, ports)};",
            "\n#ifdef __cplusplus\n}\n#endif\n\n#endif\n",
        ]
    )


def _details(ports: list[Port], spaces: Spaces) -> Iterator[list[str]]:
    inputs, outputs = names.inputs(spaces), names.outputs(spaces.actions)
    stack = [f"{spaces.frames} frames, the oldest first. In each:"] if spaces.frames > 1 else []
    for number, port in enumerate(port for port in ports if port.is_input):
        own = [_described(element) for element in inputs if element.array == number]
        is_observed = number < len(spaces.observed)
        yield stack + (own or ["As the env gives it."]) if is_observed else [MEANINGS[port.name]]
    for number, part in enumerate(spaces.actions.parts):
        ranges = [f", from {low:g} to {high:g}" for low, high in zip(part.actions.low, part.actions.high, strict=True)]
        yield [_described(x) + ("" if x.values else ranges[x.index]) for x in outputs if x.array == number]
    if ports[-1].name == "next_memory":
        yield [MEANINGS["next_memory"]]


def _described(element: names.Element) -> str:
    text = f"[{element.index}] {element.name}"
    if element.labels:
        return f"{text}: {', '.join(map('{} is {}'.format, element.values, element.labels))}"
    return f"{text}, from {element.values[0]} to {element.values[-1]}" if element.values else text


def _harmless(line: str) -> str:
    """It can neither end nor nest a comment, nor continue on the next line, even through a trigraph."""
    escaped = re.sub(r"[^ -~]|\\", lambda match: json.dumps(match[0])[1:-1].replace("\\\\", "\\u005c"), line)
    return re.sub(r"\*(?=/)|/(?=\*)|\?(?=\?)", r"\g<0> ", escaped)
