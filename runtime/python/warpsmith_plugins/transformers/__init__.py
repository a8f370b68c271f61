"""`experts_implementation="warpsmith"`. The model's router chooses the experts, and a `moe_layer` does the rest.

A module's weights are read anew in each call, so they may be moved, offloaded or updated at any time.
"""

import inspect
from functools import cache, partial
from logging import INFO, WARNING, getLogger
from typing import Any, NoReturn

import torch
from torch import Tensor

from warpsmith_plugins.experts import Experts, weight_arguments
from warpsmith_plugins.settings import Settings
from warpsmith_plugins.store import Store, UnservedError, kernels
from warpsmith_plugins.takeover import Takeover
from warpsmith_plugins.transformers.layout import activation_keys, read_matrices


@cache
def _takeover(settings: Settings, device: torch.device) -> Takeover:
    return Takeover("transformers", settings, device)


@cache
def _say_once(name: str, owner: str, detail: str) -> None:
    level = INFO if owner == "warpsmith" else WARNING
    getLogger("transformers.warpsmith").log(level, "%s is run by %s: %s", name, owner, detail)


def _build(module: Any, x: Tensor, top_k: int, store: Store) -> Experts:
    if store.device != x.device:
        raise UnservedError(f"warpsmith has no kernels for {x.device}")
    gate_up, down = read_matrices(module)
    routed = {"experts": len(down.codes), "top_k": top_k, "index_type": "i64"}
    return Experts(store, gate_up, down, x.dtype, routed=routed, **activation_keys(module, x.device))


def _can_run_on(device: torch.device) -> bool:
    if device.type == "cuda":
        return not torch.version.hip and bool(torch.cuda.get_device_capability(device) >= (8, 0))
    return bool(device.type == "cpu")


@torch.compiler.disable  # type: ignore[untyped-decorator]
def _choose_kernel(module: Any, x: Tensor, top_k: int) -> str | None:
    """Its key in `kernels`, or None for the module's own code."""
    takeover = _takeover(Settings.from_environment(), x.device if _can_run_on(x.device) else torch.device("meta"))
    experts = takeover.take(type(module).__name__, partial(_build, module, x, top_k))
    _say_once(*takeover.outcomes.pop())
    return experts.kernel if experts else None


class _WithoutBackward(torch.autograd.Function):  # type: ignore[misc]
    """Ties a result to what it came from, so that a backward pass fails instead of skipping the experts."""

    @staticmethod
    def forward(_: Any, out: Tensor, *_sources: Tensor) -> Tensor:
        return out.clone()

    @staticmethod
    def backward(*_: Any) -> NoReturn:
        raise RuntimeError("warpsmith's experts have no backward pass; after model.train() transformers runs its own")


def forward(module: Any, hidden_states: Tensor, top_k_index: Tensor, top_k_weights: Tensor) -> Tensor:
    sources = (hidden_states, top_k_weights, *module.parameters()) if torch.is_grad_enabled() else ()
    needs_gradient = any(source.requires_grad for source in sources)
    kernel = None
    if not (needs_gradient and module.training):
        top_k = top_k_index.shape[-1]
        case = f"{hidden_states.device} {hidden_states.dtype} {module.down_proj.dtype} {top_k}"
        if not hasattr(module, "_warpsmith_kernels"):
            module._warpsmith_kernels = {}
        chosen = module._warpsmith_kernels
        # A module that was pickled brings keys from another process.
        if case not in chosen or (chosen[case] is not None and chosen[case] not in kernels):
            chosen[case] = _choose_kernel(module, hidden_states, top_k)
        kernel = chosen[case]
    if kernel is None:
        return inspect.unwrap(type(module).forward)(module, hidden_states, top_k_index, top_k_weights)
    out = kernels[kernel].run(
        x=hidden_states.detach().contiguous(),
        ids=top_k_index.long(),
        weights=top_k_weights.detach().float(),
        **weight_arguments(kernel, *read_matrices(module)),
    )["out"]
    return _WithoutBackward.apply(out, *sources) if needs_gradient else out
