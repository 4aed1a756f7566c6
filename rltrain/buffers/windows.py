"""N-step returns over a replay buffer's rows."""

from rltrain.system.jit import jit
from rltrain.types import Array

NO_STEP = 0
STEP = 1
TERMINAL = 2
"""What a replay row holds: an observation alone, a step, or a step that terminated."""


@jit
def n_step_windows(
    slots: Array,
    stride: int,
    kinds: Array,
    rewards: Array,
    n_step: int,
    gamma: float,
    totals: Array,
    discounts: Array,
    following: Array,
) -> None:
    """Fill in the discounted reward, the discount and the next observation's slot for the window from each of `slots`.

    A lane's rows are `stride` apart in a ring. A window stops after a termination, and at a row with no step, which
    holds an episode's last observation or the lane's newest one.
    """
    for i, slot in enumerate(slots):
        total = 0.0
        discount = 1.0
        length = 0
        while length < n_step and kinds[slot] != NO_STEP:
            total += discount * rewards[slot]
            discount *= gamma
            length += 1
            is_last = kinds[slot] == TERMINAL
            slot = slot + stride if slot + stride < len(kinds) else slot + stride - len(kinds)
            if is_last:
                discount = 0.0
                break
        totals[i] = total
        discounts[i] = discount
        following[i] = slot
