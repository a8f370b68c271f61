"""The vLLM plug-in. It takes layers once their weights are loaded, before vLLM repacks them for its own kernels."""

from typing import Any

import torch

#: Of each model that this process has loaded.
_fingerprints: list[str] = []


def install() -> None:
    from vllm import envs
    from vllm.distributed import get_tensor_model_parallel_rank
    from vllm.logger import init_logger
    from vllm.model_executor.model_loader import base_loader

    from warpsmith_plugins.settings import Settings

    create_model, process_weights = base_loader.BaseModelLoader.create_model, base_loader.process_weights_after_loading
    if create_model.__module__ == __name__:
        return
    loading: list[Any] = []

    def create(loader: Any, vllm_config: Any, *arguments: Any, **keywords: Any) -> Any:
        from warpsmith_plugins.vllm.model import constructing

        loading[:] = [vllm_config]
        with constructing():
            return create_model(loader, vllm_config, *arguments, **keywords)

    def take_then_process(model: torch.nn.Module, model_config: Any, device: torch.device) -> None:
        from warpsmith_plugins.vllm.model import take_layers

        takeover = take_layers(model, loading.pop(), Settings.from_environment(), device)
        _fingerprints.append(takeover.fingerprint())
        if get_tensor_model_parallel_rank() == 0:
            init_logger("vllm.warpsmith").info("%s", takeover.table())
        process_weights(model, model_config, device)

    base_loader.BaseModelLoader.create_model = create
    base_loader.process_weights_after_loading = take_then_process
    # Its direct way of reloading would take the tensors that we have converted for the checkpoint's.
    envs.environment_variables["VLLM_RELOAD_MODE"] = lambda: "layerwise"
    # vLLM's compile cache hashes these. Without it, a graph with our ops and one without would share a key.
    envs.environment_variables["WARPSMITH_LAYERS"] = lambda: ",".join(_fingerprints)
