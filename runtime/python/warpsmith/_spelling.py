"""Reads a spec's words as the compiler does, from the compiler's own table of type names."""

from functools import cache
from pathlib import Path


def plain(value: object) -> object:
    """What stands in JSON for a torch or NumPy type, or for a NumPy number."""
    if isinstance(value, type):
        return value.__name__
    return value.tolist() if hasattr(value, "tolist") else str(value)


def fold(word: str) -> str:
    return word.strip().lower().replace("-", "_").replace(" ", "_")


@cache
def _type_names() -> dict[str, str]:
    lines = Path(__file__).with_name("type_names.txt").read_text().splitlines()
    return {spelling: line.split()[0] for line in lines if not line.startswith("#") for spelling in line.split()}


def spells(value: object, choice: str) -> bool:
    """Whether `compile` would read `value` as this choice or type."""
    if isinstance(value, int | float):
        return f"{value:g}" == choice
    word = fold(value if isinstance(value, str) else str(plain(value)))
    name = _type_names().get(word.rpartition(".")[2].replace("_", ""))
    # Frameworks have no unsigned e4m3, so they hold such scales as e4m3.
    return choice in (word, name, f"u{name}")
