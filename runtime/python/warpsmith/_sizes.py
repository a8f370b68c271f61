"""The labels of a tensor argument's axes, such as "T * 8 + 1"."""

import re
from collections.abc import Mapping
from typing import Any

#: A size is `times * symbol + plus`.
Size = tuple[str, int, int]


def parse_size(label: str) -> Size:
    """The symbol is empty for a size that only the runtime can work out."""
    parts = re.fullmatch(r"(\w+)(?: \* (\d+))?(?: \+ (\d+))?", label)
    return (parts[1], int(parts[2] or 1), int(parts[3] or 0)) if parts else ("", 1, 0)


def evaluate_size(label: int | str, symbols: Mapping[str, Any]) -> Any:
    """None if the symbols do not give it."""
    if isinstance(label, int):
        return label
    symbol, times, plus = parse_size(label)
    return times * symbols[symbol] + plus if symbol in symbols else None
