"""Rewrites the graph that Dynamo has traced, before vLLM cuts it at attention and gives the pieces to Inductor.

A start that finds the graph in vLLM's cache rewrites nothing, so the kernels are chosen from the modules beforehand.
"""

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

_fusions: list[Fusion] = []
_compile = VllmBackend.__call__


def _rewrite_then_compile(backend: Any, module: torch.fx.GraphModule, inputs: Any) -> Any:
    for fusion in _fusions:
        fusion.rewrite(module.graph)
    module.recompile()
    return _compile(backend, module, inputs)


def prepare(takeover: Takeover, modules: dict[str, Any], linears: dict[Any, Linear], config: Any) -> None:
    VllmBackend.__call__ = _rewrite_then_compile
    _fusions.append(GatedLinear(takeover, modules, linears))
    _fusions.append(AllReduceNorm(takeover, config))
    _fusions.append(Norm(takeover, list(linears.values()), config))
    _fusions.append(RopeAndCache(takeover, modules, config))
