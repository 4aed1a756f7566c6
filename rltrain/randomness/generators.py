"""The random generators that a whole process shares. rltrain never draws on them, but users' envs and networks do."""

import contextlib
import copy
import pickle
import random
import re
import sys
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

import numpy as np
from gymnasium.utils import seeding
from numpy.random import mtrand

from rltrain.errors import UsageError
from rltrain.types import State

BIT_GENERATORS = {name: getattr(np.random, name) for name in ("MT19937", "PCG64", "PCG64DXSM", "Philox", "SFC64")}
_GYMNASIUM_GENERATOR = seeding.np_random


class Source(NamedTuple):
    """A generator whose state can be taken out and put back."""

    get: Callable[[], Any]
    put: Callable[[Any], Any]
    fresh: Callable[[int], Any]  # The state for a seed.
    dump: Callable[[Any], Any] = lambda state: state  # As a snapshot can hold it.
    load: Callable[[Any], Any] = lambda saved: saved

    def fingerprint(self, state: Any) -> bytes:
        return pickle.dumps(self.dump(state))


def bit_generator(saved: State) -> np.random.BitGenerator:
    generator = BIT_GENERATORS[saved["bit_generator"]](0)
    generator.state = saved
    return generator


def sources() -> dict[str, Source]:
    """torch's count only once something has imported it."""
    found = {
        # Swapping the whole bit generator takes a hundredth of the time that copying its state does.
        "numpy": Source(
            mtrand.get_bit_generator,
            mtrand.set_bit_generator,
            np.random.MT19937,
            lambda g: g.state,
            bit_generator,
        ),
        "random": Source(random.getstate, random.setstate, lambda seed: random.Random(seed).getstate()),
    }
    if (torch := sys.modules.get("torch")) is not None:
        found["torch"] = _torch_source(torch, torch.default_generator)
        for index, generator in enumerate(torch.cuda.default_generators):  # There are none until CUDA is in use.
            found[f"cuda{index}"] = _torch_source(torch, generator)
    return found


def state_dict() -> State:
    state = {name: source.dump(source.get()) for name, source in sources().items()}
    return state | {"numpy": np.random.get_state(legacy=False)}  # With the spare normal number that it may hold.


def load_state_dict(state: State) -> None:
    """This process may have more sources than the state, or fewer."""
    for name in state:
        if not re.fullmatch(r"numpy|random|torch|cuda\d+", name):
            raise UsageError(f"The snapshot has the state of an unknown random generator, {name!r}.")
    for name, source in sources().items():
        if name in state:
            source.put(source.load(state[name]))
    if "numpy" in state:
        np.random.set_state(state["numpy"])


@contextlib.contextmanager
def seeded(seed: int) -> Iterator[None]:
    """Inside, all of them follow from `seed`. So does a Gymnasium space that was given no seed.

    Afterwards they are as they were, so the block changes no random number outside it.
    """
    before = [(source, source.get()) for source in sources().values()]
    numpy_state = np.random.get_state(legacy=False)
    hook = seeding.np_random
    try:
        for source, _ in before:
            source.put(source.fresh(seed))
        seeding.np_random = _gymnasium_generator
        with _seeding_cuda_at_its_start(seed):
            yield
    finally:
        seeding.np_random = hook
        for source, state in before:
            source.put(state)
        np.random.set_state(numpy_state)


@contextlib.contextmanager
def _seeding_cuda_at_its_start(seed: int) -> Iterator[None]:
    """For a block that is the first to use CUDA. Until then torch queues seeds, and a new one replaces the caller's."""
    torch = sys.modules.get("torch")
    if torch is None or not torch.cuda.is_available() or torch.cuda.is_initialized():
        yield
        return
    if not hasattr(torch.cuda, "_lazy_seed_tracker"):  # It is private, and the only way to keep the caller's seed.
        torch.cuda.manual_seed_all(seed)
        yield
        return
    theirs = copy.copy(torch.cuda._lazy_seed_tracker)
    torch.cuda.manual_seed_all(seed)
    try:
        yield
    finally:
        torch.cuda._lazy_seed_tracker = theirs
        for call in theirs.get_calls() if torch.cuda.is_initialized() else ():
            if call:
                call[0]()


def _gymnasium_generator(seed: int | None = None) -> tuple[np.random.Generator, int]:
    return _GYMNASIUM_GENERATOR(int(np.random.randint(2**31)) if seed is None else seed)


def _torch_source(torch: Any, generator: Any) -> Source:
    def fresh(seed: int) -> Any:
        return torch.Generator(generator.device).manual_seed(seed).get_state()

    return Source(generator.get_state, generator.set_state, fresh, lambda state: state.numpy(), torch.tensor)
