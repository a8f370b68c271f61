"""Walks over one of SGLang's models, and takes what it can."""

from functools import partial
from logging import getLogger
from weakref import WeakSet

import torch
from sglang.srt.layers.linear import LinearBase
from sglang.srt.layers.moe.fused_moe_triton.layer import FusedMoE
from sglang.srt.runtime_context import get_exec, get_model, get_parallel

from warpsmith_plugins.settings import Settings
from warpsmith_plugins.sglang import experts, linear
from warpsmith_plugins.takeover import Takeover

#: These read a checkpoint once. The others save, send or share weights in the layout of SGLang's own kernels.
_PLAIN_LOADS = {"auto", "pt", "safetensors", "npcache", "mistral", "dummy"}
_PLAIN_LOADS |= {"fastsafetensors", "instanttensor", "runai_streamer"}
#: SGLang repacks a model again after each update of its weights.
_visited = WeakSet[torch.nn.Module]()


def _obstacle(device: torch.device, is_repacked: bool) -> str | None:
    """What keeps us from every layer."""
    loading, offload = get_model(), get_exec().offload
    if device.type not in ("cuda", "cpu") or torch.version.hip:
        return f"the device is {'a ROCm GPU' if torch.version.hip else device.type}"
    if device.type == "cuda" and torch.cuda.get_device_capability(device) < (8, 0):
        return "the GPU is older than sm_80"
    if is_repacked or loading.load_format not in _PLAIN_LOADS:
        return f"the loader of --load-format {loading.load_format} lays out the weights itself"
    if loading.weight_cache_mode != "off" or loading.is_startup_weight_load_overlap:
        return "the weights come from a cache, or after the start"
    if offload.cpu_offload_gb > 0 or offload.offload_group_size > 0 or get_parallel().dwdp_size > 1:
        return "weights are fetched from the host or from other ranks"
    return None


def _take_each(model: torch.nn.Module, takeover: Takeover) -> None:
    for name, layer in model.named_modules():
        if isinstance(layer, FusedMoE):
            method = takeover.take(name, partial(experts.Method, layer, takeover.check))
            if method:
                method.install()
        elif isinstance(layer, LinearBase):
            if product := takeover.take(name, partial(linear.build, layer)):
                linear.install(layer, product)
        elif linear.is_gate(layer) and (product := takeover.take(name, partial(linear.build_gate, layer))):
            linear.install_gate(layer, product)


def take_layers(model: torch.nn.Module, device: torch.device, *, is_repacked: bool = False) -> None:
    """Does nothing to a model that it has seen."""
    if model in _visited:
        return
    _visited.add(model)
    obstacle = _obstacle(device, is_repacked)
    takeover = Takeover(
        "sglang",
        Settings.from_environment(),
        torch.device("meta") if obstacle else device,
        batch_invariant=get_exec().deterministic.enable_deterministic_inference,
    )
    if obstacle:
        takeover.leave("*", obstacle)
    else:
        _take_each(model, takeover)
    if get_parallel().tp_rank == 0:
        getLogger("sglang.warpsmith").info("%s", takeover.table())
