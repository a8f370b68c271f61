"""`silu(gate) * up` goes into the epilogue of the GEMM that computes both."""

import operator
from functools import partial
from typing import Any

import torch
from torch.fx import Graph, Node
from vllm.model_executor.layers.activation import SiluAndMul
from vllm.model_executor.layers.fused_moe.runner.shared_experts import SharedExperts

from warpsmith_plugins import ops, self_check
from warpsmith_plugins.linear import Linear
from warpsmith_plugins.store import Store
from warpsmith_plugins.takeover import Prepared, Takeover
from warpsmith_plugins.vllm.fusions.graph import calls, erase, insert, is_call, only_feed, value, views_up


def _with_gate(linear: Linear, store: Store) -> Prepared:
    epilogue = {**linear.spec.get("epilogue", {}), "gate": {}}
    kernel = store.get({**linear.spec, "epilogue": epilogue})
    return Prepared(kernel, "in the epilogue of gate_up_proj", partial(self_check.check_gated, linear, kernel))


def _is_columns(node: Any, columns: slice) -> bool:
    return is_call(node, operator.getitem) and node.args[1] == (..., columns)


class GatedLinear:
    def __init__(self, takeover: Takeover, modules: dict[str, Any], linears: dict[Any, Linear]) -> None:
        # These run inside vLLM's op for the whole layer, which is not traced.
        shared = {module._layer for module in modules.values() if isinstance(module, SharedExperts)}
        self._gated: dict[str, str] = {}
        for name, mlp in modules.items():
            linear = linears.get(getattr(mlp, "gate_up_proj", None))
            if linear is None or mlp in shared or SiluAndMul not in map(type, mlp.modules()):
                continue
            if prepared := takeover.take(f"{name}.act_fn", partial(_with_gate, linear)):
                self._gated[linear.kernel] = prepared.kernel

    def rewrite(self, graph: Graph) -> None:
        for silu in calls(graph, torch.nn.functional.silu):
            for product in list(silu.users):
                if is_call(product, operator.mul) and product.args[0] is silu:
                    self._fuse(silu, product)

    def _fuse(self, silu: Node, product: Node) -> None:
        gate, up, width = silu.args[0], product.args[1], value(silu).shape[-1]
        if not (_is_columns(gate, slice(None, width)) and _is_columns(up, slice(width, None))):
            return
        *views, gemm = views_up(gate.args[0])
        matched = [gemm, *views, gate, up, silu]
        if up.args[0] is not gate.args[0] or not is_call(gemm, ops.gemm) or not only_feed(matched, product):
            return
        # At most one view, which gives the rows their leading dimensions back.
        keeps_columns = len(views) <= 1 and all(is_call(view, "view") and len(view.args) > 2 for view in views)
        if (kernel := self._gated.get(gemm.args[-1])) and keeps_columns and value(gemm).shape[-1] == 2 * width:
            gated = insert(gemm, ops.gemm, *gemm.args[:-1], kernel)
            product.replace_all_uses_with(
                insert(product, "view", gated, *views[0].args[1:-1], width) if views else gated
            )
            erase([*matched, product])
