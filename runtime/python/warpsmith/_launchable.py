"""What the modules that import torch need of a `Kernel`, which imports them on first use."""

from collections.abc import Hashable
from typing import Any, Protocol
from weakref import WeakValueDictionary

from warpsmith._description import Argument


class Launchable(Hashable, Protocol):
    name: str
    arguments: tuple[Argument, ...]
    #: In `kernels_by_key`.
    _key: str

    def __call__(self, /, *arguments: Any, **keywords: Any) -> None: ...

    def _run(self, arguments: tuple[Any, ...], keywords: dict[str, Any]) -> dict[str, Any]: ...


#: A traced graph can carry a string, but not an object.
kernels_by_key: "WeakValueDictionary[str, Launchable]" = WeakValueDictionary()
