"""What a kernel says of itself, and of a call."""

from dataclasses import dataclass, field
from typing import Literal

Role = Literal["input", "output", "scalar"]


@dataclass(frozen=True)
class Argument:
    name: str
    role: Role
    dtype: str
    #: Each axis is a number, or the name of a size that is given at launch.
    shape: tuple[int | str, ...]
    optional: bool
    #: Of an optional scalar.
    default: float | None


@dataclass(frozen=True)
class Variant:
    index: int
    name: str
    arch: str
    launches: int


@dataclass(frozen=True)
class Launch:
    #: As a profiler shows it.
    entry_point: str
    #: In a kernel with stages, the stage and the variant that it chose.
    stage: str | None
    stage_variant: str | None
    grid: tuple[int, int, int]
    threads: int
    cluster: int
    shared_bytes: int


@dataclass(frozen=True)
class Plan:
    """What a call would do."""

    variant: Variant
    workspace_bytes: int
    #: In the order in which they start.
    launches: tuple[Launch, ...] = field(default=(), compare=False)
