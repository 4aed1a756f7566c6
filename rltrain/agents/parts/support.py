"""The warning for a categorical support that is too narrow."""

import logging

logger = logging.getLogger(__name__)


class SupportWatch:
    """Warns once when, over some hundred updates, much of the targets' mass is at or past the support's edge.

    It changes no result, so it is not saved: a resumed run may warn again.
    """

    THRESHOLD = 0.2
    RATE = 0.01

    def __init__(self) -> None:
        self._average = 0.0
        self._warned = False

    def see(self, overflow: float) -> None:
        self._average += self.RATE * (overflow - self._average)
        if self._average > self.THRESHOLD and not self._warned:
            self._warned = True
            logger.warning(
                "Value targets are piling up at the edge of the support, so returns are being clipped. "
                "Widen agent.head.v_min and agent.head.v_max, or lower agent.reward_scale."
            )
