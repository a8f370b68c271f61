"""How a call of the function becomes a launch of its kernel."""

from dataclasses import dataclass, field
from typing import Any


@dataclass(frozen=True)
class Step:
    """A call of a view method of `torch.Tensor`."""

    method: str
    #: Numbers, and SymPy expressions of sizes.
    arguments: tuple[Any, ...]


Path = tuple[Step, ...]


@dataclass(frozen=True)
class Slot:
    """A tensor or a Python value that a call has: an argument, a constant of the function, or a result."""

    name: str
    #: None for a Python value.
    dtype: Any = None
    #: Numbers, and SymPy expressions of sizes.
    shape: tuple[Any, ...] = ()
    #: A constant tensor, or a Python value, which may be such an expression.
    value: Any = None
    is_written: bool = False


@dataclass(frozen=True)
class Binding:
    """What a port is given: a view of a slot's tensor, in the port's own shape."""

    port: str
    slot: int
    path: Path = ()
    shape: tuple[Any, ...] = ()


@dataclass
class Convention:
    #: The pytrees of the arguments and of the result.
    argument_structure: Any
    result_structure: Any
    #: The leaves of the arguments, then constants and results.
    slots: list[Slot] = field(default_factory=list)
    argument_count: int = 0
    bindings: list[Binding] = field(default_factory=list)
    #: The slot of each leaf of the result.
    results: list[int] = field(default_factory=list)
    #: What the trace has assumed of the sizes, in SymPy.
    conditions: list[Any] = field(default_factory=list)
    #: The name of each symbol.
    size_names: dict[Any, str] = field(default_factory=dict)

    def add(self, name: str, dtype: Any = None, shape: tuple[Any, ...] = (), value: Any = None) -> int:
        self.slots.append(Slot(name, dtype, shape, value))
        return len(self.slots) - 1
