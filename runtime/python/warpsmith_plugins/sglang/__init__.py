"""The SGLang plug-in. It takes layers once their weights are loaded, before SGLang repacks them for its own kernels."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

import torch

_LOADER = "sglang.srt.model_loader.loader"
#: The device, while the loader of random weights runs. It has no step of its own between loading and repacking.
_dummy_device: ContextVar[torch.device | None] = ContextVar("dummy_device", default=None)


def _before_repacking(model: torch.nn.Module, target_device: torch.device) -> None:
    from warpsmith_plugins.sglang.model import take_layers

    take_layers(model, target_device)


def _around_dummy_load(load: Callable[..., Any], loader: Any, **keywords: Any) -> Any:
    token = _dummy_device.set(torch.device(keywords["device_config"].device))
    try:
        return load(loader, **keywords)
    finally:
        _dummy_device.reset(token)


def _after_dummy_weights(_: None, model: torch.nn.Module) -> None:
    if device := _dummy_device.get():
        _before_repacking(model, device)


def _after_any_load(_: None, runner: Any) -> None:
    from warpsmith_plugins.sglang.model import take_layers

    take_layers(runner.model, torch.device(runner.device), is_repacked=True)


def install() -> None:
    from sglang.srt.plugins.hook_registry import HookRegistry, HookType

    HookRegistry.register(f"{_LOADER}.DefaultModelLoader.postprocess_weights", _before_repacking, HookType.BEFORE)
    HookRegistry.register(f"{_LOADER}.DummyModelLoader.load_model", _around_dummy_load, HookType.AROUND)
    HookRegistry.register(f"{_LOADER}.post_load_weights", _after_dummy_weights, HookType.AFTER)
    HookRegistry.register("sglang.srt.model_executor.model_runner.ModelRunner.load_model", _after_any_load)
