"""Numbers as people read them, in whatever units they come."""


def figure(value: float) -> str:
    """With one decimal, or with three significant digits where that would show fewer."""
    if abs(value) >= 1e9:
        return f"{value:.4g}"
    if abs(value) >= 10 or value == 0:
        return f"{value + 0.0:.1f}"
    return f"{value:.3g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
