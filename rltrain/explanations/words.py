"""An explanation in sentences, for the terminal and for the page."""

from collections.abc import Iterator

from rltrain import measures
from rltrain.explanations.importance import is_clear
from rltrain.measures import RETURN
from rltrain.text.figures import counted, figure
from rltrain.types import State

MOST_TOLD = 8  # Inputs.


def summary(facts: State) -> Iterator[str]:
    yield from scores(facts)
    if effects := facts["importance"]:
        yield ""
        yield "The return that is lost when each input is scrambled:"
        width = max(len(effect["name"]) for effect in effects[:MOST_TOLD])
        yield from (f"  {effect['name']:<{width}}  {lost(effect)}" for effect in effects[:MOST_TOLD])
        yield matters(effects)
    if tree := facts["tree"]:
        yield ""
        yield from verdict(facts)
        yield from (f"  {line}" for line in _branches(tree["root"]))
    yield from facts["left_out"]


def scores(facts: State) -> Iterator[str]:
    earned = measures.show(RETURN, facts["return_mean"], facts["confidence_interval"])
    yield f"On {counted(facts['episodes'], 'episode')} of {facts['env_id']}, the policy earns {earned} on average."
    yield from (f"The policy's {measures.show_limit(*pair)}." for pair in facts["constraints"].items())
    for name, own in facts["baselines"].items():
        lead = own["differences"][RETURN]
        by = measures.show(RETURN, lead["mean"], lead["confidence_interval"], signed=True)
        yield f"The baseline {name} earns {figure(own['return_mean'])} on those, so the policy differs by {by}."
        yield from (f"That baseline's {measures.show_limit(*pair)}." for pair in own.get("constraints", {}).items())


def lost(effect: State) -> str:
    return measures.show(RETURN, effect["effect"], effect["confidence_interval"])


def matters(effects: list[State]) -> str:
    return f"Of {counted(len(effects), 'input')}, {sum(map(is_clear, effects))} had a clear effect on these episodes."


def verdict(facts: State) -> Iterator[str]:
    tree = facts["tree"]
    earned = measures.show(RETURN, tree["return_mean"], tree["confidence_interval"])
    size = f"{tree['leaves']} {'leaf' if tree['leaves'] == 1 else 'leaves'}"
    yield f"A tree of {size} earns {earned} when it plays, where the policy earns {figure(facts['return_mean'])}."
    if tree["return_mean"] < facts["return_mean"]:
        floor = f"one constant action or random play, the better of which earns {figure(tree['floor'])}"
        yield f"It keeps {tree['share_kept']:.0%} of what the policy gains over {floor}."
    yield from (f"The tree's {measures.show_limit(*pair)}." for pair in tree["constraints"].items())
    if tree["is_faithful"]:
        yield "So it is a good stand-in for the policy."
    else:
        yield "So it is a poor stand-in: it gives only a rough idea of the policy, and should not be used in its place."


def question(node: State) -> str:
    return f"{node['input']} is " + (node["equals"] if "equals" in node else f"at most {node['at_most']:.12g}")


def action(node: State) -> str:
    return ", ".join(f"{name} = {x if isinstance(x, str) else format(x, '.12g')}" for name, x in node["action"].items())


def _branches(node: State) -> Iterator[str]:
    if "action" in node:
        yield action(node)
        return
    for words, branch in (f"if {question(node)}:", node["then"]), ("otherwise:", node["otherwise"]):
        yield words
        yield from (f"  {line}" for line in _branches(branch))
