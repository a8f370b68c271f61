"""Adds `experts_implementation="warpsmith"` to transformers, which has no entry points, as soon as that is imported.

`warpsmith.pth` imports this whenever Python starts, so it must stay this small and import nothing.
"""

from __future__ import annotations

import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Sequence
    from importlib.machinery import ModuleSpec
    from types import ModuleType
    from typing import Any

#: The modules that have a registry of implementations, and its name.
_REGISTRIES = {
    "transformers.integrations.moe": "ALL_EXPERTS_FUNCTIONS",
    "transformers.integrations.finegrained_fp8": "ALL_FP8_EXPERTS_FUNCTIONS",
}
_forward: Callable[..., Any] | None = None


def _experts_forward(*arguments: Any, **keywords: Any) -> Any:
    """Finds the plug-in as the servers find theirs, and keeps it, since `torch.compile` cannot trace the search."""
    global _forward
    if _forward is None:
        from importlib.metadata import distribution

        _forward = distribution("warpsmith").entry_points["experts_forward"].load()
    return _forward(*arguments, **keywords)


def _register(module: ModuleType, name: str) -> None:
    if (registry := getattr(module, _REGISTRIES[name], None)) is not None:
        registry.register("warpsmith", _experts_forward)


class _RegisterAfterImport:
    def find_spec(self, name: str, path: Sequence[str] | None, target: ModuleType | None = None) -> ModuleSpec | None:
        if name not in _REGISTRIES:
            return None
        others = (finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec"))
        spec: Any = next((found for finder in others if (found := finder.find_spec(name, path, target))), None)
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_then_register(module: ModuleType) -> None:
            execute(module)
            # A loader may serve other modules too.
            if module.__name__ == name:
                _register(module, name)

        spec.loader.exec_module = execute_then_register
        return spec  # type: ignore[no-any-return]


sys.meta_path.insert(0, _RegisterAfterImport())
for _name in _REGISTRIES.keys() & sys.modules.keys():
    _register(sys.modules[_name], _name)
