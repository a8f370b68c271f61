"""Walks over one of vLLM's models, and takes what it can."""

from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import Any

import torch
from vllm import envs
from vllm.config import CompilationMode
from vllm.model_executor.layers.fused_moe.runner.moe_runner import MoERunner
from vllm.model_executor.layers.linear import LinearBase
from vllm.model_executor.layers.quantization.online.requantization import skip_checkpoint_backend_selection
from vllm.platforms import current_platform

from warpsmith_plugins.settings import Settings
from warpsmith_plugins.takeover import Takeover
from warpsmith_plugins.vllm import experts, linear, sampler


def constructing() -> AbstractContextManager[Any]:
    """On the simulator vLLM has no kernels of its own to choose among, and this makes it not look for any."""
    return skip_checkpoint_backend_selection() if current_platform.is_cpu() else nullcontext()


def _obstacle(config: Any) -> str | None:
    """What keeps us from every layer."""
    if not (current_platform.is_cuda() or current_platform.is_cpu()):
        return f"the platform is {current_platform.device_name}"
    if current_platform.is_cuda() and not current_platform.has_device_capability(80):
        return "the GPU is older than sm_80"
    offload = config.offload_config
    if offload.uva.cpu_offload_gb or offload.prefetch.offload_group_size:
        return "weights are offloaded to the host"
    return None


def take_layers(model: torch.nn.Module, config: Any, settings: Settings, device: torch.device) -> Takeover:
    obstacle = _obstacle(config)
    takeover = Takeover(
        "vllm", settings, torch.device("meta") if obstacle else device, batch_invariant=envs.VLLM_BATCH_INVARIANT
    )
    if obstacle:
        takeover.leave("*", obstacle)
        return takeover

    modules, gates = dict(model.named_modules()), set()
    for name, runner in modules.items():
        if isinstance(runner, MoERunner) and (served := takeover.take(name, partial(experts.build, runner, config))):
            experts.install(runner, served)
            if "route" in served.spec:
                gates.add(experts.gate_of(runner, modules[name.rpartition(".")[0]]))
    linears = {}
    for name, layer in modules.items():
        build = partial(linear.build, layer, name, layer in gates)
        if isinstance(layer, LinearBase) and (product := takeover.take(name, build)):
            linear.install(layer, product)
            linears[layer] = product
    if config.model_config.runner_type == "generate":
        sampler.take(takeover, config.model_config.get_vocab_size())
    # A rehearsal's platform is the CPU, where vLLM would not use its own backend.
    if config.compilation_config.mode == CompilationMode.VLLM_COMPILE or device.type == "meta":
        from warpsmith_plugins.vllm import fusions

        fusions.prepare(takeover, modules, linears, config)
    return takeover
