"""Keeps messages short enough that the remedy at their end is never cut off."""

from collections.abc import Sequence


def quoted(value: str) -> str:
    return f'"{value}"' if len(value) <= 200 else f'"{value[:200]}..."'


def listing(items: Sequence[str], limit: int = 8, between: str = ", ") -> str:
    more = f" and {len(items) - limit} more" if len(items) > limit else ""
    return between.join(items[:limit]) + more
