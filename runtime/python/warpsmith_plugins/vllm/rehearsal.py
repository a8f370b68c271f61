"""Builds a model as vLLM's workers would, but with no weights, GPU or other ranks, to learn which kernels it needs."""

import os
from collections.abc import Sequence
from contextlib import suppress
from types import SimpleNamespace
from typing import Any

import torch

from warpsmith_plugins.settings import Settings


def _group(size: int, rank: int) -> SimpleNamespace:
    """While they are built, modules only ask a group for its size and their place in it."""
    place = {"rank_in_group": rank, "rank": rank, "is_first_rank": True, "is_last_rank": True}
    return SimpleNamespace(world_size=size, device_group=SimpleNamespace(size=lambda: size, rank=lambda: rank), **place)


def _pretend_groups(parallel: Any, rank: int) -> None:
    from vllm.distributed import parallel_state

    tp, dp, pcp = parallel.tensor_parallel_size, parallel.data_parallel_size, parallel.prefill_context_parallel_size
    sizes = {"_TP": tp, "_DP": dp, "_PCP": pcp, "_EP": tp * dp * pcp, "_DCP": parallel.decode_context_parallel_size}
    for name, size in (sizes | {"_PP": 1, "_WORLD": tp}).items():
        setattr(parallel_state, name, _group(size, rank % size))


def _allow_what_gpus_have() -> None:
    """The CPU platform refuses these, though it need not run them here."""
    from vllm.model_executor.layers.fused_moe.config import FusedMoEConfig
    from vllm.platforms import current_platform
    from vllm.v1.attention.backends.registry import AttentionBackendEnum as Backends

    def backend(_: Any, attn_selector_config: Any, **__: Any) -> Any:
        chosen = Backends.CPU_MLA if attn_selector_config.use_mla else Backends.CPU_ATTN
        chosen.get_class().get_impl_cls().is_sparse = attn_selector_config.use_sparse
        return chosen.get_path()

    type(current_platform).get_attn_backend_cls = staticmethod(backend)
    # Its last check is for experts without a gate.
    check = FusedMoEConfig.__post_init__

    def check_leniently(config: Any) -> None:
        with suppress(NotImplementedError):
            check(config)

    FusedMoEConfig.__post_init__ = check_leniently


def rehearse(arguments: Sequence[str], settings: Settings) -> str:
    """Compiles into the cache, and returns the table of the start-up."""
    os.environ |= {"VLLM_TARGET_DEVICE": "cpu", "CUDA_VISIBLE_DEVICES": ""}
    from vllm.config import set_current_vllm_config
    from vllm.engine.arg_utils import EngineArgs
    from vllm.model_executor.model_loader.utils import initialize_model
    from vllm.utils.argparse_utils import FlexibleArgumentParser
    from vllm.utils.torch_utils import set_default_torch_dtype

    from warpsmith_plugins.vllm.model import constructing, take_layers

    _allow_what_gpus_have()
    parser = EngineArgs.add_cli_args(FlexibleArgumentParser(prog="warpsmith-cache fill --vllm"))
    # The rest are the web server's.
    flags, _ = parser.parse_known_args(["--model", *arguments, "--no-enable-prefix-caching"])
    config = EngineArgs.from_cli_args(flags).create_engine_config()
    # Where the experts do not divide evenly, the last rank has fewer.
    for rank in (-1, 0) if config.parallel_config.enable_expert_parallel else (0,):
        _pretend_groups(config.parallel_config, rank)
        config.compilation_config.static_forward_context.clear()
        with set_current_vllm_config(config), set_default_torch_dtype(config.model_config.dtype):
            with constructing(), torch.device("meta"):
                model = initialize_model(config)
            table = take_layers(model, config, settings, torch.device("meta")).table()
    return table
