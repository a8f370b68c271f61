"""Residual add and RMSNorm, with the next linear's quantising where that alone reads the result.

Ours starts while the GEMM before it drains. But Inductor fuses its own with the elementwise ops around it, so a norm
that follows one of those is taken only if that saves the quantising's launch.
"""

from typing import Any

import torch
from torch.fx import Graph, Node
from warpsmith._arrays import spec_type

from warpsmith_plugins import ops
from warpsmith_plugins.linear import Linear
from warpsmith_plugins.matrix import describe
from warpsmith_plugins.takeover import Takeover
from warpsmith_plugins.vllm.fusions import graph as edit


def norms(graph: Graph, hidden: int, dtype: torch.dtype) -> list[Node]:
    """The calls of (x, residual, weight, eps) on whole rows of this type."""
    op = torch.ops.vllm_ir.fused_add_rms_norm

    def fits(node: Node) -> bool:
        x, residual, weight, eps, variance_size = node.args
        if weight is None or variance_size is not None or not isinstance(eps, float):
            return False
        is_rows = edit.value(x).shape[1:] == (hidden,) and edit.has_shape_of(x, residual)
        return is_rows and all(edit.value(each).dtype == dtype for each in (x, residual, weight))

    return [node for node in edit.calls(graph, op.default, op.maybe_inplace) if len(node.args) == 5 and fits(node)]


class Norm:
    def __init__(self, takeover: Takeover, linears: list[Linear], config: Any) -> None:
        self._hidden, self._dtype = config.model_config.get_hidden_size(), config.model_config.dtype
        self._vllm_fuses_all_reduce = config.compilation_config.pass_config.fuse_allreduce_rms

        def prepare(description: str, **keys: Any) -> str | None:
            spec = {"op": "add_rmsnorm", "hidden": self._hidden, "dtype": spec_type(self._dtype), **keys}
            prepared = takeover.take("(add + RMSNorm)", lambda store: edit.Prepared(store.get(spec), description))
            return prepared.kernel if prepared else None

        self._plain = prepare("one launch")
        quantizers = {each.quantizer.kernel: each.quantizer for each in linears if each.spec["k"] == self._hidden}
        #: By the kernel whose work they take over.
        self._quantizing = {
            kernel: prepare(f"one launch, with quantising to {describe(each.format)}", quantize=each.format)
            for kernel, each in quantizers.items()
            if kernel
        }

    def rewrite(self, graph: Graph) -> None:
        opaque = (ops.gemm, torch.ops.vllm.moe_forward, torch.ops.vllm.all_reduce)
        for norm in norms(graph, self._hidden, self._dtype):
            producer = edit.source(norm.args[0])
            if edit.is_call(producer, torch.ops.vllm.all_reduce) and self._vllm_fuses_all_reduce:
                continue
            if not self._fuse_quantize(norm) and self._plain and edit.is_call(producer, *opaque):
                edit.replace_results(norm, edit.insert(norm, ops.add_rmsnorm, *norm.args[:4], self._plain))

    def _fuse_quantize(self, norm: Node) -> bool:
        out, residual = edit.result(norm, 0), edit.result(norm, 1)
        readers = [user for user in edit.calls(norm.graph, ops.quantize) if edit.source(user.args[0]) is out]
        if len(readers) != 1:
            return False
        (quantize,) = readers
        x, input_scale, kernel = quantize.args
        views = edit.views_up(x)
        if not (self._quantizing.get(kernel) and edit.has_shape_of(x, views[-1]) and edit.only_feed(views, quantize)):
            return False
        arguments = (*norm.args[:4], input_scale, self._quantizing[kernel])
        q, scale, new_residual = edit.insert(norm, ops.add_rmsnorm_quantize, *arguments)
        edit.replace_results(quantize, (q, scale))
        if residual is not None:
            residual.replace_all_uses_with(new_residual)
        # What is left asks for its shape, which the residual shares.
        edit.erase(views[:-1])
        views[-1].replace_all_uses_with(new_residual)
        edit.erase([norm, out, residual])
        return True
