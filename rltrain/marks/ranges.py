"""Number types for constructor arguments. The config check enforces their bounds before anything is built."""

import math
from typing import Annotated

from annotated_types import Ge, Gt, Le, Lt

Count = Annotated[int, Ge(0)]
PositiveInt = Annotated[int, Ge(1)]
Hold = Annotated[int, Ge(1), Le(1_000_000)]
Finite = Annotated[float, Gt(-math.inf), Lt(math.inf)]
NonNegative = Annotated[float, Ge(0)]
Positive = Annotated[float, Gt(0)]
Fraction = Annotated[float, Ge(0), Le(1)]
PositiveFraction = Annotated[float, Gt(0), Le(1)]
Decay = Annotated[float, Ge(0), Lt(1)]

MOST_EPISODES = 1_000_000  # In one evaluation.
