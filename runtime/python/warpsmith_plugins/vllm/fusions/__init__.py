"""Rewrites the graph that Dynamo has traced, before vLLM cuts it at attention and gives the pieces to Inductor.

A start that finds the graph in vLLM's cache rewrites nothing, so the kernels are chosen from the modules beforehand.
"""

import weakref
from collections import defaultdict
from typing import Any

import torch
from vllm.compilation.backends import VllmBackend

from warpsmith_plugins.linear import Linear
from warpsmith_plugins.takeover import Takeover
from warpsmith_plugins.vllm.fusions.all_reduce import AllReduceNorm
from warpsmith_plugins.vllm.fusions.gate import GatedLinear
from warpsmith_plugins.vllm.fusions.graph import Fusion
from warpsmith_plugins.vllm.fusions.norm import Norm
from warpsmith_plugins.vllm.fusions.rope import RopeAndCache

#: By the `id` of an engine's compilation config, which its models share. A process may start several engines.
_fusions = defaultdict[int, list[Fusion]](list)
_compile = VllmBackend.__call__


def _rewrite_then_compile(backend: Any, module: torch.fx.GraphModule, inputs: Any) -> Any:
    for fusion in _fusions.get(id(backend.compilation_config), ()):
        fusion.rewrite(module.graph)
    module.recompile()
    return _compile(backend, module, inputs)


def prepare(takeover: Takeover, modules: dict[str, Any], linears: dict[Any, Linear], config: Any) -> None:
    VllmBackend.__call__ = _rewrite_then_compile
    engine = id(config.compilation_config)
    weakref.finalize(config.compilation_config, _fusions.pop, engine, None)
    _fusions[engine] += [
        GatedLinear(takeover, modules, linears),
        AllReduceNorm(takeover, config),
        Norm(takeover, list(linears.values()), config),
        RopeAndCache(takeover, modules, config),
    ]
